"""The `auto` method: take out the seasons, then expect each point from its neighbours."""

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.times_methods.fit import Fit, MethodOptions, Series
from anomaly.detectors.local_level import median_level, steady_scale
from anomaly.detectors.neighbours import expect_from_neighbours
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.stl import decompose

_LONGEST_BURST = 5
_OUTLYING_STEPS = 3.0


def fit(series: Series, options: MethodOptions) -> Fit:
    """Spikes and short bursts are judged, but kept out of what is expected of any other point."""
    edges = np.require(series.edges, np.int64, "CW")
    season = _season(series)
    adjusted = series.values - season
    outlying, step_size = _screen(adjusted, edges)
    level, width = expect_from_neighbours(adjusted, np.where(outlying, np.nan, adjusted), step_size, edges)
    return Fit(level + season, width * steady_scale((adjusted - level) / width, edges))


def _screen(values: Floats, edges: Integers) -> tuple[NDArray[np.bool_], Floats]:
    """Which values are far from the running median, and the size of an ordinary step."""
    level, step_size = median_level(values, edges, _LONGEST_BURST)
    return np.abs(values - level) > _OUTLYING_STEPS * step_size, step_size


def _season(series: Series) -> Floats:
    values, edges, periods = series
    lengths = np.diff(edges)
    longest = np.zeros_like(lengths)
    for period in periods:
        longest[lengths >= 2 * period] = period
    if not longest.any():
        return np.zeros(len(values))
    recurring = np.where(_one_offs(values, edges, longest), np.nan, values)
    return np.nan_to_num(decompose(recurring, periods, edges=edges, robust=True)[1])


def _one_offs(values: Floats, edges: Integers, periods: Integers) -> NDArray[np.bool_]:
    """The spikes that the cycles before and after do not share. A season learned from few cycles would echo them.

    When two points a cycle apart clash, the one with more clashes is at fault, or else the less smooth one.
    """
    lengths = np.diff(edges)
    rows, lag = np.arange(len(values)), np.repeat(periods, lengths)
    earlier = rows - lag
    paired = (lag > 0) & (earlier >= np.repeat(edges[:-1], lengths))
    clashing, _ = _screen(np.where(paired, values - values[np.maximum(earlier, 0)], np.nan), edges)
    pairs = np.stack([rows[clashing], earlier[clashing]])
    clashes = np.bincount(pairs.ravel(), minlength=len(values))[pairs]
    roughness = np.abs(values - median_level(values, edges, _LONGEST_BURST)[0])[pairs]
    blame_later = np.where(clashes[0] == clashes[1], roughness[0] >= roughness[1], clashes[0] > clashes[1])
    one_off = np.zeros(len(values), bool)
    one_off[np.where(blame_later, *pairs)] = True
    return one_off
