"""Seasons that neither absorb a spike nor echo it in other cycles, even where the cycles are few."""

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.levels.local_level import screen
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.folding import WORTH_FITTING, season_evidence
from anomaly.stats.stl import decompose

_AMPLE_CYCLES = 6
_ROBUST_PASSES = 2  # more let neighbouring phases side with different cycles, which roughens the season


def recurring_season(values: Floats, edges: Integers, periods: tuple[int, ...], level: Floats) -> Floats:
    """The sum of the seasons that each series spans twice and shows, or 0. `level` is its running median."""
    lengths = np.diff(edges)
    longest = np.zeros_like(lengths)
    for period, lacking in zip(periods, _lacking(values, edges, periods), strict=True):
        longest[(lengths >= 2 * period) & ~lacking] = period
    season = np.zeros(len(values))
    if not longest.any():
        return season
    recurring = _without_one_offs(values, edges, longest, level)
    # With two cycles there is no majority for a robust fit to side with.
    plans = 4 * longest + 2 * (lengths >= 3 * longest) + (lengths >= _AMPLE_CYCLES * longest)
    for plan in set(plans[longest > 0].tolist()):
        cover, robust, ample = plan // 4, plan & 2, plan & 1
        # Enough weeks show the daily pattern too. Fitted apart, it would follow a holiday and spoil the days after.
        needed = [period for period in periods if period < cover and (cover % period or not ample)] + [cover]
        chosen = plans == plan
        rows = slice(None) if chosen.all() else chosen.repeat(lengths)
        bounds = edges if chosen.all() else np.append(0, lengths[chosen].cumsum())
        season[rows] = decompose(
            recurring[rows], needed, edges=bounds, robust=bool(robust), robust_passes=_ROBUST_PASSES, guarded=True
        ).season
    return season


def _lacking(values: Floats, edges: Integers, periods: tuple[int, ...]) -> NDArray[np.bool_]:
    """[periods, series]: where fitting a season would only add noise. Steps show one that a level shift hides."""
    if not periods:
        return np.empty((0, len(edges) - 1), bool)
    lacking = season_evidence(values, edges, periods).evidence < WORTH_FITTING
    if lacking.any():
        steps = _changes(values, edges, np.ones(len(edges) - 1, np.int64))
        lacking &= ~(season_evidence(steps, edges, periods).evidence >= WORTH_FITTING)
    return lacking


def _without_one_offs(values: Floats, edges: Integers, periods: Integers, level: Floats) -> Floats:
    """With holes for the spikes that the cycles before and after do not share.

    When two points a cycle apart clash, the fault is with the one that agrees less with its other neighbour;
    failing that, with the rougher.
    """
    changes = _changes(values, edges, periods)
    clashing = screen(changes, edges).outlying
    later = np.flatnonzero(clashing)
    series = edges.searchsorted(later, "right") - 1
    earlier, following = later - periods[series], later + periods[series]
    votes = 2 * clashing.view(np.int8) - ~np.isnan(changes)  # 1 for a clash, -1 for agreement
    lead = votes.take(following, mode="clip") * (following < edges[series + 1]) - votes[earlier]
    rougher = np.abs(values[later] - level[later]) >= np.abs(values[earlier] - level[earlier])
    recurring = values.copy()
    recurring[np.where(np.where(lead == 0, rougher, lead > 0), later, earlier)] = np.nan
    return recurring


@kernel
def _changes(values: Floats, edges: Integers, lags: Integers) -> Floats:
    """Since so many rows before in the same series; NaN for a lag of 0."""
    changes = np.empty(len(values))
    for series in range(len(lags)):
        own, lag, out = values[edges[series] : edges[series + 1]], lags[series], changes[edges[series] :]
        for row in range(len(own)):
            out[row] = own[row] - own[np.uint64(row - lag)] if row >= lag > 0 else np.nan
    return changes
