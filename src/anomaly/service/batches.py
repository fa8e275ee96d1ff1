"""Requests that arrive together, or while earlier ones are being served, are served as one batch."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from anomaly.live.verdict import Verdict

Item = TypeVar("Item")
LARGEST_BATCH = 256


class Batches(Generic[Item]):
    """`serve` answers a lane's batch with a verdict or an error for each item. Lanes do not wait for each other."""

    def __init__(self, serve: Callable[[str, Sequence[Item]], Awaitable[Sequence[Verdict | Exception]]]) -> None:
        self._serve = serve
        self._waiting: dict[str, list[tuple[Item, asyncio.Future[Verdict]]]] = {}
        self._serving: dict[str, asyncio.Task[None]] = {}

    def submit(self, item: Item, lane: str) -> Awaitable[Verdict]:
        loop = asyncio.get_running_loop()
        verdict: asyncio.Future[Verdict] = loop.create_future()
        if lane not in self._serving:
            self._waiting[lane] = []
            self._serving[lane] = loop.create_task(self._serve_all(lane))
        self._waiting[lane].append((item, verdict))
        return verdict

    async def _serve_all(self, lane: str) -> None:
        while waiting := self._waiting[lane]:
            items, futures = zip(*waiting[:LARGEST_BATCH], strict=True)
            del waiting[:LARGEST_BATCH]
            try:
                answers = await self._serve(lane, items)
            except Exception as error:
                answers = [error] * len(items)
            settle(futures, answers)
        del self._waiting[lane], self._serving[lane]


def settle(futures: Sequence[asyncio.Future[Verdict]], answers: Sequence[Verdict | Exception]) -> None:
    for future, answer in zip(futures, answers, strict=True):
        if future.cancelled():
            continue
        if isinstance(answer, Exception):
            future.set_exception(answer)
        else:
            future.set_result(answer)
