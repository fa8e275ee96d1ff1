"""A model's versions together: their scores, one probability, the flags and the reasons."""

import math
from itertools import repeat
from operator import add, le, neg
from typing import Self, TypeAlias

import numpy as np

from anomaly.live.alerts import Cause
from anomaly.live.columns import Column
from anomaly.live.forests import UNIT, Forests, forest_versions, held_out_strangeness
from anomaly.live.history import Span
from anomaly.live.running import Readings, RunningVersions
from anomaly.live.settings import Settings
from anomaly.live.verdict import VersionVerdict
from anomaly.live.versions import Finding
from anomaly.stats.arrays import Floats, NamedArrays
from anomaly.stats.joint_tail import JointTail, ScoreUnit
from anomaly.stats.pareto_mixture import TINY

# The strangeness of a running version that scores 0.
_NEUTRAL = 2.0
_CALIBRATED_WARM_UP = 1000


Judgement: TypeAlias = tuple[float, float, bool, dict[str, VersionVerdict], list[tuple[str, Finding]], Cause]
"""The probability, the lowest score, the flag, the versions, the findings of those that flag, and the cause."""


class Ensemble:
    """Lists over versions hold the forests, then the running versions that share their tail, then the others."""

    def __init__(self, settings: Settings, running: RunningVersions, tail: JointTail) -> None:
        self._running, self._tail = running, tail
        self._running_names = sorted(running.versions, key=lambda name: running.versions[name].unit is None)
        self._names = [*forest_versions(settings), *self._running_names]
        self._n_forests, self._n_sharing = len(forest_versions(settings)), len(_units(settings, running))
        self._fixed_margins: tuple[Settings, dict[str, float], list[tuple[int, str]]] | None = None

    @classmethod
    def start(cls, settings: Settings, columns: list[Column], warm_up: Span) -> Self:
        order = np.argsort(warm_up.times, kind="stable")
        times, rows, running = warm_up.times[order], warm_up.rows[order], RunningVersions(settings, columns, {})
        readings, recent = running.start(Span(times, rows)), slice(-_CALIBRATED_WARM_UP, None)
        held_out = [held_out_strangeness(settings, columns, Span(times[recent], rows[recent]))]
        held_out += [
            _strangeness(readings, name)[recent, None] for name, version in running.versions.items() if version.unit
        ]
        scores = np.maximum(np.hstack(held_out), 0.0)
        return cls(settings, running, JointTail.start(_units(settings, running), scores, settings.calibration_points))

    @classmethod
    def restore(cls, settings: Settings, columns: list[Column], arrays: dict[str, NamedArrays]) -> Self:
        running = RunningVersions(settings, columns, arrays)
        tail = JointTail.restore(_units(settings, running), arrays["tail"], settings.calibration_points)
        return cls(settings, running, tail)

    @property
    def nbytes(self) -> int:
        return self._tail.nbytes + self._running.nbytes

    def arrays(self) -> dict[str, NamedArrays]:
        return {"tail": self._tail.arrays(), **self._running.arrays()}

    def set_columns(self, columns: list[Column]) -> None:
        self._running.set_columns(columns)

    def judge(self, settings: Settings, forests: Forests, points: Span, learn: bool) -> list[Judgement]:
        """Each point is judged by the present state, so only a single one may be learned."""
        margins, readings, judgements = self.margins(settings), self._running.read(points, learn), []
        for at, of_forests in enumerate(forests.strangeness(points.rows)):
            of_running = self._of_running(readings, at)
            shared, standardised, by_tail, surprisals = self._weigh(of_forests, of_running)
            probability = min(by_tail, max(math.exp(-max(surprisals, default=0.0)), TINY))
            scores = [*map(neg, of_forests), *map(_running_score, of_running)]
            flags = list(map(le, map(add, scores, margins.values()), repeat(0.0)))
            versions = dict(zip(margins, map(VersionVerdict, flags, scores, margins.values()), strict=True))
            flagged, findings, cause = False, [], Cause.FAR
            if True in flags or probability < settings.alpha:
                cause, due = (
                    self._cause(settings, by_tail, of_running),
                    _due(settings.alpha, by_tail, standardised, surprisals),
                )
                if flagged := _follow_probability(settings, versions, due):
                    findings = self._findings(forests, readings, at, versions, [*standardised, *surprisals])
            judgements.append((probability, min(scores), flagged, versions, findings, cause))
            if learn:
                self._tail.learn(shared, by_tail)
        return judgements

    def relearn(self, settings: Settings, point: Span, forest_scores: list[float]) -> Cause:
        """Learn a point as `judge` once did, without its forests."""
        of_running = self._of_running(self._running.read(point, True), 0)
        shared, _, by_tail, _ = self._weigh(list(map(neg, forest_scores)), of_running)
        self._tail.learn(shared, by_tail)
        return self._cause(settings, by_tail, of_running)

    def pass_over(self, point: Span) -> None:
        self._running.pass_over(point)

    def margins(self, settings: Settings) -> dict[str, float]:
        """Each version's margin for the next point: its pinned one, or the one that follows from alpha."""
        if self._fixed_margins is None or self._fixed_margins[0] is not settings:
            versions, of_alpha = settings.versions, -_running_score(-math.log(settings.alpha))
            fixed = {
                name: versions[name].decision_margin if versions[name].pinned else of_alpha for name in self._names
            }
            moving = [(at, name) for at, name in enumerate(self._names[: self._n_sharing]) if not versions[name].pinned]
            self._fixed_margins = settings, fixed, moving
        margins, limits = self._fixed_margins[1].copy(), self._tail.limits(settings.alpha)
        for at, name in self._fixed_margins[2]:
            margins[name] = -self._score(at, limits[at])
        return margins

    def score_ranges(
        self, settings: Settings, columns: list[Column], forests: Forests, ring: Span
    ) -> dict[str, tuple[float, float]]:
        """Each version's lowest and highest score over `ring`. Reads none of the running state."""
        readings = RunningVersions(settings, columns, {}).read(ring, True)
        strangeness = [*forests.strangeness_of_rows(ring.rows).T]
        strangeness += [_strangeness(readings, name) for name in self._running_names]
        return {
            name: (self._score(at, float(values.max())), self._score(at, float(values.min())))
            for at, (name, values) in enumerate(zip(self._names, strangeness, strict=True))
        }

    def _of_running(self, readings: Readings, row: int) -> list[float]:
        found = readings.by_version
        return [found[name].largest.item(row) if name in found else 0.0 for name in self._running_names]

    def _cause(self, settings: Settings, by_tail: float, of_running: list[float]) -> Cause:
        for name, surprisal in zip(self._running_names, of_running, strict=True):
            if self._running.versions[name].knows_precedent and math.exp(-surprisal) < settings.alpha:
                return Cause.FAR_AND_NEW if by_tail < settings.alpha else Cause.NEW
        return Cause.FAR

    def _weigh(
        self, of_forests: list[float], of_running: list[float]
    ) -> tuple[list[float], list[float], float, list[float]]:
        """The scores that share the tail, on its scale, their probability, and the other versions' surprisals."""
        # A forest finds nothing strange below 0, and there its scores jump from one training to the next.
        shared, n_sharing = [value if value > 0 else 0.0 for value in of_forests], self._n_sharing - self._n_forests
        shared += of_running[:n_sharing]
        standardised = self._tail.standardise(shared)
        return shared, standardised, self._tail.probability(standardised), of_running[n_sharing:]

    def _score(self, at: int, strangeness: float) -> float:
        return 0.0 - strangeness if at < self._n_forests else _running_score(max(strangeness, 0.0))

    def _findings(
        self, forests: Forests, readings: Readings, row: int, versions: dict[str, VersionVerdict], surprise: list[float]
    ) -> list[tuple[str, Finding]]:
        """Running versions speak first, in order, as their ranges are the sharper; then the most surprised forest."""
        flagging = [at for at, version in enumerate(versions.values()) if version.anomaly]
        findings: list[tuple[str, Finding]] = []
        for name in (self._names[at] for at in flagging if at >= self._n_forests):
            if findings and self._running.versions[name].defers:
                continue
            limit = running_limit(versions[name].margin)
            findings += [(name, finding) for finding in self._running.findings(name, readings, row, limit)]
        if not findings and flagging[0] < self._n_forests:
            name = self._names[max((at for at in flagging if at < self._n_forests), key=surprise.__getitem__)]
            findings += [(name, finding) for finding in forests.explain(name, readings.rows[row : row + 1])]
        return findings


def _due(alpha: float, by_tail: float, standardised: list[float], surprisals: list[float]) -> list[bool | None]:
    """Whether the probability calls for each version's flag. Of those that share a tail that trips, the most
    surprised must flag, and None leaves the others to their margins."""
    own: list[bool | None] = [math.exp(-surprisal) < alpha for surprisal in surprisals]
    if by_tail >= alpha:
        return [*[False] * len(standardised), *own]
    top = max(standardised)
    return [True if each == top else None for each in standardised] + own


def _follow_probability(settings: Settings, versions: dict[str, VersionVerdict], due: list[bool | None]) -> bool:
    """A calibrated margin is the rounded image of alpha, and gives way where they differ. True if any version flags."""
    for (name, version), wanted in zip(versions.items(), due, strict=True):
        if wanted is not None and wanted != version.anomaly and not settings.versions[name].pinned:
            version.anomaly = wanted
            version.margin = -version.score if wanted else math.nextafter(-version.score, math.inf)
    return any(version.anomaly for version in versions.values())


def _running_score(strangeness: float) -> float:
    """Strangeness in the forests' range of -0.5 to 0.5, where lower is worse."""
    return _NEUTRAL / (strangeness + _NEUTRAL) - 0.5


def running_limit(margin: float) -> float:
    """The strangeness at which a running version with this margin flags."""
    return max(_NEUTRAL / max(0.5 - margin, 1e-30) - _NEUTRAL, 0.0)


def _strangeness(readings: Readings, name: str) -> Floats:
    return readings.by_version[name].largest if name in readings.by_version else np.zeros(len(readings.rows))


def _units(settings: Settings, running: RunningVersions) -> list[ScoreUnit]:
    forests = [UNIT] * len(forest_versions(settings))
    return forests + [version.unit for version in running.versions.values() if version.unit]
