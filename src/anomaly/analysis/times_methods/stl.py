"""The `stl` method: a value is expected at trend plus season, give or take the Qn of its series' remainders.

A lone spike pulls the fit towards itself and echoes in its neighbours and in the other cycles, which can hide it.
So a spike that dwarfs every other remainder is judged by a fit that leaves it out.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.deviations import standardise
from anomaly.analysis.times_methods.fit import Fit, MethodOptions, Series
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.ragged import as_ragged
from anomaly.stats.scales import qn
from anomaly.stats.selection import median_of_three, middle_and_reach
from anomaly.stats.stl import decompose_in_place, plan_for
from anomaly.stats.stl_passes import may_huddle

Flags: TypeAlias = NDArray[np.bool_]

_SUSPECT_SCALES = 4.0
_SPIKE_SCALES = 7.0
_TIMES_THE_REST = 2.0
_MOST_DIFFERING = 0.2
_TIE_BREAK = 0.2


class _Refit(NamedTuple):
    """Of the series that had rows left out, end to end."""

    series: Flags
    expected: Floats
    scales: Floats
    spikes: Flags
    """For each of those rows."""


def fit(series: Series, options: MethodOptions) -> Fit:
    values, edges = as_ragged(series.values, series.edges)
    lengths, steps = edges[1:] - edges[:-1], _usual_steps(values, edges)
    plan = plan_for(series.periods, bool(options.robust), guarded=True)
    expected, season, remainder = decompose_in_place(values.copy(), edges, plan)[:3]
    expected += season
    scales = np.maximum(qn(remainder, edges), steps)
    suspects = _suspects(values, season, scales, edges, np.array(series.periods, np.int64)).nonzero()[0]
    plain, owners = expected.copy() if steps.any() else None, edges.searchsorted(suspects, "right") - 1
    del season, remainder

    def holding(owners: Integers) -> Flags:
        return np.bincount(owners, minlength=len(lengths)) > 0

    def fit_without(rows: Integers, owners: Integers) -> _Refit:
        chosen = holding(owners)
        kept, ends = values[chosen.repeat(lengths)], (lengths * chosen).cumsum()
        places, bounds = rows + (ends - edges[1:])[owners], np.concatenate(([0], ends[chosen]))
        kept[places] = np.nan
        trend, season, remainder, _ = decompose_in_place(kept, bounds, plan)
        trend += season
        own_scales = np.maximum(qn(remainder, bounds), steps[chosen])
        rest = np.fmax.reduceat(np.abs(remainder, out=remainder), bounds[:-1])
        bars = np.maximum(_TIMES_THE_REST * rest, _SPIKE_SCALES * own_scales)[chosen.cumsum()[owners] - 1]
        return _Refit(chosen, trend, own_scales, np.abs(values[rows] - trend[places]) > bars)

    def adopt(refit: _Refit, wanted: Flags) -> None:
        among = wanted[refit.series]
        expected[wanted.repeat(lengths)] = refit.expected[among.repeat(lengths[refit.series])]
        scales[wanted] = refit.scales[among]

    if len(suspects):
        trial = fit_without(suspects, owners)
        # Where every suspect is a spike, the trial is already the fit without them.
        unsettled = holding(owners[~trial.spikes])
        adopt(trial, trial.series & ~unsettled)
        if (again := trial.spikes & unsettled[owners]).any():
            refit = fit_without(suspects[again], owners[again])
            adopt(refit, refit.series)
    scale = scales.repeat(lengths)
    if plain is None:
        return Fit(expected, scale)
    # A series that mostly holds one value keeps the plain fit, on a scale that counts whole steps from the last fit.
    # Equal events then tie. Ranked by their echoes, the tail would take them all for outliers.
    stepped, gaps = np.repeat(steps > 0, lengths), np.abs(values - plain)
    whole_steps = standardise(values, expected, scale, edges).deviation.round()
    step_scale = np.where(whole_steps >= 1, gaps / np.maximum(whole_steps, 1), np.fmax(scale, gaps))
    return Fit(np.where(stepped, plain, expected), np.where(stepped, step_scale, scale))


@kernel
def _usual_steps(values: Floats, edges: Integers) -> Floats:
    """The least scale of a series that mostly holds one value, whose remainders are mere echoes. 0 for any other."""
    steps = np.zeros(len(edges) - 1)
    for series in range(len(steps)):
        if may_huddle(values[edges[series] : edges[series + 1]], 0.0):
            _, step, known, differing = middle_and_reach(values[edges[series] : edges[series + 1]], 0.5)
            steps[series] = step if differing > 2 and differing / known < _MOST_DIFFERING else 0.0
    return steps


@kernel
def _suspects(values: Floats, season: Floats, scales: Floats, edges: Integers, periods: Integers) -> Flags:
    """The values that jut far out from both neighbours, and further than those a cycle or two away."""
    suspects, places = np.zeros(len(values), np.bool_), np.empty(len(values), np.int64)
    raw, adjusted = np.empty(len(values)), np.empty(len(values))
    for series in range(len(edges) - 1):
        start, stop, count = np.uint64(edges[series]), np.uint64(edges[series + 1]), np.uint64(0)
        for row in range(start, stop):
            raw[count], adjusted[count], places[row] = values[row], values[row] - season[row], count
            count += np.uint64(not math.isnan(values[row]))
        last = int(np.int64(count)) - 1
        for row in range(start, stop if last > 1 else start):
            if _jut(adjusted, places[row], last) > _SUSPECT_SCALES * scales[series] and not math.isnan(values[row]):
                suspects[row], own = True, _rank(raw, adjusted, places[row], last)
                for period in periods:
                    for cycles in range(-2, 3):
                        other = np.int64(row) + cycles * period
                        if edges[series] <= other < edges[series + 1] and not math.isnan(values[other]):
                            suspects[row] &= _rank(raw, adjusted, places[other], last) <= own
    return suspects


@kernel
def _rank(raw: Floats, adjusted: Floats, index: int, last: int) -> float:
    """With two cycles a spike and its echo are equal, until the season is put back."""
    return _jut(adjusted, index, last) + _TIE_BREAK * _jut(raw, index, last)


@kernel
def _jut(values: Floats, index: int, last: int) -> float:
    """The distance from the median of the nearest three."""
    middle = min(max(index, 1), last - 1)
    a, b, c = values[np.uint64(middle - 1)], values[np.uint64(middle)], values[np.uint64(middle + 1)]
    return float(abs(values[np.uint64(index)] - median_of_three(a, b, c)))
