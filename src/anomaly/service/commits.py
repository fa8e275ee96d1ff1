"""Points that arrive while a commit is under way all go into the next one."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from anomaly.live.store import Arrival, Store
from anomaly.live.verdict import Verdict

_LARGEST_COMMIT = 256


class SharedCommits:
    def __init__(self, store: Store, new_models: dict[str, Any]) -> None:
        self._ingest = partial(store.ingest_batch, **new_models)
        self._waiting: list[tuple[Arrival, asyncio.Future[Verdict]]] = []
        self._committing: asyncio.Task[None] | None = None
        # A thread of its own, so that slow reads in the shared pool cannot hold up ingest.
        self._writer = ThreadPoolExecutor(1, "anomaly-writer")

    async def ingest(self, arrival: Arrival) -> Verdict:
        """Returns once the point is on disk."""
        verdict: asyncio.Future[Verdict] = asyncio.get_running_loop().create_future()
        self._waiting.append((arrival, verdict))
        if self._committing is None:
            self._committing = asyncio.create_task(self._commit_all())
        return await verdict

    async def _commit_all(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:_LARGEST_COMMIT], self._waiting[_LARGEST_COMMIT:]
            answers: list[Verdict | Exception] = []
            try:
                arrivals = [arrival for arrival, _ in batch]
                answers += await asyncio.get_running_loop().run_in_executor(self._writer, self._ingest, arrivals)
            except Exception as error:
                answers += [error] * len(batch)
            for (_, future), answer in zip(batch, answers, strict=True):
                if future.cancelled():
                    continue
                if isinstance(answer, Exception):
                    future.set_exception(answer)
                else:
                    future.set_result(answer)
        self._committing = None
