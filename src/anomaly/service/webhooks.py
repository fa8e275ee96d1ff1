"""One webhook's address, and posting to it. An address may hold a secret, so no message or repr shows any of it."""

import base64
import hashlib
import re
import socket
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import NamedTuple
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

from anomaly.errors import SettingError

FORMS = ("json", "slack", "alertmanager")
_ALERTS_PATH = "/api/v2/alerts"


class Reply(NamedTuple):
    status: int | None
    """None if there was no answer."""
    text: str
    retry_after: float = 0.0


class Webhook:
    """Logs and metrics know it by `name`, such as "slack-1", and the store by `key`."""

    def __init__(self, form: str, address: str, number: int) -> None:
        if form not in FORMS:
            raise SettingError(f"a webhook's form is one of {', '.join(FORMS)}")
        self.form, self.name = form, f"{form}-{number}"
        self._url = url = checked_url(address, f"the address of webhook {self.name}")
        path = url.path or "/"
        if form == "alertmanager":
            path = path.rstrip("/").removesuffix(_ALERTS_PATH).removesuffix("/api/v2") + _ALERTS_PATH
        self._path = f"{path}?{url.query}" if url.query else path
        self._headers = {"Content-Type": "application/json", "User-Agent": "anomaly", "Connection": "close"}
        if url.username is not None:
            pair = unquote_to_bytes(f"{url.username}:{url.password or ''}")
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        # Without the password: a short one could be guessed from its hash, and a new one keeps the target's place.
        identity = f"{form} {url.scheme} {url.username} {url.hostname} {url.port} {self._path}"
        self.key = hashlib.sha256(identity.encode()).hexdigest()[:32]
        self._connection: HTTPConnection | None = None

    def post(self, body: bytes, timeout: float) -> Reply:
        """Follows no redirect, uses no proxy, and leaves the answer's body unread."""
        kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        # A socket's timeout starts again with each byte, so an answer that trickles in needs a limit on the whole.
        deadline = threading.Timer(2 * timeout, self.hang_up)
        deadline.daemon = True
        deadline.start()
        try:
            with closing(kind(self._url.hostname or "", self._url.port or kind.default_port, timeout=timeout)) as link:
                self._connection = link
                link.request("POST", self._path, body, self._headers)
                with link.getresponse() as answer:
                    return Reply(answer.status, f"HTTP {answer.status}", _seconds(answer.getheader("Retry-After", "")))
        except (OSError, HTTPException, ValueError) as error:
            return Reply(None, type(error).__name__)  # its text may quote the address
        finally:
            deadline.cancel()

    def hang_up(self) -> None:
        """End a post that another thread is waiting on."""
        if self._connection and (line := self._connection.sock):
            with suppress(OSError):
                socket.socket.shutdown(line, socket.SHUT_RDWR)  # below TLS, whose state belongs to the other thread


def checked_url(address: str, what: str) -> SplitResult:
    with suppress(ValueError):
        url = urlsplit(address)
        is_plain = re.fullmatch(r"[!-~]+", address) and "#" not in address
        if is_plain and url.scheme in ("http", "https") and (url.hostname or "").encode("idna") and url.port != 0:
            return url
    raise SettingError(f"{what} must be http(s)://HOST[:PORT][/PATH], in ASCII, with any space or # percent-encoded")


def _seconds(retry_after: str) -> float:
    """The header holds a count of seconds or a date."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    try:
        moment = parsedate_to_datetime(retry_after)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    except (ValueError, OverflowError):
        return 0.0
