"""Keeps gross values out of what a forecaster learns, deciding on each from the values before it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers

# In typical misses, which are about 0.7 deviations of white noise.
_GROSS, _ABSURD = 8.0, 40.0
_LONGEST_SPIKE = 2
_MEMORY, _MOST_CYCLES = 100, 12
_ROUNDING = 1e-12


class Cleaned(NamedTuple):
    values: Floats
    """With holes for spikes, and less the gross shifts of level so far."""
    offset: Floats
    """The shifts known before each place: add it to a forecast of `values`."""
    miss: Floats
    """The typical miss before each place."""
    gross: NDArray[np.bool_]
    """The spikes, and the values of a shift before it is taken for one. In the warm-up, a guess fills their holes."""


def clean_past(values: Floats, edges: Integers, periods: tuple[int, ...], warm_up: int) -> Cleaned:
    """A value's miss is how far its move is from none, or from that of the last two cycles that had one, if nearer.

    The first `warm_up` values of a series get no forecast, so they may vouch for each other.

    >>> y = np.array([1.0, 2, 1, 2, 1, 900, 2, 1, 500, 501, 500, 501])
    >>> clean_past(y, np.array([0, 12]), (), warm_up=5).values[4:].tolist()
    [1.0, nan, 2.0, 1.0, nan, nan, 1.0, 2.0]
    """
    lags = np.array([sign * period for period in periods for sign in (1, -1)], np.int64)
    cleaned = Cleaned(
        np.full(len(values), np.nan), np.zeros(len(values)), np.zeros(len(values)), np.zeros(len(values), np.bool_)
    )
    _clean(values, edges, lags, warm_up, *cleaned)
    return cleaned


def put_back_edges(values: Floats, offset: Floats, cleaned: Floats, period: int) -> tuple[int, Floats] | None:
    """Where a shift in the first cycle of one series comes again a `period` later, and so was a season's edge.

    With it, the `cleaned` values with all their shifts until then put back.
    """
    starts = np.flatnonzero(np.diff(offset)) - _LONGEST_SPIKE
    early = starts[(starts > 0) & (starts < min(period, len(values) - period))]
    first, second = (values[early + lag] - values[early + lag - 1] for lag in (0, period))
    if not len(again := early[np.abs(second - first) < np.abs(first) / 2]):
        return None
    proven = int(again[0]) + period
    restored = cleaned + offset[np.minimum(np.arange(1, len(values) + 1), proven)]
    for start in starts[(starts > 0) & (starts + _LONGEST_SPIKE < proven)].tolist():
        restored[start : start + _LONGEST_SPIKE] = values[start : start + _LONGEST_SPIKE]
    return proven, restored


@inlined
def _nearest_move(
    y: Floats, before: int, place: int, move: float, lags: Integers, known: int, nearest: float = 0.0
) -> float:
    for lag in lags:
        found, back = 0, lag
        while found < 2 and before - back >= 0 and place - back <= known and back <= _MOST_CYCLES * abs(lag):
            seasonal = y[place - back] - y[before - back]
            found, back = found + (not math.isnan(seasonal)), back + lag
            if abs(move - seasonal) < abs(move - nearest):
                nearest = seasonal
    return nearest


@inlined
def _median_of_first(numbers: Floats, count: int) -> float:
    """The lower median, by counting: NumPy's takes seconds to compile."""
    median = math.inf
    for number in numbers[:count]:
        reached = 0
        for other in numbers[:count]:
            reached += other <= number
        if 2 * reached >= count:
            median = min(median, number)
    return median if count else 0.0


@kernel
def _clean(
    values: Floats,
    edges: Integers,
    lags: Integers,
    warm_up: int,
    clean: Floats,
    offsets: Floats,
    misses: Floats,
    gross: NDArray[np.bool_],
) -> None:
    places, sample = np.empty(len(values), np.int64), np.empty(_MEMORY)
    for series in range(len(edges) - 1):
        start, count = edges[series], 0
        y = values[start : edges[series + 1]]
        for place in range(len(y)):
            places[count] = place
            count += not math.isnan(y[place])
        if count < warm_up:
            continue
        warm, learned = places[warm_up - 1], 0
        for at in range(1, min(warm_up, _MEMORY)):
            move = y[places[at]] - y[places[at - 1]]
            sample[learned] = abs(move - _nearest_move(y, places[at - 1], places[at], move, lags, warm))
            learned += sample[learned] > _ROUNDING * abs(y[places[at]])
        # The two moves of a lone spike in flat data say nothing of what is typical.
        learned = learned if learned > 2 else 0
        typical = 1.4 * _median_of_first(sample, learned)
        for at in range(min(warm_up, 5)):
            sample[at] = y[places[at]]
        level, before, offset, run = _median_of_first(sample, min(warm_up, 5)), places[0], 0.0, 0
        # A first value far from that median may be a season's peak or trough. The first past any spike can tell.
        witness = places[_LONGEST_SPIKE]
        move = y[witness] - y[before]
        if abs(move - _nearest_move(y, before, witness, move, lags, warm)) <= _GROSS * typical:
            level = y[before]
        for place in places[:count]:
            offsets[start + place], misses[start + place] = offset, typical
            move = y[place] - level
            usual = _nearest_move(y, before, place, move, lags, max(place, warm))
            miss, rounding = abs(move - usual), _ROUNDING * abs(y[place])
            run = run + 1 if miss > _GROSS * typical + rounding else 0
            if 0 < run <= _LONGEST_SPIKE:
                gross[start + place] = True
                if place <= warm:  # a hole here would put off the first forecast
                    clean[start + place] = level + (usual if abs(usual) < _ABSURD * typical else 0.0) - offset
            else:
                if run:  # the season's part of the move, by a past that has no spikes or shifts to mistake for it
                    usual = _nearest_move(clean[start:], before, place, move, lags, place - 1, math.inf)
                    offset += move - usual if math.isfinite(usual) else move
                clean[start + place], level, before, run = y[place] - offset, y[place], place, 0
            if miss > rounding and place > warm:
                learned = min(learned + 1, _MEMORY)
                typical += ((min(miss, _GROSS * typical) if typical else miss) - typical) / learned
