"""The receiver of Prometheus's remote write 1.0: a light model for each series."""

import math
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, TypeAlias

import cramjam
from google.protobuf.message import DecodeError
from starlette.requests import Request
from starlette.responses import Response

from anomaly.errors import InputError, LimitError, ModelNotFoundError
from anomaly.live.points import CLOCK_KEY, MAX_POINT_BYTES
from anomaly.live.settings import DeclaredType, check_labels, new_settings
from anomaly.live.store import Arrival, Store
from anomaly.service.backlog import Claim
from anomaly.service.endpoints import Endpoint
from anomaly.service.intake import SLICE_POINTS, Intake, claim_items
from anomaly.service.messages import Refusal
from anomaly.service.prompb import MetricMetadata, TimeSeries, WriteRequest
from anomaly.service.series import METRIC_LABEL, MetricTypes, model_name, name_prefix
from anomaly.service.tally import Outcome, Refused, outcome_of
from anomaly.store import series as stored_series

COLUMN = "value"
_MEDIA_TYPE = "application/x-protobuf"
_VERSION_ONE = (_MEDIA_TYPE, f"{_MEDIA_TYPE};proto=prometheus.writerequest")
_STALE = struct.pack("<Q", 0x7FF0000000000002)
# A series takes only newer samples, so one from the future shuts out all others until its time.
_MOST_SECONDS_AHEAD = 600

_Sample: TypeAlias = tuple[str, dict[str, str], float, float]
"""The model's name, the labels, the time and the value."""


class RemoteWrite:
    def __init__(self, store: Store, new_models: dict[str, Any], intake: Intake) -> None:
        self._store, self._intake, self._types = store, intake, MetricTypes()
        self._settings = {
            kind: new_settings(new_models | {"preset": "light", "column_types": {COLUMN: kind}})
            for kind in ("counter", "gauge", "numeric")
        }

    def endpoints(self) -> list[Endpoint]:
        summary = "Receive Prometheus remote write 1.0"
        return [Endpoint("POST", "/api/v1/write", self.write, summary, body=_MEDIA_TYPE, access="ingest")]

    async def write(self, request: Request) -> Response:
        try:
            return await self._intake.serve_bulk(request, self._serve)
        except Refusal as refusal:
            if refusal.status == 408:  # a sender drops a batch that gets any 4xx
                refusal.status = 503
            raise

    async def _serve(self, request: Request, claim: Claim) -> Response:
        intake, message = self._intake, await self._read(request, claim)
        if message.metadata:
            for metric, kind in (await intake.write_in_turn(self._types.news, _families(message.metadata))).items():
                await self._declare(metric, kind)
        samples, more = _samples(message.timeseries), True
        while more:
            outcomes, n_ended, more = await intake.write_in_turn(self._commit, samples)
            intake.tally.add(outcomes)
            intake.tally.end_series(n_ended)
        return Response(status_code=204)

    async def _read(self, request: Request, claim: Claim) -> Any:
        media_type = request.headers.get("content-type", _MEDIA_TYPE).lower().replace(" ", "").replace('"', "")
        if media_type not in _VERSION_ONE or request.headers.get("content-encoding", "snappy").lower() != "snappy":
            raise Refusal(415, f"Send remote write 1.0: a prometheus.WriteRequest, as {_MEDIA_TYPE} under snappy.")
        body = await request.body()
        try:
            size = cramjam.snappy.decompress_raw_len(body)
            self._intake.check_decompressed(size)
            claim.take(size)
            message = WriteRequest.FromString(bytes(cramjam.snappy.decompress_raw(body)))
        except (cramjam.DecompressionError, DecodeError) as error:
            raise InputError(f"The body is not a WriteRequest in Snappy's block format ({error}).") from None
        claim_items(claim, len(message.timeseries) + len(message.metadata), "series")
        return message

    async def _declare(self, metric: str, kind: DeclaredType) -> None:
        """Metadata comes a while after the first samples, so the models that a wrong guess made are put right."""
        guess = self._types.of(metric)
        self._types.set(metric, kind)
        if guess == kind:
            return
        try:
            for name in await self._intake.write_in_turn(self._declared_as, metric, guess):
                with suppress(ModelNotFoundError):
                    await self._intake.write_in_turn(self._redeclare, name, kind)
        except Exception:
            self._types.forget(metric)  # so that the sender's next try does the rest
            raise

    def _declared_as(self, metric: str, kind: DeclaredType) -> list[str]:
        with self._store.sessions.database.reading() as connection:
            return stored_series.declared_as(connection, name_prefix(metric), metric, COLUMN, kind)

    def _redeclare(self, name: str, kind: DeclaredType) -> None:
        self._store.model(name, create=False).configure(column_types={COLUMN: kind})

    def _commit(self, samples: Iterator[_Sample | Refused]) -> tuple[list[Outcome], int, bool]:
        """Store the next slice. Returns its outcomes, how many series it ended, and whether more may follow."""
        taken = list(islice(samples, SLICE_POINTS))
        outcomes: list[Outcome] = [each for each in taken if isinstance(each, Refused)]
        read = [each for each in taken if not isinstance(each, Refused)]
        with self._store.sessions.database.reading() as connection:
            last = stored_series.last_times(connection, {name for name, *_ in read})
        latest, arrivals, ended = self._store.sessions.clock() + _MOST_SECONDS_AHEAD, [], set()
        for name, labels, time, value in read:
            if not 0 < time <= latest:
                outcomes.append(Refused("bad_time", f"{name}: {time} is before 1970, or far ahead of the clock."))
            elif time <= last.get(name, 0):
                outcomes.append(Refused("not_newer", f"{name}: the sample at {time} is a repeat, or out of order."))
            elif math.isfinite(value):
                settings = self._settings[self._types.of(labels.get(METRIC_LABEL, ""))]
                arrivals.append(Arrival(name, {CLOCK_KEY: time, COLUMN: value}, None, settings, labels))
                last[name] = time
                ended.discard(name)
            elif struct.pack("<d", value) != _STALE:
                outcomes.append(Refused("not_finite", f"{name}: the sample at {time} is {value}."))
            elif name in last:
                ended.add(name)
        if arrivals:
            outcomes += map(outcome_of, self._store.ingest_batch(arrivals))
        if ended:
            self._store.retire(ended)
        return outcomes, len(ended), len(taken) == SLICE_POINTS


def _families(metadata: Iterable[bytes]) -> Iterator[tuple[str, int]]:
    for encoded in metadata:
        with suppress(DecodeError):
            family = MetricMetadata.FromString(encoded)
            yield family.metric_family_name, family.type


def _samples(timeseries: Iterable[bytes]) -> Iterator[_Sample | Refused]:
    for encoded in timeseries:
        try:
            series, labels = _decoded(encoded)
        except (DecodeError, InputError) as error:
            yield Refused("bad_series", str(error))
            continue
        name = model_name(labels)
        if series.histograms:
            yield Refused("native_histogram", f"{name} is a native histogram.", len(series.histograms))
        for sample in series.samples:
            yield name, labels, sample.timestamp / 1000, sample.value


def _decoded(encoded: bytes) -> tuple[Any, dict[str, str]]:
    if len(encoded) > MAX_POINT_BYTES:
        raise LimitError(f"One series of the request is larger than the limit of {MAX_POINT_BYTES} bytes.")
    series = TimeSeries.FromString(encoded)
    labels = {label.name: label.value for label in series.labels}
    check_labels(labels)
    if len(labels) < len(series.labels) or "" in labels or not any(labels.values()):
        raise InputError(f"A series needs labels, each with a name of its own; got {labels}.")
    # To Prometheus an empty label is the same as none.
    return series, {name: value for name, value in labels.items() if value}
