"""Single points, committed together. The loop answers one batch while the writer's next needs no GIL."""

import asyncio
import threading
from collections import deque
from collections.abc import Awaitable, Sequence
from concurrent.futures import Executor

from anomaly.live.store import Arrival, Store
from anomaly.live.verdict import Verdict
from anomaly.service.batches import LARGEST_BATCH, settle

_SMALLEST_HALF = 8
_LONGEST_PAUSE = 0.005  # what Python gives any busy thread


class Commits:
    def __init__(self, store: Store, writer: Executor) -> None:
        self._store, self._writer = store, writer
        self._waiting: deque[tuple[Arrival, asyncio.Future[Verdict]]] = deque()
        self._called = False
        """Whether the writer has a `_commit` still to begin. One at a time leaves bulk work its turns."""
        self._n_unanswered = self._n_senders = 0
        self._pausing = False
        """Whether the last commit left the GIL to the loop before its sync."""
        self._idle, self._syncing = threading.Event(), threading.Event()

    def submit(self, arrival: Arrival) -> Awaitable[Verdict]:
        loop = asyncio.get_running_loop()
        verdict: asyncio.Future[Verdict] = loop.create_future()
        self._waiting.append((arrival, verdict))
        self._n_unanswered += 1
        if not self._called:
            self._called = True
            loop.call_soon(self._writer.submit, self._commit)  # after the requests that came with this one
        return verdict

    def _commit(self) -> None:
        self._called = False
        if not (waiting := len(self._waiting)):
            return
        self._idle.clear()
        self._syncing.clear()
        # Senders that wait for their answers are served in two halves, or there would be nothing to do meanwhile.
        # A sync alone is too short to repay a second commit.
        self._n_senders = max(self._n_unanswered, self._n_senders - 1)
        share = max((self._n_senders + 1) // 2, _SMALLEST_HALF) if self._pausing else waiting
        size, self._pausing = min(waiting, share, LARGEST_BATCH), False
        arrivals, futures = zip(*(self._waiting.popleft() for _ in range(size)), strict=True)
        if size < waiting and not self._called:
            self._called = True
            self._writer.submit(self._commit)
        try:
            answers: Sequence[Verdict | Exception] = self._store.ingest_batch(arrivals, self._let_loop_run)
        except Exception as error:
            answers = [error] * len(arrivals)
        self._let_loop_run(True)
        futures[0].get_loop().call_soon_threadsafe(self._answer, futures, answers)

    def _let_loop_run(self, syncing: bool) -> None:
        self._idle.set()
        if syncing:
            self._syncing.set()
        else:
            self._pausing = True

    def _answer(self, futures: Sequence[asyncio.Future[Verdict]], answers: Sequence[Verdict | Exception]) -> None:
        self._idle.wait(_LONGEST_PAUSE)  # or the two threads would pass the GIL to and fro at every kernel and query
        self._n_unanswered -= len(futures)
        settle(futures, answers)
        # The answers fill the time of the kernels. Reading more requests would outlast it, so that waits for the sync.
        asyncio.get_running_loop().call_soon(self._syncing.wait, _LONGEST_PAUSE)
