"""The routes that take points. Those for one are found by prefix: a router costs half as much as the judging."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias, cast

from msgspec import UNSET, Raw, Struct, UnsetType
from msgspec.structs import asdict
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope

from anomaly.errors import AnomalyError
from anomaly.live.model import not_trained
from anomaly.live.points import Point
from anomaly.live.settings import check_name, new_settings
from anomaly.live.store import Arrival, Store
from anomaly.live.verdict import Verdict, unix_seconds
from anomaly.service.backlog import Claim, OverloadedError
from anomaly.service.batches import Batches
from anomaly.service.bulk_route import BulkRoute
from anomaly.service.commits import Commits
from anomaly.service.endpoints import Endpoint
from anomaly.service.intake import Intake
from anomaly.service.messages import Refusal, answer, read_object
from anomaly.service.options import ServiceOptions
from anomaly.service.remote_write import RemoteWrite
from anomaly.service.tally import refused_for

_NO_POINT = "No parameters provided. Need at least one numeric parameter."
_Handler: TypeAlias = Callable[[str, Scope, Receive], Awaitable[Response]]


class Threshold(Struct, gc=False):
    margin: float


class JudgedVersion(Struct, gc=False):
    anomaly: bool
    score: float
    threshold_info: Threshold


class Judged(Struct, kw_only=True):
    """A verdict. While a model warms up, /detect answers 202 with the status "collecting" and no verdict."""

    status: Literal["success", "collecting"]
    data_points: int
    timestamp: float
    model: str | UnsetType = UNSET
    anomaly: bool | UnsetType = UNSET
    probability: float | UnsetType | None = UNSET
    alert: bool | UnsetType = UNSET
    score: float | UnsetType | None = UNSET
    reasons: list[dict[str, Any]] | UnsetType = UNSET
    versions: dict[str, JudgedVersion] | UnsetType = UNSET
    late: bool | UnsetType = UNSET
    alerted_at: int | UnsetType | None = UNSET
    trained_at: int | UnsetType = UNSET
    data_point: dict[str, Any] | UnsetType = UNSET
    model_name: str | UnsetType = UNSET
    min_data_points: int | UnsetType = UNSET
    message: str | UnsetType = UNSET


class PointRoutes:
    def __init__(self, store: Store, options: ServiceOptions, counts: Counter[str]) -> None:
        self._store, self._intake = store, Intake(options.max_body_bytes, counts)
        self._if_new = new_settings(options.new_models)
        self._commits, self._scorings = Commits(store, self._intake.writer), Batches(self._score)
        self._handlers: dict[str, _Handler] = {"detect": self._detect, "detect_only": self._detect_only}
        self._bulk = BulkRoute(store, options.new_models, self._intake)
        self._remote_write = RemoteWrite(store, options.new_models, self._intake)

    def endpoints(self) -> list[Endpoint]:
        single = partial(Endpoint, "POST", handler=self._routed, body=dict[str, Any], answer=Judged)
        return [
            single("/detect/{name:path}", summary="Store and judge a point", access="ingest"),
            single("/detect_only/{name:path}", summary="Judge a point without storing it"),
            *self._bulk.endpoints(),
            *self._remote_write.endpoints(),
        ]

    def handle(self, scope: Scope, receive: Receive) -> Awaitable[Response] | None:
        """The answer to come, or None if the request is for another route."""
        route, slash, name = scope["path"][1:].partition("/")
        if not slash or route not in self._handlers:
            return None
        if scope["method"] != "POST":
            raise HTTPException(405, headers={"Allow": "POST"})
        return self._admit(self._handlers[route], name, scope, receive)

    async def _routed(self, request: Request) -> Response:
        judged = self.handle(request.scope, request.receive)
        assert judged is not None
        return await judged

    async def _admit(self, handler: _Handler, name: str, scope: Scope, receive: Receive) -> Response:
        try:
            with Claim(self._intake.singles, receive) as claim:
                return await handler(name, scope, claim.receive)
        except OverloadedError as error:
            self._intake.tally.refuse_request(error)
            raise

    async def _detect(self, name: str, scope: Scope, receive: Receive) -> Response:
        try:
            check_name(name)
            point, body = await read_object(scope, receive, _NO_POINT)
            verdict = await self._commits.submit(Arrival(name, point, _idempotency_key(scope), self._if_new))
        except OverloadedError:
            raise
        except (AnomalyError, Refusal) as error:
            self._intake.tally.add([refused_for(error)])
            raise
        self._intake.tally.add([verdict])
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

    async def _score(self, name: str, points: Sequence[Point]) -> Sequence[Verdict | Exception]:
        model = self._store.model(name, create=False)
        return model.score_batch(points, wait=False) or await run_in_threadpool(model.score_batch, points)


def _idempotency_key(scope: Scope) -> str | None:
    for name, value in scope["headers"]:
        if name == b"idempotency-key":
            return str(value, "latin-1")
    return None


def _verdict_answer(name: str, verdict: Verdict, body: bytes) -> Response:
    versions = verdict.versions.items()
    judged = Judged(
        status="success",
        data_points=verdict.data_points,
        timestamp=unix_seconds(verdict.timestamp),
        model=name,
        anomaly=verdict.anomaly,
        probability=verdict.probability,
        alert=verdict.alert,
        score=verdict.score,
        reasons=list(map(asdict, verdict.reasons)),
        versions={key: JudgedVersion(each.anomaly, each.score, Threshold(each.margin)) for key, each in versions},
        late=verdict.late,
        alerted_at=verdict.alerted_at,
        trained_at=verdict.trained_at,
        data_point=cast(Any, Raw(body)),
    )
    return answer(judged)
