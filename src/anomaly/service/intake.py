"""What the routes that take points share: one writer, the room to wait for it, and the tally."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from starlette.requests import Request
from starlette.responses import Response

from anomaly.errors import InputError, LimitError
from anomaly.live.points import MAX_POINT_BYTES
from anomaly.service.backlog import Backlog, Claim
from anomaly.service.messages import Refusal, limited
from anomaly.service.tally import Tally

Result = TypeVar("Result")

SLICE_POINTS = 250
MAX_REQUEST_ITEMS = 100_000
_WAITING_BODIES, _WAITING_BULK_POINTS, _WAITING_SINGLE_POINTS = 4, 50_000, 4096
# Requests take turns, so a huge one delays the others no more than one of this size does.
_HEAVIEST_REQUEST = 10_000


class Intake:
    """Single points have room of their own, and wait for at most one slice of bulk work."""

    def __init__(self, max_body_bytes: int, counts: Counter[str]) -> None:
        self.max_body_bytes, self.tally = max_body_bytes, Tally(counts)
        room = max(max_body_bytes, 2 * MAX_POINT_BYTES)
        self.singles = Backlog(room, _WAITING_SINGLE_POINTS)
        self._bulk = Backlog(_WAITING_BODIES * room, _WAITING_BULK_POINTS)
        # A thread of its own, so that slow reads in the shared pool cannot hold up ingest.
        self.writer = ThreadPoolExecutor(1, "anomaly-writer")
        self._turn = asyncio.Lock()

    async def write_in_turn(self, job: Callable[..., Result], *arguments: object) -> Result:
        async with self._turn:
            return await asyncio.get_running_loop().run_in_executor(self.writer, job, *arguments)

    async def serve_bulk(self, request: Request, serve: Callable[[Request, Claim], Awaitable[Response]]) -> Response:
        try:
            with Claim(self._bulk, request.receive) as claim:
                return await serve(limited(Request(request.scope, claim.receive), self.max_body_bytes), claim)
        except (InputError, Refusal) as error:
            self.tally.refuse_request(error)
            raise

    def check_decompressed(self, n_bytes: int) -> None:
        if n_bytes > self.max_body_bytes:
            limit = f"the limit of {self.max_body_bytes} bytes (--max-body-mb)"
            raise LimitError(f"The request body, once decompressed, is larger than {limit}.")


def claim_items(claim: Claim, count: int, what: str) -> None:
    if count > MAX_REQUEST_ITEMS:
        raise LimitError(f"The request has {count:,} {what}, and the limit is {MAX_REQUEST_ITEMS:,}; split it.")
    claim.take(n_points=min(count, _HEAVIEST_REQUEST))
