"""How much may wait to be judged, so that overload is answered at once and memory stays bounded."""

import asyncio
from typing import Self

from starlette.types import Message, Receive

from anomaly.service.messages import Refusal

BODY_SECONDS = 60.0
_BYTES_PER_REQUEST = 4096


class OverloadedError(Refusal):
    def __init__(self) -> None:
        # Not 429: by default Prometheus drops a batch that gets one, and sends again only after a 5xx.
        super().__init__(503, "Too much is waiting to be judged. Nothing of this request was stored; send it again.")


class Backlog:
    """The room that is left for unanswered requests. Use it on the event loop only."""

    def __init__(self, n_bytes: int, n_points: int) -> None:
        self.free_bytes, self.free_points = n_bytes, n_points


class Claim:
    """One request's part of a backlog, which it gives back on leaving the block."""

    def __init__(self, backlog: Backlog, receive: Receive) -> None:
        self._backlog, self._receive = backlog, receive
        self._bytes = self._points = 0
        self._deadline: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._backlog.free_bytes += self._bytes
        self._backlog.free_points += self._points

    def take(self, n_bytes: int = 0, n_points: int = 0) -> None:
        backlog = self._backlog
        if n_bytes > backlog.free_bytes or n_points > backlog.free_points:
            raise OverloadedError
        backlog.free_bytes, self._bytes = backlog.free_bytes - n_bytes, self._bytes + n_bytes
        backlog.free_points, self._points = backlog.free_points - n_points, self._points + n_points

    async def receive(self) -> Message:
        """The request's own `receive`, which takes room for each piece of the body."""
        if self._deadline is None:
            message = await self._receive()
            self.take(_BYTES_PER_REQUEST + len(message.get("body", b"")), 1)
            if message.get("more_body"):  # a sender that stalls must not keep its room
                self._deadline = asyncio.get_running_loop().time() + BODY_SECONDS
            return message
        try:
            async with asyncio.timeout_at(self._deadline):
                message = await self._receive()
        except TimeoutError:
            raise Refusal(408, f"The request's body did not arrive within {BODY_SECONDS:g} seconds.") from None
        self.take(len(message.get("body", b"")))
        return message
