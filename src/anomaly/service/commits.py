"""Single points, committed together. The loop answers one batch while the writer's next needs no GIL."""

import asyncio
import threading
from collections import deque
from collections.abc import Awaitable, Sequence
from concurrent.futures import Executor

from anomaly.live.store import Arrival, Store
from anomaly.live.verdict import Verdict
from anomaly.service.batches import LARGEST_BATCH, settle

_LONGEST_PAUSE = 0.005  # what Python gives any busy thread


class Commits:
    def __init__(self, store: Store, writer: Executor) -> None:
        self._store, self._writer = store, writer
        self._waiting: deque[tuple[Arrival, asyncio.Future[Verdict]]] = deque()
        self._called, self._size = False, LARGEST_BATCH
        self._idle = threading.Event()

    def submit(self, arrival: Arrival) -> Awaitable[Verdict]:
        loop = asyncio.get_running_loop()
        verdict: asyncio.Future[Verdict] = loop.create_future()
        self._waiting.append((arrival, verdict))
        if not self._called:
            self._called = True
            loop.call_soon(self._writer.submit, self._commit)  # after the requests that came with this one
        return verdict

    def _commit(self) -> None:
        self._called = False
        if not (waiting := len(self._waiting)):
            return
        self._idle.clear()
        self._size = next_size(self._size, waiting)
        arrivals, futures = zip(*(self._waiting.popleft() for _ in range(self._size)), strict=True)
        if self._size < waiting:
            self._writer.submit(self._commit)
        try:
            answers: Sequence[Verdict | Exception] = self._store.ingest_batch(arrivals, self._idle.set)
        except Exception as error:
            answers = [error] * len(arrivals)
        self._idle.set()
        futures[0].get_loop().call_soon_threadsafe(self._answer, futures, answers)

    def _answer(self, futures: Sequence[asyncio.Future[Verdict]], answers: Sequence[Verdict | Exception]) -> None:
        self._idle.wait(_LONGEST_PAUSE)  # or the two threads would pass the GIL to and fro at every kernel and query
        settle(futures, answers)


def next_size(previous: int, waiting: int) -> int:
    """One batch is answered while the next is judged and synced. That hides most when they are alike, so even them out.

    >>> next_size(1, 31), next_size(16, 20), next_size(1, 5), next_size(256, 4000)
    (16, 20, 5, 256)
    """
    return min((previous + waiting) // 2 if waiting > 2 * previous + 8 else waiting, LARGEST_BATCH)
