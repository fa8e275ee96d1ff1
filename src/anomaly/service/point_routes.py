"""The two routes that judge a point. They are found by their prefix: a router costs half as much as the judging."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Receive, Scope

from anomaly.live.model import not_trained
from anomaly.live.points import Point
from anomaly.live.settings import check_name
from anomaly.live.store import Arrival, Store
from anomaly.live.verdict import Verdict
from anomaly.service.batches import Batches
from anomaly.service.endpoints import Endpoint
from anomaly.service.messages import Refusal, answer, read_object
from anomaly.service.options import ServiceOptions

_NO_POINT = "No parameters provided. Need at least one numeric parameter."


class PointRoutes:
    def __init__(self, store: Store, options: ServiceOptions, counts: Counter[str]) -> None:
        self._store, self._counts = store, counts
        self._ingest = partial(store.ingest_batch, **options.new_models)
        # A thread of its own, so that slow reads in the shared pool cannot hold up ingest.
        self._writer = ThreadPoolExecutor(1, "anomaly-writer")
        self._commits, self._scorings = Batches(self._commit), Batches(self._score)
        self._handlers: dict[str, Callable[[str, Scope, Receive], Awaitable[Response]]] = {
            "detect": self._detect,
            "detect_only": self._detect_only,
        }

    def endpoints(self) -> list[Endpoint]:
        return []

    def handle(self, scope: Scope, receive: Receive) -> Awaitable[Response] | None:
        """The answer to come, or None if the request is for another route."""
        route, slash, name = scope["path"][1:].partition("/")
        if not slash or route not in self._handlers:
            return None
        if scope["method"] != "POST":
            raise HTTPException(405, headers={"Allow": "POST"})
        return self._handlers[route](name, scope, receive)

    async def _detect(self, name: str, scope: Scope, receive: Receive) -> Response:
        check_name(name)
        point, body = await read_object(scope, receive, _NO_POINT)
        verdict = await self._commits.submit(Arrival(name, point, Headers(scope=scope).get("idempotency-key")))
        if verdict.ready:
            return _verdict_answer(name, verdict, body)
        message = f"Collecting data ({verdict.data_points}/{verdict.min_data_points} points)."
        return answer(verdict.to_dict() | {"message": message, "model_name": name}, 202)

    async def _detect_only(self, name: str, scope: Scope, receive: Receive) -> Response:
        check_name(name)
        try:
            point, body = await read_object(scope, receive, _NO_POINT)
        except Refusal:
            # An unknown model is reported before a bad body.
            await run_in_threadpool(self._store.model(name, create=False).metadata)
            raise
        verdict = await self._scorings.submit(point, name)
        if not verdict.ready:
            raise not_trained(name)
        return _verdict_answer(name, verdict, body)

    async def _commit(self, _: str, arrivals: list[Arrival]) -> Sequence[Verdict | Exception]:
        return await asyncio.get_running_loop().run_in_executor(self._writer, self._ingest, arrivals)

    async def _score(self, name: str, points: list[Point]) -> Sequence[Verdict | Exception]:
        model = self._store.model(name, create=False)
        return model.score_batch(points, wait=False) or await run_in_threadpool(model.score_batch, points)


def _verdict_answer(name: str, verdict: Verdict, body: bytes) -> Response:
    content = verdict.to_dict()
    for version in content["versions"].values():
        version["threshold_info"] = {"margin": version.pop("margin")}
    content["model"], content["data_point"] = name, msgspec.Raw(body)
    return answer(content)
