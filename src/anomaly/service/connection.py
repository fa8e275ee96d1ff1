"""Uvicorn's HTTP connection, with a limit on headers, one write to an answer, and no body lost to an upgrade.

Uvicorn has no option for these. What is overridden here are the callbacks of asyncio and of httptools, and all that is
taken from Uvicorn itself is its `parser`, and for an upgrade the request's `url` and `headers`.
"""

import asyncio
from http import HTTPStatus
from typing import Any, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from anomaly.service.messages import failure

MAX_HEAD_BYTES = 64 << 10


class _Pairing:
    """Holds a write until the next, or the loop's next turn. A head and a body sent apart wake the client twice."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._held = transport, b""
        self._call_soon, self.is_closing = asyncio.get_running_loop().call_soon, transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._held:
            self._send(data)
        else:
            self._held = bytes(data)
            self._call_soon(self._send)

    def close(self) -> None:
        self._send()
        self._transport.close()

    def _send(self, rest: bytes = b"") -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.writelines((held, rest))


class Connection(HttpToolsProtocol):
    _room = MAX_HEAD_BYTES
    """How much more the parser may be given before it must have ended the headers, or found a piece of body."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._line = cast(asyncio.Transport, _Pairing(transport))
        super().connection_made(self._line)

    def data_received(self, data: bytes) -> None:  # type: ignore[override]
        super().data_received(b"")  # the connection is no longer idle
        while data and not self._line.is_closing():
            piece, data = data[: self._room], data[self._room :]
            self._room -= len(piece)
            try:
                self.parser.feed_data(piece)
            except HttpParserUpgrade as upgrade:
                # Java's client and `curl --http2` offer HTTP/2, after which the parser would skip the body.
                data = self._decline_upgrade() + piece[upgrade.args[0] :] + data
            except HttpParserError as error:
                # What Uvicorn refuses, such as a missing Host, the parser reports only as a failed callback.
                self._refuse(400, f"The request is not valid HTTP/1.1: {error.__context__ or error}.")
            if not self._room:
                self._refuse(431, f"The request's address and headers are over the limit of {MAX_HEAD_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        self._room = MAX_HEAD_BYTES
        if not self.parser.should_upgrade():
            super().on_headers_complete()
        elif self.parser.get_method() == b"CONNECT":
            self._refuse(400, "This service is not a proxy.")

    def on_body(self, body: bytes) -> None:
        self._room = MAX_HEAD_BYTES
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._room = MAX_HEAD_BYTES
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _decline_upgrade(self) -> bytes:
        """Start afresh. Returns the request's head without the offer, to be parsed again."""
        start = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        self.parser = HttpRequestParser(self)
        return _head(start, [header for header in self.headers if header[0].rstrip() != b"upgrade"])

    def _refuse(self, status: int, message: str) -> None:
        if not self._line.is_closing():
            answer = failure(status, message)
            headers = [*answer.raw_headers, (b"connection", b"close")]
            self._line.write(_head(f"HTTP/1.1 {status} {HTTPStatus(status).phrase}".encode(), headers) + answer.body)
            self._line.close()


def _head(first_line: bytes, headers: list[tuple[bytes, bytes]]) -> bytes:
    return first_line + b"\r\n" + b"".join(b"%s:%s\r\n" % header for header in headers) + b"\r\n"
