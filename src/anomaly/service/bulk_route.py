"""The route that takes JSON lines for any models."""

import gzip
import io
import zlib
from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from anomaly.errors import AnomalyError, InputError, LimitError, StoreError
from anomaly.live.parameters import converted
from anomaly.live.points import MAX_POINT_BYTES, parse_object
from anomaly.live.settings import check_labels
from anomaly.live.store import Arrival, Store
from anomaly.service.backlog import Claim
from anomaly.service.endpoints import Endpoint
from anomaly.service.intake import SLICE_POINTS, Intake, claim_items
from anomaly.service.messages import Refusal, answer
from anomaly.service.tally import Cause, Outcome, Refused, outcome_of

_SLICE_BYTES, _PIECE_BYTES, _LONGEST_MESSAGE = 1 << 17, 1 << 20, 500


class Line(Struct, forbid_unknown_fields=True):
    model: str
    point: dict[str, Any]
    idempotency_key: str | None = None
    labels: dict[str, str] | None = None


class FlaggedLine(Struct):
    line: int
    model: str
    verdict: dict[str, Any]


class RefusedLine(Struct):
    line: int
    cause: Cause
    message: str


class Receipt(Struct, kw_only=True):
    status: str = "success"
    accepted: Annotated[int, Meta(description="Lines whose points are on disk.")] = 0
    collecting: Annotated[int, Meta(description="Those of them whose models are still warming up.")] = 0
    alerts: int = 0
    flagged: list[FlaggedLine] = []
    refused: list[RefusedLine] = []

    def add(self, line: int, model: str, outcome: Outcome) -> None:
        if isinstance(outcome, Refused):
            self.refused.append(RefusedLine(line, outcome.cause, outcome.message[:_LONGEST_MESSAGE]))
            return
        self.accepted += 1
        self.collecting += not outcome.ready
        self.alerts += outcome.alert
        if outcome.anomaly:
            self.flagged.append(FlaggedLine(line, model, outcome.to_dict()))


class BulkRoute:
    def __init__(self, store: Store, new_models: dict[str, Any], intake: Intake) -> None:
        self._store, self._new_models, self._intake = store, new_models, intake

    def endpoints(self) -> list[Endpoint]:
        summary, body = "Store and judge JSON lines for any models", "application/x-ndjson"
        return [Endpoint("POST", "/api/ingest", self.ingest, summary, body=body, answer=Receipt, access="ingest")]

    async def ingest(self, request: Request) -> Response:
        return await self._intake.serve_bulk(request, self._serve)

    async def _serve(self, request: Request, claim: Claim) -> Response:
        body, receipt = await self._read(request, claim), Receipt()
        claim_items(claim, body.count(b"\n") + (not body.endswith(b"\n")), "lines")
        for lines in _slices(body):
            try:
                outcomes = await self._intake.write_in_turn(self._commit, lines, receipt)
            except StoreError as error:
                # With the database's own error as its cause, which is what /healthz goes by.
                raise StoreError(f"{error}. Nothing from line {lines[0][0]} on was stored.") from error.__cause__
            self._intake.tally.add(outcomes)
        return answer(receipt)

    async def _read(self, request: Request, claim: Claim) -> bytes:
        encoding = request.headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip"):
            raise Refusal(415, "Send the lines as they are, or with 'Content-Encoding: gzip'.")
        body = await request.body()
        if encoding == "identity":
            return body
        plain = io.BytesIO()
        try:
            with gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
                while piece := await run_in_threadpool(file.read, _PIECE_BYTES):
                    self._intake.check_decompressed(plain.tell() + len(piece))
                    claim.take(len(piece))
                    plain.write(piece)
        except (EOFError, OSError, zlib.error) as error:
            raise InputError(f"The body is not valid gzip ({error}).") from None
        return plain.getvalue()

    def _commit(self, lines: list[tuple[int, bytes]], receipt: Receipt) -> list[Outcome]:
        parsed = [_arrival(text) for _, text in lines]
        arrivals = [each for each in parsed if isinstance(each, Arrival)]
        answers = iter(self._store.ingest_batch(arrivals, **self._new_models))
        outcomes = [outcome_of(next(answers) if isinstance(each, Arrival) else each) for each in parsed]
        for (number, _), each, outcome in zip(lines, parsed, outcomes, strict=True):
            receipt.add(number, each.model if isinstance(each, Arrival) else "", outcome)
        return outcomes


def _slices(body: bytes) -> Iterator[list[tuple[int, bytes]]]:
    """The lines that are not blank, with their numbers, as many at a time as one commit takes."""
    lines, size = [], 0
    for number, text in enumerate(io.BytesIO(body), 1):
        if not text.isspace():
            lines.append((number, text))
            size += len(text)
        if len(lines) == SLICE_POINTS or size >= _SLICE_BYTES:
            yield lines
            lines, size = [], 0
    if lines:
        yield lines


def _arrival(text: bytes) -> Arrival | AnomalyError:
    if len(text) > MAX_POINT_BYTES:
        return LimitError(f"The line is larger than the limit of {MAX_POINT_BYTES} bytes.")
    try:
        line = converted(parse_object(text), Line)
        check_labels(line.labels or {})
    except AnomalyError as error:
        return error
    return Arrival(line.model, line.point, line.idempotency_key, labels=line.labels)
