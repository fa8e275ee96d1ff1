"""`/healthz`: whether the store can be used."""

import sqlite3
import threading
from typing import Literal

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from anomaly.errors import StoreError
from anomaly.live.store import Store
from anomaly.service.endpoints import Endpoint
from anomaly.service.messages import answer, failure
from anomaly.store import vitals


class Healthy(Struct):
    status: Literal["ok"]


class Health:
    """Anyone may ask, so a check only reads, until the database has failed a request. Then it must also write."""

    def __init__(self, store: Store) -> None:
        self._database = store.sessions.database
        self._failures = self._failures_outlived = 0
        self._trying = threading.Lock()

    def endpoints(self) -> list[Endpoint]:
        summary = "Whether the store can be used"
        return [Endpoint("GET HEAD", "/healthz", self.healthz, summary, answer=Healthy, access="public")]

    def healthz(self, _: Request) -> Response:
        return answer(Healthy("ok")) if self.is_good() else failure(503, "The store cannot be used.")

    def note(self, error: Exception) -> None:
        """One damaged model is a `StoreError` too, but has no such cause."""
        if isinstance(error, StoreError) and isinstance(error.__cause__, sqlite3.Error):
            self._failures += 1

    def is_good(self) -> bool:
        try:
            vitals.try_reading(self._database)
            return self._failures == self._failures_outlived or self._can_write()
        except StoreError:
            return False

    def _can_write(self) -> bool:
        if not self._trying.acquire(blocking=False):  # a locked store must not take a thread for every probe
            return False
        try:
            failures = self._failures
            vitals.try_writing(self._database)
            self._failures_outlived = failures
            return True
        finally:
            self._trying.release()
