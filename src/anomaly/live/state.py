"""One model in memory: how a point moves it, and when it trains. It knows nothing of the store."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from anomaly.live.alerts import Alerts, Cause
from anomaly.live.columns import Columns, EncodedPoint
from anomaly.live.description import Description, Training
from anomaly.live.ensemble import Ensemble
from anomaly.live.features import fit_scaler
from anomaly.live.forests import Forests, forest_versions
from anomaly.live.history import History, Span
from anomaly.live.points import Point
from anomaly.live.reasons import reasons_that_count
from anomaly.live.settings import shared
from anomaly.live.verdict import Verdict
from anomaly.store.queries import StoredPoint

_BYTES_OF_OBJECTS = 10_000
_LONGEST_WARM_UP = 20_000
_LONGEST_INTERVAL = 150_000
_ROWS_WITHOUT_FORESTS = 64


class Checked(NamedTuple):
    point: Point
    row: list[float]
    time: float


class Trained(NamedTuple):
    training: Training
    forests: Forests


class ModelState:
    def __init__(self, description: Description, history: History, ring_start: int) -> None:
        self.created, self.settings = description.created, shared(description.settings)
        self.columns = Columns(self.settings, description.columns)
        self.history = history
        self.ring_start = ring_start
        self.training = description.training
        self.ensemble: Ensemble | None = None
        self.alerts = Alerts()
        self.newest = -math.inf
        """Points before this time are late. A time in the future counts as its arrival, so it makes none late."""
        self.holds_ring = bool(forest_versions(self.settings))
        """Only forests need the ring in memory. Without them, `history` has just the newest points once trained."""
        self._forests: Forests | None = None

    @property
    def n_seen(self) -> int:
        return self.history.stop

    @property
    def ring_size(self) -> int:
        return self.history.stop - self.ring_start

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.history, self._forests, self.ensemble) if part) + _BYTES_OF_OBJECTS

    @property
    def has_forests(self) -> bool:
        return self._forests is not None

    @property
    def forests(self) -> Forests:
        if self._forests is None:
            assert self.training is not None
            ring = self._rows_to_train_on(self.training.start, self.training.stop)
            self._forests = Forests(self.settings, self.columns.all[: self.training.n_columns], ring)
        return self._forests

    def describe(self) -> Description:
        margins = self.ensemble.margins(self.settings) if self.ensemble else {}
        return Description(self.created, self.settings, self.columns.all, self.training, margins)

    def score(self, points: list[Checked]) -> list[Verdict]:
        """The verdicts on points that are not kept."""
        return [verdict for verdict, _ in self._verdicts(points, self.ring_size, learn=False)]

    def step(self, point: Point, encoded: EncodedPoint, time: float, arrived: float) -> Verdict:
        """Judge a point by the ones before it, then keep it."""
        if self.ensemble is None and self.ring_size + 1 >= self.settings.min_points:
            self.finish_warm_up()
        self._adopt_columns(encoded)
        ring_size = min(self.ring_size + 1, self.settings.max_points)
        [(verdict, cause)] = self._verdicts([Checked(point, encoded.row, time)], ring_size, learn=True)
        self._keep(encoded.row, time, arrived)
        if verdict.anomaly:
            verdict.alert = self.alerts.flag(self.n_seen, cause)
            verdict.incident = self.alerts.opened
        return verdict

    def step_again(self, encoded: EncodedPoint, stored: StoredPoint, forest_scores: list[float]) -> None:
        """Move as `step` did for a point whose verdict is known, which needs no forests."""
        self._adopt_columns(encoded)
        if self.ensemble:
            point = Span(np.array([stored.time]), np.array([encoded.row]))
            cause, in_order = Cause.FAR, stored.time >= self.newest
            if in_order and self.settings.excludes(stored.time):
                self.ensemble.pass_over(point)
            elif in_order:
                cause = self.ensemble.relearn(self.settings, point, forest_scores)
            if stored.anomaly:
                self.alerts.flag(self.n_seen + 1, cause)
        self._keep(encoded.row, stored.time, stored.arrived)

    def remember(self, encoded: EncodedPoint, time: float, arrived: float) -> None:
        """Keep a point of history without judging it."""
        self._adopt_columns(encoded)
        self._keep(encoded.row, time, arrived)

    def finish_warm_up(self) -> None:
        self.install(self.trainer(self.n_seen)())
        warm_up = self.history.span(max(self.ring_start, self.n_seen - _LONGEST_WARM_UP), self.n_seen)
        self.ensemble = Ensemble.start(self.settings, self.columns.all, warm_up)
        if not self.holds_ring:
            self.history.forget_before(self.n_seen - _ROWS_WITHOUT_FORESTS)
            self.history.compact()

    @property
    def first_training_due(self) -> bool:
        """The forests that give the first verdict have not seen its point, and are replaced at once."""
        return self.training is not None and self.training.stop - self.training.start < self.settings.min_points

    def due_mark(self) -> int | None:
        """The newest training mark that has been reached, counting from the last training."""
        if self.training is None:
            return None
        if self.first_training_due:
            return self.n_seen
        settings = self.settings
        interval = settings.schedule.at_max if self.ring_size >= settings.max_points else settings.schedule.below_max
        # Evicted points are kept until the next training, so that cannot be put off for ever.
        interval = min(interval, max(settings.max_points, _LONGEST_INTERVAL))
        if self.n_seen - self.training.stop < interval:
            return None
        mark = self.n_seen - (self.n_seen - self.training.stop) % interval
        return mark if mark - self.ring_start >= settings.min_points else self.n_seen

    def trainer(self, mark: int) -> Callable[[], Trained]:
        """A training on the ring up to `mark`, which may run on another thread while points arrive."""
        settings, columns, start = self.settings, self.columns.all, self.ring_start
        ring, in_order = self._rows_to_train_on(start, mark), self.history.in_order_from <= start

        def train() -> Trained:
            training = Training(start, mark, len(columns), *fit_scaler(columns, ring.rows))
            return Trained(training, Forests(settings, columns, ring, in_order))

        return train

    def install(self, trained: Trained) -> None:
        self.training, self._forests = trained
        self.history.forget_before(trained.training.start)

    def train_if_due(self) -> None:
        if (mark := self.due_mark()) is not None:
            self.install(self.trainer(mark)())

    def _rows_to_train_on(self, start: int, stop: int) -> Span:
        if self.holds_ring:
            return self.history.span(start, stop)
        return self.history.span(max(self.history.start, self.n_seen - _ROWS_WITHOUT_FORESTS), self.n_seen)

    def _adopt_columns(self, encoded: EncodedPoint) -> None:
        if encoded.changed:
            self.columns.adopt(encoded.changed)
            if self.ensemble:
                self.ensemble.set_columns(self.columns.all)

    def _keep(self, row: list[float], time: float, arrived: float) -> None:
        history = self.history
        history.append(time, [math.nan] * len(row) if self.settings.excludes(time) else row)
        self.ring_start = max(self.ring_start, history.stop - self.settings.max_points)
        if time != arrived:  # a point that brought no time says nothing of its source's clock
            self.newest = max(self.newest, min(time, arrived))
        if self.ensemble and not self.holds_ring:
            history.forget_before(history.stop - _ROWS_WITHOUT_FORESTS)

    def _verdicts(self, points: list[Checked], ring_size: int, *, learn: bool) -> list[tuple[Verdict, Cause]]:
        """Each with what would make it a flag. Only a single point may be learned."""
        settings, ensemble, newest = self.settings, self.ensemble, self.newest
        verdicts = [
            Verdict(bool(ensemble), ring_size, settings.min_points, time, time < newest) for _, _, time in points
        ]
        if ensemble is None or self.training is None or not points:
            return [(verdict, Cause.FAR) for verdict in verdicts]
        span = Span(np.array([each.time for each in points]), np.array([each.row for each in points]))
        moves = learn and not verdicts[0].late
        learn = moves and not settings.excludes(verdicts[0].timestamp)
        judgements = ensemble.judge(settings, self.forests, span, learn)
        if moves and not learn:
            ensemble.pass_over(span)
        answers = []
        for verdict, judgement, (point, row, _) in zip(verdicts, judgements, points, strict=True):
            verdict.probability, verdict.score, verdict.anomaly, verdict.versions, findings, cause = judgement
            verdict.trained_at = self.training.stop
            if findings:
                verdict.reasons = reasons_that_count(settings, self.columns.all, point, row, findings)
                if not verdict.reasons:
                    verdict.anomaly = False
                    for version in verdict.versions.values():
                        version.anomaly = False
            answers.append((verdict, cause if learn else Cause.FAR))
        return answers
