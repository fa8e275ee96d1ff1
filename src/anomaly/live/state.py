"""One model in memory: how a point moves it, and when it trains. It knows nothing of the store."""

import math
from collections.abc import Callable
from typing import NamedTuple

from anomaly.live.alerts import Alerts, Cause
from anomaly.live.columns import Columns, EncodedPoint
from anomaly.live.description import Description, Training
from anomaly.live.ensemble import Ensemble, Flag
from anomaly.live.features import fit_scaler
from anomaly.live.forests import Forests, forest_versions
from anomaly.live.history import History, Span
from anomaly.live.points import Point, newest_after
from anomaly.live.reasons import reasons_that_count
from anomaly.live.settings import Settings, shared
from anomaly.live.verdict import Verdict
from anomaly.program import Program
from anomaly.store.points import StoredPoint

_BYTES_OF_OBJECTS = 18_000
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
        self.created, self._settings = description.created, shared(description.settings)
        self.columns = Columns(self._settings, description.columns)
        self.history = history
        self.ring_start = ring_start
        self.training = description.training
        self.ensemble: Ensemble | None = None
        self.alerts = Alerts()
        self.newest = -math.inf
        """Points before this time are late."""
        self.holds_ring = bool(forest_versions(self._settings))
        """Only forests need the ring in memory. Without them, `history` has just the newest points once trained."""
        self._forests: Forests | None = None

    @property
    def settings(self) -> Settings:
        return self._settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        """They must learn like the present ones."""
        self._settings = settings
        if self.ensemble:
            self.ensemble.set_thresholds(settings)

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
            self._forests = Forests(self._settings, self.columns.all[: self.training.n_columns], ring)
            if self.ensemble:
                self.ensemble.set_forests(self._forests)
        return self._forests

    def describe(self) -> Description:
        margins = self.ensemble.margins() if self.ensemble else {}
        return Description(self.created, self._settings, self.columns.all, self.training, margins)

    def score(self, points: list[Checked]) -> list[Verdict]:
        """The verdicts on points that are not kept."""
        ready, ring_size, fewest = self.ensemble is not None, self.ring_size, self._settings.min_points
        verdicts = [Verdict(ready, ring_size, fewest, time, time < self.newest) for _, _, time in points]
        if self.ensemble and self.training and points and self.forests:
            flags = self.ensemble.judge_many(verdicts, [each.row for each in points])
            for verdict, flag, (point, row, _) in zip(verdicts, flags, points, strict=True):
                verdict.trained_at = self.training.stop
                if flag:
                    self._raise_flag(verdict, flag, point, row)
        return verdicts

    def step(self, point: Point, encoded: EncodedPoint, time: float, arrived: float) -> Verdict:
        """Judge a point by the ones before it, then keep it."""
        verdict, program = self.begin_step(encoded, time)
        if program:
            program.run(True)
        self.end_step(verdict, point, encoded.row, arrived)
        return verdict

    def begin_step(self, encoded: EncodedPoint, time: float) -> tuple[Verdict, Program | None]:
        """The first half of `step`: a blank verdict, and any program that must learn before the second half."""
        settings, ring_size = self._settings, self.history.stop - self.ring_start + 1
        if self.ensemble is None and ring_size >= settings.min_points:
            self.finish_warm_up()
        if encoded.changed:
            self._adopt_columns(encoded)
        ensemble, late = self.ensemble, time < self.newest
        verdict = Verdict(ensemble is not None, min(ring_size, settings.max_points), settings.min_points, time, late)
        if ensemble and self.training and (self._forests or self.forests):
            verdict.trained_at, program = self.training.stop, ensemble.pose(time, encoded.row)
            if not (late or settings.excludes(time)):
                return verdict, program
            program.run(False)
        return verdict, None

    def end_step(self, verdict: Verdict, point: Point, row: list[float], arrived: float) -> None:
        time, late = verdict.timestamp, verdict.late
        ensemble, excluded = self.ensemble, self._settings.excludes(time)
        if ensemble and self.training:
            learn = not (late or excluded)
            flag = ensemble.conclude(verdict, learn)
            if excluded and not late:
                ensemble.pass_over(time, row)
            if flag and self._raise_flag(verdict, flag, point, row):
                verdict.alert = self.alerts.flag(self.n_seen + 1, flag.cause if learn else Cause.FAR)
                verdict.alerted_at = self.alerts.opened
        self._keep(row, time, arrived, excluded)

    def step_again(self, encoded: EncodedPoint, stored: StoredPoint, forest_scores: list[float]) -> None:
        """Move as `step` did for a point whose verdict is known, which needs no forests."""
        if encoded.changed:
            self._adopt_columns(encoded)
        time, excluded = stored.time, self._settings.excludes(stored.time)
        if self.ensemble:
            cause = None
            if time >= self.newest and excluded:
                self.ensemble.pass_over(time, encoded.row)
            elif time >= self.newest:
                cause = self.ensemble.relearn(time, encoded.row, forest_scores, bool(stored.anomaly))
            if stored.anomaly:
                self.alerts.flag(self.n_seen + 1, cause or Cause.FAR)
        self._keep(encoded.row, time, stored.arrived, excluded)

    def remember(self, encoded: EncodedPoint, time: float, arrived: float) -> None:
        """Keep a point of history without judging it."""
        if encoded.changed:
            self._adopt_columns(encoded)
        self._keep(encoded.row, time, arrived, self._settings.excludes(time))

    def finish_warm_up(self) -> None:
        self.install(self.trainer(self.n_seen)())
        warm_up = self.history.span(max(self.ring_start, self.n_seen - _LONGEST_WARM_UP), self.n_seen)
        self.ensemble = Ensemble.start(self._settings, self.columns.all, warm_up)
        self.ensemble.set_forests(self.forests)
        if not self.holds_ring:
            self.history.forget_before(self.n_seen - _ROWS_WITHOUT_FORESTS)
            self.history.compact()

    @property
    def first_training_due(self) -> bool:
        """The forests that give the first verdict have not seen its point, and are replaced at once."""
        return self.training is not None and self.training.stop - self.training.start < self._settings.min_points

    def due_mark(self) -> int | None:
        """The newest training mark that has been reached, counting from the last training."""
        training, settings, n_seen = self.training, self._settings, self.history.stop
        if training is None:
            return None
        if self.first_training_due:
            return n_seen
        schedule, since = settings.schedule, n_seen - training.stop
        interval = schedule.at_max if n_seen - self.ring_start >= settings.max_points else schedule.below_max
        # Evicted points are kept until the next training, so that cannot be put off for ever.
        if interval > _LONGEST_INTERVAL:
            interval = min(interval, max(settings.max_points, _LONGEST_INTERVAL))
        if since < interval:
            return None
        mark = n_seen - since % interval
        return mark if mark - self.ring_start >= settings.min_points else n_seen

    def trainer(self, mark: int) -> Callable[[], Trained]:
        """A training on the ring up to `mark`, which may run on another thread while points arrive."""
        settings, columns, start = self._settings, self.columns.all, self.ring_start
        ring, in_order = self._rows_to_train_on(start, mark), self.history.in_order_from <= start

        def train() -> Trained:
            training = Training(start, mark, len(columns), *fit_scaler(columns, ring.rows))
            return Trained(training, Forests(settings, columns, ring, in_order))

        return train

    def install(self, trained: Trained) -> None:
        self.training, self._forests = trained
        self.history.forget_before(trained.training.start)
        if self.ensemble:
            self.ensemble.set_forests(trained.forests)

    def train_if_due(self) -> None:
        if (mark := self.due_mark()) is not None:
            self.install(self.trainer(mark)())

    def _rows_to_train_on(self, start: int, stop: int) -> Span:
        if self.holds_ring:
            return self.history.span(start, stop)
        return self.history.span(max(self.history.start, self.n_seen - _ROWS_WITHOUT_FORESTS), self.n_seen)

    def _adopt_columns(self, encoded: EncodedPoint) -> None:
        self.columns.adopt(encoded.changed)
        if self.ensemble:
            self.ensemble.set_columns(self.columns.all)

    def _keep(self, row: list[float], time: float, arrived: float, excluded: bool) -> None:
        history = self.history
        history.append(time, [math.nan] * len(row) if excluded else row)
        if history.stop - self.ring_start > self._settings.max_points:
            self.ring_start = history.stop - self._settings.max_points
        self.newest = newest_after(self.newest, time, arrived)
        if self.ensemble and not self.holds_ring:
            history.forget_before(history.stop - _ROWS_WITHOUT_FORESTS)

    def _raise_flag(self, verdict: Verdict, flag: Flag, point: Point, row: list[float]) -> bool:
        """Flag the verdict, unless the filters rule out all of its reasons."""
        verdict.reasons = reasons_that_count(self._settings, self.columns.all, point, row, flag.findings)
        verdict.anomaly = bool(verdict.reasons or not flag.findings)
        if not verdict.anomaly:
            for version in verdict.versions.values():
                version.anomaly = False
        return verdict.anomaly
