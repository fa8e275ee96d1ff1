"""A model in memory that is kept in step with the store. Each method checks its input before it changes anything."""

import logging
import math
import threading
from collections.abc import Iterable, Sequence
from sqlite3 import Connection
from typing import Any, Self

import msgspec

from anomaly.errors import ConflictError, InputError, NotTrainedError
from anomaly.live import checkpoint
from anomaly.live.alerts import Alerts
from anomaly.live.columns import Column, Columns
from anomaly.live.description import Description, Training, read_description
from anomaly.live.history import History, Span
from anomaly.live.points import CLOCK_KEY, Point, check_retry_key, plain_point, point_record, point_time
from anomaly.live.records import read_record, read_verdict
from anomaly.live.settings import Settings, edited
from anomaly.live.state import Checked, ModelState, Trained
from anomaly.live.trainer import BackgroundTrainer
from anomaly.live.verdict import Verdict
from anomaly.program import Program
from anomaly.store import incidents, queries
from anomaly.store import points as stored_points
from anomaly.store.points import Appender, StoredPoint
from anomaly.store.queries import Head

_LONGEST_REPLAY, _LONGER_IF_KEPT_OPEN, _TURN_STRIDE = 400, 4, 7
_LIVE_SECONDS = 600  # a point that is older when it arrives is history, and says nothing of its source's health


class Begun(msgspec.Struct, gc=False):
    """A point that its model has taken, and must `end` before it does anything else."""

    verdict: Verdict
    program: Program | None
    point: Point
    row: list[float]
    record: bytes
    now: float
    retry_key: str | None


class OpenModel:
    """Hold `lock` to use it. `head` is what the store holds; None for a model that is not stored yet."""

    def __init__(self, name: str, head: Head | None, state: ModelState, saved_until: int | None) -> None:
        self.name, self.head, self.state = name, head, state
        self.lock = threading.RLock()
        self.ahead_of_store = False
        """True from the first change until its commit. If it stays so, the commit failed and this copy is void."""
        self._saved_until, self._has_flushed = saved_until, False
        self._labels: dict[str, str] | None = None
        self._reported = -math.inf
        self._appender = Appender()
        self._needs_checkpoint = self._needs_description = saved_until is None

    @classmethod
    def new(cls, name: str, description: Description, labels: dict[str, str] | None) -> Self:
        model = cls(name, None, ModelState(description, History(0), 0), None)
        model._labels = labels
        return model

    @classmethod
    def load(cls, connection: Connection, name: str, head: Head) -> Self:
        description = read_description(name, queries.description(connection, head.id))
        if restored := checkpoint.restore(connection, head, description):
            return cls(name, head, *restored)
        logging.getLogger("anomaly").warning("anomaly: the saved state of %s is damaged; rebuilding it", name)
        return cls(name, head, checkpoint.rebuild(connection, head, description), None)

    @property
    def nbytes(self) -> int:
        return self.state.nbytes + self._appender.nbytes

    @property
    def n_to_replay(self) -> int:
        """The points since the checkpoint."""
        return self.state.n_seen - (self._saved_until or 0)

    def catch_up(self, connection: Connection, head: Head | None) -> bool:
        """Take in the points that another process has added. False if this copy is too old for that."""
        if self.ahead_of_store or head is None or self.head is None:
            return False
        if head.n_seen > self.head.n_seen and head[:3] == self.head[:3]:
            self.ahead_of_store = True
            checkpoint.replay(connection, head, self.state)
            self.head, self.ahead_of_store = head, False
        return head == self.head

    def score(self, points: Sequence[Point], now: float) -> list[Verdict | InputError]:
        columns = self.state.columns
        checked: list[Checked | InputError] = []
        for given in points:
            try:
                point = plain_point(given)
                checked.append(
                    Checked(point, columns.encode(point, learn=False).row, point_time(point, columns.zone, now))
                )
            except InputError as error:
                checked.append(error)
        verdicts = iter(self.state.score([each for each in checked if isinstance(each, Checked)]))
        return [next(verdicts) if isinstance(each, Checked) else each for each in checked]

    def ingest(self, connection: Connection, point: Point, now: float, retry_key: str | None = None) -> Verdict:
        begun = self.begin(connection, point, now, retry_key)
        if isinstance(begun, Verdict):
            return begun
        if begun.program:
            begun.program.run(True)
        self.end(connection, begun)
        return begun.verdict

    def begin(self, connection: Connection, point: Point, now: float, retry_key: str | None) -> Begun | Verdict:
        """The first half of `ingest`, with all that can refuse the point. A retry gets its earlier verdict."""
        state, point = self.state, plain_point(point)
        record = point_record(point)
        if retry_key is not None and (given := self._earlier_verdict(connection, record, retry_key)):
            return given
        encoded, time = state.columns.encode(point), point_time(point, state.columns.zone, now)
        self.stored(connection)
        self.ahead_of_store, warming = True, state.ensemble is None
        verdict, program = state.begin_step(encoded, time)
        if encoded.changed or (warming and verdict.ready):
            self.touch()
        return Begun(verdict, program, point, encoded.row, record, now, retry_key)

    def end(self, connection: Connection, begun: Begun) -> None:
        """Once its program has run, fill in the verdict and store the point."""
        state, verdict, now, retry_key = self.state, begun.verdict, begun.now, begun.retry_key
        model, position, time = self.stored(connection).id, state.n_seen, verdict.timestamp
        state.end_step(verdict, begun.point, begun.row, now)
        keeps = verdict.anomaly or retry_key is not None or state.settings.stored_verdicts == "all"
        packed = msgspec.msgpack.encode(verdict) if keeps else None
        stored = StoredPoint(position, time, now, begun.record, verdict.probability, verdict.anomaly, packed)
        self._appender.add(connection, model, stored)
        if retry_key is not None:
            stored_points.add_key(connection, model, position, retry_key)
        self._record_incident(connection, model, verdict, now)
        if now - self._reported >= queries.LEAST_REPORT_GAP and now - time < _LIVE_SECONDS:
            queries.note_report(connection, model, now)
            self._reported = now

    def load_history(self, connection: Connection, points: Iterable[Point], now: float, n_lost: int) -> int:
        """Store `points` in order of time, with no verdicts, and rebuild. `n_lost` came before them."""
        state = self.state
        columns = Columns(state.settings, state.columns.all)
        timed = []
        for number, given in enumerate(points, 1):
            try:
                point = plain_point(given)
                columns.adopt(columns.encode(point).changed)
                timed.append((point_time(point, columns.zone, now), point_record(point)))
            except InputError as error:
                raise type(error)(f"point {number}: {error}") from None
        if not timed:
            raise InputError("There are no points to load.")
        timed.sort(key=lambda pair: pair[0])
        held = stored_points.read(connection, self.head.id, state.ring_start, state.n_seen) if self.head else ()
        if timed[0][0] < min(max((each.time for each in held), default=-math.inf), now):
            raise ConflictError(
                f"Model {self.name} already holds points that are newer than the first of these. "
                "Import into a new model, or reset this one first."
            )
        first = state.n_seen or n_lost
        n_seen = first + len(timed)
        ring_start = max(state.ring_start if state.n_seen else first, n_seen - state.settings.max_points)
        head = self.stored(connection)
        self.ahead_of_store = True
        self._appender.end_run(connection, head.id)  # these points need not follow on from it
        for at, (time, record) in enumerate(timed, first):
            if at >= ring_start:
                self._appender.add(connection, head.id, StoredPoint(at, time, now, record))
        self._appender.end_run(connection, head.id)
        self._rebuild(connection, head._replace(n_seen=n_seen, ring_start=ring_start), state.settings, columns.all)
        return len(timed)

    def keep_schedule(self, trainer: BackgroundTrainer | None) -> None:
        """Train if that is due. The first training, and any with no trees to grow, are not worth a thread."""
        state = self.state
        if not self.ahead_of_store or state.due_mark() is None:  # a retried point must change nothing
            return
        if trainer and not state.first_training_due and state.holds_ring:
            trainer.request(self.name)
        else:
            state.train_if_due()
            self._note_training()

    def whole_ring(self, connection: Connection) -> Span:
        assert self.head is not None
        return checkpoint.whole_ring(connection, self.head, self.state)

    def check_trainable(self) -> None:
        if self.state.ensemble is None or not self.state.columns.all:
            raise NotTrainedError("Not enough data to train")

    def install(self, trained: Trained, head: Head | None) -> None:
        """Take up a training that began when the store held `head`, unless it has been overtaken since."""
        current = self.state.training
        if head and self.head and head[:2] == self.head[:2] and current and _no_older(trained.training, current):
            self._note_training()
            self.state.install(trained)

    def configure(self, connection: Connection, settings: Settings) -> None:
        state = self.state
        ring_start = max(state.ring_start, state.n_seen - settings.max_points)
        if settings.learns_like(state.settings):
            state.settings, state.ring_start = settings, ring_start
            self.touch()
            return
        columns = [
            column if (kind := settings.type_of(column.name, column.type)) == column.type else Column(column.name, kind)
            for column in state.columns.all
        ]
        self._rebuild(connection, self.stored(connection)._replace(ring_start=ring_start), settings, columns)

    def exclude(self, connection: Connection, start: Any, end: Any) -> None:
        settings, zone = self.state.settings, self.state.columns.zone
        period = tuple(point_time(plain_point({CLOCK_KEY: time}), zone, math.inf) for time in (start, end))
        if period not in settings.excluded:
            self.configure(connection, edited(settings, {"excluded": [*settings.excluded, period]}))

    def reset(self, connection: Connection) -> None:
        head = self.stored(connection)
        stored_points.delete_all(connection, head.id)
        queries.forget_reports(connection, head.id)
        incidents.delete_all(connection, head.id)
        self._rebuild(connection, head._replace(n_seen=0, ring_start=0), self.state.settings, [])

    def stored(self, connection: Connection) -> Head:
        if self.head is None:
            self.ahead_of_store = True
            self.head, self._labels = queries.create_model(connection, self.name, self._labels), None
        return self.head

    def touch(self) -> None:
        """Have the next `flush` write a checkpoint."""
        self.ahead_of_store = self._needs_checkpoint = self._needs_description = True

    def flush(self, connection: Connection) -> None:
        if not self.ahead_of_store:
            return
        head, state = self.stored(connection), self.state
        if self._needs_checkpoint or self._checkpoint_due(head.id):
            checkpoint.save(connection, head.id, state, self._saved_until)
            self._saved_until, self._needs_description = state.n_seen, True
        if self._needs_description:
            queries.save_description(connection, head.id, msgspec.json.encode(state.describe()))
            stored_points.delete_before(connection, head.id, min(state.ring_start, self._saved_until or 0))
            head = head._replace(revision=head.revision + 1)
        self.head = Head(head.id, head.generation, head.revision, state.n_seen, state.ring_start)
        queries.save_head(connection, self.head, self._appender.flush(connection, head.id))
        self._needs_checkpoint = self._needs_description = False
        self._has_flushed = True

    def _checkpoint_due(self, model: int) -> bool:
        # Models with forests have large checkpoints and are few, and one that is kept open is seldom replayed.
        longer = _LONGER_IF_KEPT_OPEN if self._has_flushed and self.state.holds_ring else 1
        # Models that move in step take turns, or one round would wait for all their checkpoints.
        return self.n_to_replay > (self.state.n_seen + longer * _TURN_STRIDE * model) % (longer * _LONGEST_REPLAY)

    def _record_incident(self, connection: Connection, model: int, verdict: Verdict, now: float) -> None:
        if verdict.alerted_at is None:
            if self.state.alerts.closes_at(self.state.n_seen):
                incidents.close_all(connection, model, verdict.timestamp, "anomaly")
            return
        if verdict.alert:
            incidents.close_all(connection, model, verdict.timestamp, "anomaly")
            incidents.drop_oldest(connection, model)
        reasons = msgspec.msgpack.encode(verdict.reasons)
        incidents.add_flag(connection, model, verdict.alerted_at, verdict.timestamp, now, verdict.probability, reasons)

    def _note_training(self) -> None:
        self.ahead_of_store = self._needs_description = True
        self._needs_checkpoint |= self.state.holds_ring and self.state.settings.stored_verdicts != "all"

    def _rebuild(self, connection: Connection, head: Head, settings: Settings, columns: list[Column]) -> None:
        alerts, n_seen = self.state.alerts, self.state.n_seen
        self.state = checkpoint.rebuild(connection, head, Description(self.state.created, settings, columns))
        if head.n_seen == n_seen:
            self.state.alerts = alerts  # what was told stays told, however the points would be judged now
        else:
            incidents.close_all(connection, head.id, self.state.newest, "anomaly")
            self.state.alerts = Alerts()
        self.head, self._saved_until = head._replace(generation=head.generation + 1), None
        self.touch()

    def _earlier_verdict(self, connection: Connection, record: bytes, retry_key: str) -> Verdict | None:
        check_retry_key(retry_key)
        head = self.head
        if head is None or (position := stored_points.position_of_key(connection, head.id, retry_key)) is None:
            return None
        if position >= head.n_seen:  # it came in this same batch
            self._appender.end_run(connection, head.id)
        [stored] = stored_points.read(connection, head.id, position, position + 1)
        if read_record(stored) != msgspec.json.decode(record):
            raise ConflictError(f"The Idempotency-Key '{retry_key}' was already used for a different point.")
        return read_verdict(stored)


def _no_older(training: Training, current: Training) -> bool:
    """Points before the current training's start have been let go, so an earlier start could not be regrown."""
    return training.start >= current.start and training.stop >= current.stop
