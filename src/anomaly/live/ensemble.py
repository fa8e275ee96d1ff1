"""A model's versions together: their scores, one probability, the flags and the reasons."""

import math
from itertools import repeat
from operator import add, le, neg
from typing import NamedTuple, Self

import numpy as np

from anomaly.live.columns import Column
from anomaly.live.forests import UNIT, Forests, forest_versions, held_out_strangeness
from anomaly.live.history import Span
from anomaly.live.settings import Settings
from anomaly.live.verdict import VersionVerdict
from anomaly.live.versions import Finding, RunningVersion, running_version
from anomaly.stats.arrays import NamedArrays
from anomaly.stats.joint_tail import JointTail, ScoreUnit

# The strangeness of a running version that scores 0.
_NEUTRAL = 2.0
_TAIL_BYTES_PER_VERSION = 60_000


class Judgement(NamedTuple):
    strangeness: list[float]
    probability: float
    lowest_score: float
    flagged: bool
    versions: dict[str, VersionVerdict]
    findings: list[tuple[str, Finding]]
    """What the flagging versions hold against the point, with the name of each."""


class Ensemble:
    """Lists over versions hold the forests first, then the running versions."""

    def __init__(self, settings: Settings, running: dict[str, RunningVersion], tail: JointTail) -> None:
        self._n_forests = len(forest_versions(settings))
        self._names = [*forest_versions(settings), *running]
        self._running = running
        self._tail = tail
        self._margins: tuple[Settings, dict[str, float]] | None = None

    @classmethod
    def start(cls, settings: Settings, columns: list[Column], warm_up: Span) -> Self:
        order = np.argsort(warm_up.times, kind="stable")
        warm_up = Span(warm_up.times[order], warm_up.rows[order])
        running = _running_versions(settings, columns, {})
        held_out = [held_out_strangeness(settings, columns, warm_up)]
        held_out += [version.start(warm_up)[:, None] for version in running.values()]
        tail = JointTail.start(_units(settings, running), np.maximum(np.hstack(held_out), 0.0))
        return cls(settings, running, tail)

    @classmethod
    def restore(cls, settings: Settings, columns: list[Column], arrays: dict[str, NamedArrays]) -> Self:
        running = _running_versions(settings, columns, arrays)
        return cls(settings, running, JointTail.restore(_units(settings, running), arrays["tail"]))

    @property
    def nbytes(self) -> int:
        return _TAIL_BYTES_PER_VERSION * len(self._names) + sum(version.nbytes for version in self._running.values())

    def arrays(self) -> dict[str, NamedArrays]:
        running = {f"version {name}": version.arrays() for name, version in self._running.items()}
        return {"tail": self._tail.arrays(), **running}

    def set_columns(self, columns: list[Column]) -> None:
        for version in self._running.values():
            version.set_columns(columns)

    def judge(self, settings: Settings, forests: Forests, points: Span) -> list[Judgement]:
        """Changes nothing."""
        of_running = [version.strangeness(points).tolist() for version in self._running.values()]
        margins, judgements = self.margins(settings), []
        for at, of_forests in enumerate(forests.strangeness(points.rows)):
            # A forest finds nothing strange below 0, and there its scores jump from one training to the next.
            strangeness = [value if value > 0 else 0.0 for value in of_forests]
            scores = list(map(neg, of_forests))
            for values in of_running:
                strangeness.append(values[at])
                scores.append(_running_score(values[at]))
            standardised = self._tail.standardise(strangeness)
            probability = self._tail.probability(standardised)
            flags = list(map(le, map(add, scores, margins.values()), repeat(0.0)))
            versions = dict(zip(margins, map(VersionVerdict, flags, scores, margins.values()), strict=True))
            flagged, findings = False, []
            if True in flags or probability < settings.alpha:
                flagged = _follow_probability(settings, versions, standardised, probability < settings.alpha)
                point = Span(points.times[at : at + 1], points.rows[at : at + 1])
                findings = self._findings(forests, point, versions, standardised) if flagged else []
            judgements.append(Judgement(strangeness, probability, min(scores), flagged, versions, findings))
        return judgements

    def learn(self, point: Span, judgement: Judgement) -> None:
        self._tail.learn(judgement.strangeness, judgement.probability)
        self._margins = None
        for version in self._running.values():
            version.learn(point)

    def margins(self, settings: Settings) -> dict[str, float]:
        """Each version's margin for the next point: its pinned one, or the one that follows from alpha."""
        if self._margins is None or self._margins[0] is not settings:
            limits = self._tail.limits(settings.alpha)
            self._margins = (
                settings,
                {
                    name: version.decision_margin
                    if (version := settings.versions[name]).pinned
                    else -self._score(at, limits[at])
                    for at, name in enumerate(self._names)
                },
            )
        return self._margins[1]

    def score_ranges(
        self, settings: Settings, columns: list[Column], forests: Forests, ring: Span
    ) -> dict[str, tuple[float, float]]:
        """Each version's lowest and highest score over `ring`. Reads none of the running state."""
        strangeness = [*forests.strangeness_of_rows(ring.rows).T]
        strangeness += [version.learn(ring) for version in _running_versions(settings, columns, {}).values()]
        return {
            name: (self._score(at, float(values.max())), self._score(at, float(values.min())))
            for at, (name, values) in enumerate(zip(self._names, strangeness, strict=True))
        }

    def _score(self, at: int, strangeness: float) -> float:
        return 0.0 - strangeness if at < self._n_forests else _running_score(max(strangeness, 0.0))

    def _findings(
        self, forests: Forests, point: Span, versions: dict[str, VersionVerdict], standardised: list[float]
    ) -> list[tuple[str, Finding]]:
        """Running versions speak first, as their ranges are the sharper; then the most surprised forest."""
        flagging = [at for at, version in enumerate(versions.values()) if version.anomaly]
        flagging.sort(key=lambda at: -standardised[at])
        findings = []
        for name in (self._names[at] for at in flagging if at >= self._n_forests):
            limit = max(_NEUTRAL / max(0.5 - versions[name].margin, 1e-30) - _NEUTRAL, 0.0)
            findings += [(name, finding) for finding in self._running[name].explain(point, limit)]
        if not findings and flagging[0] < self._n_forests:
            name = self._names[flagging[0]]
            findings += [(name, finding) for finding in forests.explain(name, point)]
        return findings


def _follow_probability(
    settings: Settings, versions: dict[str, VersionVerdict], standardised: list[float], tripped: bool
) -> bool:
    """A calibrated margin is the rounded image of alpha, and gives way where they differ. True if any version flags."""
    for (name, version), surprise in zip(versions.items(), standardised, strict=True):
        if settings.versions[name].pinned:
            continue
        if version.anomaly and not tripped:
            version.anomaly, version.margin = False, math.nextafter(-version.score, math.inf)
        elif tripped and not version.anomaly and surprise == max(standardised):
            version.anomaly, version.margin = True, -version.score
    return any(version.anomaly for version in versions.values())


def _running_score(strangeness: float) -> float:
    """Strangeness in the forests' range of -0.5 to 0.5, where lower is worse."""
    return _NEUTRAL / (strangeness + _NEUTRAL) - 0.5


def _running_versions(
    settings: Settings, columns: list[Column], arrays: dict[str, NamedArrays]
) -> dict[str, RunningVersion]:
    running = {
        name: running_version(settings, version, arrays[f"version {name}"] if arrays else None)
        for name, version in settings.enabled_versions.items()
        if version.kind != "forest"
    }
    for version in running.values():
        version.set_columns(columns)
    return running


def _units(settings: Settings, running: dict[str, RunningVersion]) -> list[ScoreUnit]:
    forests = [UNIT] * len(forest_versions(settings))
    return forests + [version.unit for version in running.values()]
