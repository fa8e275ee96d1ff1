"""The choice among the models of exponential smoothing, each searched from several starts."""

import math
from functools import cache

import numpy as np

from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.smoothing.bounds import LEAST, MOST_PHI
from anomaly.stats.smoothing.recursion import (
    ADDITIVE,
    DAMPED,
    ERROR,
    LEVEL,
    MEAN,
    MULTIPLICATIVE,
    NONE,
    PERIOD,
    SEASON,
    SEASONALS,
    forecast,
)
from anomaly.stats.smoothing.search import search_each

_KINDS = {"N": NONE, "A": ADDITIVE, "M": MULTIPLICATIVE, "Ad": DAMPED}
MODELS = tuple(
    f"{error},{trend},{season}"
    for season in "NAM"
    for trend in ("N", "A", "Ad")
    for error in "AM"
    if (error, season) != ("A", "M")
)

# Alpha, beta, gamma and phi. The likelihood often peaks both where a state never moves and where it moves freely.
_STARTS = (
    (0.3, 0.01, 0.1, 0.95),
    (LEAST, LEAST, LEAST, MOST_PHI),
    (0.8, LEAST, LEAST, 0.85),
    (0.05, 0.05, LEAST, 0.9),
)
_SAME_SCORE = 1e-3
_CLOSE = 5.0


class Contest:
    """Candidates for one series. Each `refit` goes on from where the last one left them."""

    def __init__(self, history: Floats, period: int, names: tuple[str, ...] = MODELS) -> None:
        self._names, self._models, self._starts, self._sizes, self._needs = _entrants(period, names)
        self.scale = _largest(history)
        self._parameters = np.hstack([self._starts, _states(history / self._unit, period)[self._models[:, SEASON]]])
        self._scores, self._squares = np.full(len(self._starts), math.inf), np.zeros(len(self._starts))
        self._running = np.arange(len(self._starts))
        self._retired = self._running[:0]
        self._winner = 0
        self._seen = 0

    def refit(self, history: Floats) -> None:
        """`history` starts where the first one did. Where no model can be fitted, `aicc` is infinite."""
        old_unit, self.scale = self._unit, _largest(history)
        if self._unit != old_unit:
            self._parameters[:, LEVEL:SEASONALS] *= old_unit / self._unit
            self._parameters[self._models[:, SEASON] == ADDITIVE, SEASONALS:] *= old_unit / self._unit
        self._seen = len(history) - int(np.count_nonzero(np.isnan(history)))
        self._revive()
        if np.fmin.reduce(history) <= 0:
            self._running = self._running[self._models[self._running, ERROR] == ADDITIVE]
        order = self._running[self._needs[self._running] <= self._seen]
        if not len(order):
            return
        terms = self._sizes + 1
        penalties = 2 * terms * (1 + (terms + 1) / np.maximum(self._seen - terms - 1, 1))
        scores = self._scores
        search_each(
            history / self._unit, self._seen, self._models, self._parameters, penalties, order, scores, self._squares
        )
        # The leaders go first next time, so that the others can give up early. Starts that have met go on as one.
        ranked = self._running[np.argsort(scores[self._running], kind="stable")]
        twins = (self._names[ranked[1:]] == self._names[ranked[:-1]]) & (
            scores[ranked[1:]] < scores[ranked[:-1]] + _SAME_SCORE
        )
        self._winner, self._running = int(ranked[0]), np.concatenate([ranked[:1], ranked[1:][~twins]])
        self._retired = np.concatenate([self._retired, ranked[1:][twins]])

    def _revive(self) -> None:
        """New values can raise a new peak, so the retired starts of the leading models set out again."""
        leading = np.zeros(len(MODELS), dtype=bool)
        leading[self._names[self._running[self._scores[self._running] < self._scores[self._winner] + _CLOSE]]] = True
        chosen = leading[self._names[self._retired]]
        revived, self._retired = self._retired[chosen], self._retired[~chosen]
        self._parameters[revived, :LEVEL], self._scores[revived] = self._starts[revived], math.inf
        self._running = np.concatenate([self._running, revived])

    def forecasts(self, values: Floats) -> tuple[Floats, Floats]:
        """The winner's mean and deviation at each place of `values`, which start where the history did."""
        model = self._models[self._winner]
        trace, sd = np.empty((len(values) + model[PERIOD], 4)), np.empty(len(values))
        with np.errstate(over="ignore", invalid="ignore"):
            forecast(values / self._unit, model, self._parameters[self._winner], trace, self._sigma, sd)
            return trace[: len(values), MEAN] * self.scale, sd * self.scale

    @property
    def name(self) -> str:
        return MODELS[int(self._names[self._winner])]

    @property
    def relative(self) -> bool:
        return bool(self._models[self._winner, ERROR] == MULTIPLICATIVE)

    @property
    def parameters(self) -> Floats:
        """The winner's, with states in units of `scale`."""
        return np.array(self._parameters[self._winner])

    @property
    def sigma(self) -> float:
        return self._sigma * (1.0 if self.relative else self.scale)

    @property
    def aicc(self) -> float:
        return float(self._scores[self._winner]) + 2 * self._seen * math.log(self._unit)

    @property
    def _sigma(self) -> float:
        return math.sqrt(self._squares[self._winner] / max(self._seen - self._sizes[self._winner], 1))

    @property
    def _unit(self) -> float:
        return self.scale or 1.0


def _largest(history: Floats) -> float:
    return float(np.fmax.reduce(np.abs(history)))


@cache
def _entrants(period: int, names: tuple[str, ...]) -> tuple[Integers, Integers, Floats, Integers, Integers]:
    """For each start of each model: its place in `MODELS`, its row, the start, its size, the values it needs."""
    entrants = []
    for start, (alpha, beta, gamma, phi) in enumerate(_STARTS):
        for name in names:
            error, trend, season = (_KINDS[part] for part in name.split(","))
            if (season and period == 1) or (start == 3 and not trend):
                continue
            size = 2 + 2 * bool(trend) + (trend == DAMPED) + period * bool(season)
            needs = 1 if name == MODELS[0] else max(size + 3, 2 * period * bool(season))
            smoothing = alpha, beta if trend else LEAST, gamma if season else LEAST, phi
            entrants.append(
                (MODELS.index(name), (error, trend, season, period if season else 1), smoothing, size, needs)
            )
    places, models, starts, sizes, needed = (np.array(column) for column in zip(*entrants, strict=True))
    return places, models, starts, sizes, needed


def _states(history: Floats, period: int) -> Floats:
    """Rough initial states, a row for each kind of season: a flat level, and how each slot differs from its cycle."""
    cycles = np.append(history, np.full(-len(history) % period, np.nan)).reshape(-1, period)
    means = _mean(cycles, 1, 0.0)[:, None]
    states = np.zeros((3, SEASONALS - LEVEL + period))
    states[:, 0] = history[~np.isnan(history)][: max(period, 4)].mean()
    states[ADDITIVE, SEASONALS - LEVEL :] = _mean(cycles - means, 0, 0.0)
    states[MULTIPLICATIVE, SEASONALS - LEVEL :] = _mean(cycles / np.maximum(means, 1e-300), 0, 1.0).clip(min=0.01)
    return states


def _mean(table: Floats, axis: int, empty: float) -> Floats:
    seen = ~np.isnan(table)
    counts = seen.sum(axis)
    return np.where(counts, table.sum(axis, where=seen) / np.maximum(counts, 1), empty)
