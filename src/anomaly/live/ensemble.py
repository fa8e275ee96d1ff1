"""A model's versions together: their scores, one probability, the flags and the reasons."""

import math
import struct
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import NamedTuple, Self

import msgspec
import numpy as np

from anomaly.jit import kernel
from anomaly.live.alerts import Cause
from anomaly.live.columns import Column
from anomaly.live.forests import UNIT, Forests, forest_versions, held_out_strangeness
from anomaly.live.history import Span
from anomaly.live.running import Readings, RunningVersions
from anomaly.live.settings import Settings
from anomaly.live.verdict import Verdict, VersionVerdict
from anomaly.live.versions import Finding
from anomaly.program import Program, Step
from anomaly.stats.arrays import Floats, Integers, NamedArrays
from anomaly.stats.joint_tail import JointTail, ScoreUnit, Weighed
from anomaly.stats.pareto_mixture import TINY

# The strangeness of a running version that scores 0.
_NEUTRAL = 2.0
_CALIBRATED_WARM_UP = 1000
_OF_FAMILIAR_ROW = 1e-3
# Of a point's outcome. `_ROOM` is the least by which a version's score stays clear of its margin.
_PROBABILITY, _BY_TAIL, _LOWEST_SCORE, _ROOM, _SUMMARY = range(5)


class Flag(NamedTuple):
    findings: list[tuple[str, Finding]]
    """Of the versions that flag."""
    cause: Cause


class _Sheet(NamedTuple):
    """The arrays in which some points are judged."""

    span: Span
    readings: Readings
    strangeness: Floats
    """By version and point."""
    weighed: Weighed
    outcome: Floats
    """For each point: the `_SUMMARY`, each version's score, and each version's margin."""


class _Single(msgspec.Struct, gc=False):
    """What a single point needs, made when the first comes."""

    sheet: _Sheet
    program: Program
    """Without the forests."""
    write: Callable[..., None]
    """Takes the point's time and values. It is far quicker than assigning them to the sheet."""
    outcome: Floats
    weighed: Weighed
    clock: Floats | None
    """For the local time, unless that is the time itself."""


class _Scoring(NamedTuple):
    counts: Integers
    """The number of forests, and of all the versions that share the tail."""
    fixed: Floats
    """Each version's margin; NaN where it follows the tail."""


class Ensemble:
    """Lists over versions hold the forests, then the running versions that share their tail, then the others."""

    def __init__(self, settings: Settings, running: RunningVersions, tail: JointTail, width: int) -> None:
        self._running, self._tail, self._width = running, tail, width
        self._names = [*forest_versions(settings), *running.names]
        self._n_forests, self._n_sharing = len(forest_versions(settings)), len(_units(settings, running))
        self._scoring = _Scoring(np.array([self._n_forests, self._n_sharing], np.int64), np.empty(len(self._names)))
        self._forests: Forests | None = None
        self._single: _Single | None = None
        self._judging: Program | None = None
        self.set_thresholds(settings)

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
        tail = JointTail.start(_units(settings, running), scores, settings.calibration_points)
        return cls(settings, running, tail, len(columns))

    @classmethod
    def restore(cls, settings: Settings, columns: list[Column], arrays: dict[str, NamedArrays]) -> Self:
        running = RunningVersions(settings, columns, arrays)
        tail = JointTail.restore(_units(settings, running), arrays["tail"], settings.calibration_points)
        return cls(settings, running, tail, len(columns))

    @property
    def nbytes(self) -> int:
        return self._tail.nbytes + self._running.nbytes

    def arrays(self) -> dict[str, NamedArrays]:
        return {"tail": self._tail.arrays(), **self._running.arrays()}

    def set_columns(self, columns: list[Column]) -> None:
        self._running.set_columns(columns)
        self._width, self._single, self._judging = len(columns), None, None

    def set_forests(self, forests: Forests) -> None:
        self._forests = forests
        if self._n_forests:
            self._judging = None

    def set_thresholds(self, settings: Settings) -> None:
        """Take up the alpha and the pinned margins of settings that learn alike."""
        self._settings, of_alpha = settings, -_as_score(-math.log(settings.alpha), False)
        for at, version in enumerate(map(settings.versions.__getitem__, self._names)):
            unpinned = math.nan if at < self._n_sharing else of_alpha
            self._scoring.fixed[at] = version.decision_margin if version.pinned else unpinned
        self._tail.set_alpha(settings.alpha)

    def pose(self, time: float, row: list[float]) -> Program:
        """The program that scores this point. Run it, and then `conclude`."""
        single = self._load(time, row)
        if self._judging is None:
            forests = self._forest_steps(single.sheet)
            self._judging = Program(forests, single.program) if forests else single.program
        return self._judging

    def conclude(self, verdict: Verdict, learn: bool) -> Flag | None:
        """Fill in the probability, the score and the versions of the posed point's verdict."""
        single = self._single
        assert single is not None
        flag = self._fill_in(verdict, outcome := single.outcome.tolist(), single.sheet, 0)
        if learn:
            self._tail.learn(single.weighed, outcome[_BY_TAIL])
        return flag

    def judge_many(self, verdicts: list[Verdict], rows: list[list[float]]) -> list[Flag | None]:
        """As `conclude`, for points that are not learned."""
        if len(verdicts) == 1:
            self.pose(verdicts[0].timestamp, rows[0]).run(False)
            return [self.conclude(verdicts[0], False)]
        span = Span(np.array([verdict.timestamp for verdict in verdicts], float), np.array(rows, float))
        sheet, steps = self._new_sheet(span)
        for step in self._forest_steps(sheet) + steps:
            step.run(False)
        return list(map(self._fill_in, verdicts, sheet.outcome.tolist(), repeat(sheet), range(len(verdicts))))

    def relearn(self, time: float, row: list[float], forest_scores: list[float], flagged: bool) -> Cause | None:
        """Learn a point as its judging once did, without its forests. Gives the cause of one that was `flagged`."""
        single = self._load(time, row)
        strangeness = single.sheet.strangeness
        for at, score in enumerate(forest_scores):
            strangeness[at, 0] = -score
        single.program.run(True)
        self._tail.learn(single.weighed, by_tail := single.outcome.item(_BY_TAIL))
        return self._cause(by_tail, strangeness[:, 0].tolist()) if flagged else None

    def pass_over(self, time: float, row: list[float]) -> None:
        self._running.pass_over(time, row)

    def margins(self) -> dict[str, float]:
        """Each version's margin for the next point: its pinned one, or the one that follows from alpha."""
        margins = np.empty(len(self._names))
        _fill_margins(*self._scoring, self._tail.limits, margins)
        return dict(zip(self._names, margins.tolist(), strict=True))

    def score_ranges(
        self, settings: Settings, columns: list[Column], forests: Forests, ring: Span
    ) -> dict[str, tuple[float, float]]:
        """Each version's lowest and highest score over `ring`. Reads none of the running state."""
        readings = RunningVersions(settings, columns, {}).read(ring, True)
        strangeness = [*forests.strangeness_of_rows(ring.rows).T]
        strangeness += [_strangeness(readings, name) for name in self._running.names]
        ranges = {}
        for at, (name, values) in enumerate(zip(self._names, strangeness, strict=True)):
            lowest, highest = (_as_score(end, at < self._n_forests) for end in (values.max(), values.min()))
            ranges[name] = lowest + 0.0, highest + 0.0  # never -0.0
        return ranges

    def _new_sheet(self, span: Span) -> tuple[_Sheet, list[Step]]:
        """With the steps that fill it in, once the forests have given their strangeness."""
        shape, tail = (len(span.times), len(self._names)), self._tail
        strangeness, weighed = np.zeros(shape[::-1]), Weighed.blank(shape[0], self._n_sharing)
        margins, outcome = np.empty(shape[1]), np.empty((shape[0], _SUMMARY + 2 * shape[1]))
        readings, steps = self._running.steps(span, strangeness[self._n_forests :])
        return _Sheet(span, readings, strangeness, weighed, outcome), [
            *steps,
            Step(_fill_margins, *self._scoring, tail.limits, margins),
            tail.step(strangeness[: self._n_sharing], weighed),
            Step(_score, self._scoring.counts, strangeness, margins, weighed.probability, outcome),
        ]

    def _load(self, time: float, row: list[float]) -> _Single:
        if (single := self._single) is None:
            given = np.frombuffer(written := bytearray(8 + 8 * self._width))
            sheet, steps = self._new_sheet(Span(given[:1], given[None, 1:]))
            write, clock = partial(struct.pack_into, f"{len(given)}d", written, 0), sheet.readings.points.clock
            local = None if clock is sheet.span.times else clock
            single = self._single = _Single(sheet, Program(steps), write, sheet.outcome[0], sheet.weighed, local)
        single.write(time, *row)
        if single.clock is not None:
            single.clock[0] = self._running.local_time(time)
        return single

    def _forest_steps(self, sheet: _Sheet) -> list[Step]:
        assert self._forests is not None
        return self._forests.steps(sheet.span.rows, sheet.strangeness[: self._n_forests])

    def _fill_in(self, verdict: Verdict, outcome: list[float], sheet: _Sheet, at: int) -> Flag | None:
        verdict.probability, by_tail, verdict.score, room = outcome[:_SUMMARY]
        each = map(VersionVerdict, repeat(False), outcome[_SUMMARY:], outcome[-len(self._names) :])
        verdict.versions = versions = dict(zip(self._names, each))  # noqa: B905 (a keyword doubles the cost of zip)
        if by_tail < _OF_FAMILIAR_ROW and self._n_forests:
            by_tail, verdict.probability = self._with_familiar_excused(sheet, at, by_tail, outcome[_PROBABILITY])
        if room > 0 and outcome[_PROBABILITY] >= self._settings.alpha:
            return None
        for version in versions.values():
            version.anomaly = version.score + version.margin <= 0
        strangeness, standardised = sheet.strangeness[:, at].tolist(), sheet.weighed.standardised[at].tolist()
        surprisals = strangeness[self._n_sharing :]
        due = _due(self._settings.alpha, by_tail, standardised, surprisals)
        if not _follow_probability(self._settings, versions, due):
            return None
        findings = self._findings(sheet.readings, at, versions, standardised + surprisals)
        return Flag(findings, self._cause(by_tail, strangeness))

    def _with_familiar_excused(self, sheet: _Sheet, at: int, by_tail: float, overall: float) -> tuple[float, float]:
        """Both probabilities, with no forest taking them far down for a row that keeps coming.

        A forest with a short window finds a switch's other state strange whenever that window held little of it.
        """
        standardised = sheet.weighed.standardised[at].tolist()
        others = max(standardised[self._n_forests :], default=-math.inf)
        assert self._forests is not None
        if others == max(standardised) or not self._forests.is_familiar(sheet.span.rows[at]):
            return by_tail, overall
        by_tail = min(self._tail.probability(others), _OF_FAMILIAR_ROW)
        surprisal = sheet.strangeness[self._n_sharing :, at].max(initial=0.0)
        return by_tail, min(by_tail, max(math.exp(-surprisal), TINY))

    def _cause(self, by_tail: float, strangeness: list[float]) -> Cause:
        alpha = self._settings.alpha
        for name, surprisal in zip(self._running.names, strangeness[self._n_forests :], strict=True):
            if self._running.versions[name].knows_precedent and math.exp(-surprisal) < alpha:
                return Cause.FAR_AND_NEW if by_tail < alpha else Cause.NEW
        return Cause.FAR

    def _findings(
        self, readings: Readings, row: int, versions: dict[str, VersionVerdict], surprise: list[float]
    ) -> list[tuple[str, Finding]]:
        """Running versions speak first, in order, as their ranges are the sharper; then the most surprised forest."""
        flagging = [at for at, version in enumerate(versions.values()) if version.anomaly]
        findings: list[tuple[str, Finding]] = []
        for name in (self._names[at] for at in flagging if at >= self._n_forests):
            if findings and self._running.versions[name].defers:
                continue
            limit = running_limit(versions[name].margin)
            findings += [(name, finding) for finding in self._running.findings(name, readings, row, limit)]
        if self._forests and not findings and flagging[0] < self._n_forests:
            name = self._names[max((at for at in flagging if at < self._n_forests), key=surprise.__getitem__)]
            findings += [(name, finding) for finding in self._forests.explain(name, readings.rows[row : row + 1])]
        return [(name, self._running.with_notes(finding, readings, row)) for name, finding in findings]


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


@kernel
def _fill_margins(counts: Integers, fixed: Floats, limits: Floats, margins: Floats) -> None:
    for at in range(len(fixed)):
        margins[at] = -_as_score(limits[at], at < counts[0]) if math.isnan(fixed[at]) else fixed[at]


@kernel
def _score(counts: Integers, strangeness: Floats, margins: Floats, by_tail: Floats, outcome: Floats) -> None:
    for point in range(len(outcome)):
        lowest, room, surprisal = math.inf, math.inf, 0.0
        for at in range(len(margins)):
            score = _as_score(strangeness[at, point], at < counts[0])
            outcome[point, _SUMMARY + at], outcome[point, _SUMMARY + len(margins) + at] = score, margins[at]
            lowest, room = min(lowest, score), min(room, score + margins[at])
            if at >= counts[1]:
                surprisal = max(surprisal, strangeness[at, point])
        outcome[point, _PROBABILITY] = min(by_tail[point], max(math.exp(-surprisal), TINY))
        outcome[point, _BY_TAIL], outcome[point, _LOWEST_SCORE], outcome[point, _ROOM] = by_tail[point], lowest, room


@kernel
def _as_score(strangeness: float, of_forest: bool) -> float:
    """In the forests' range of -0.5 to 0.5, where lower is worse."""
    return -strangeness if of_forest else _NEUTRAL / (max(strangeness, 0.0) + _NEUTRAL) - 0.5


def running_limit(margin: float) -> float:
    """The strangeness at which a running version with this margin flags."""
    return max(_NEUTRAL / max(0.5 - margin, 1e-30) - _NEUTRAL, 0.0)


def _strangeness(readings: Readings, name: str) -> Floats:
    return readings.by_version[name].largest if name in readings.by_version else np.zeros(len(readings.rows))


def _units(settings: Settings, running: RunningVersions) -> list[ScoreUnit]:
    forests = [UNIT] * len(forest_versions(settings))
    return forests + [version.unit for version in running.versions.values() if version.unit]
