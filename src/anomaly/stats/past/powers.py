"""Chooses the scale on which a series is forecast, from the values before each place.

Amounts that cannot be negative are often skewed, and noisier where they are larger. On their own scale a normal model
fits them badly, and its band misses the long tail. Their root or logarithm is close to normal.
Slots that are closed in each cycle fit no such scale until they are lifted.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.box_cox import LARGEST, BentScale
from anomaly.stats.past.counts import reviews

_POWERS = np.array([1.0, 0.5, 0.25, 0.0])
# The log likelihood by which another power must beat the plain scale.
_EVIDENCE = 0.5
# Spikes and shifts would argue for the logarithm that hides them. So this share of the largest values is left out,
# and so are moves of this many times the upper quartile of all.
_SPIKE_SHARE, _JUMP = 0.03, 5.0
_MOST_TIED, _UNIT_SHARE = 0.3, 0.03
# Values this far below the rest, in logarithms, are closures if they come each cycle, and outages if they are few.
_GAP = 1.0
# Closures are lifted by this share of the level, unless for their size they vary at most so many times as the rest do.
_LIFT, _IN_PROPORTION = 0.5, 1.5


class Powers(NamedTuple):
    """By place, as `box_cox.scale_of` takes them."""

    power: Floats
    unit: Floats


def plain_powers(count: int) -> Powers:
    return Powers(np.ones(count), np.ones(count))


def past_powers(values: Floats, edges: Integers, periods: tuple[int, ...], warm_up: int) -> Powers:
    """Chosen after a series' first `warm_up` values, and again at each of its `reviews`.

    >>> noise = np.random.default_rng(0).normal(size=100)
    >>> past_powers(np.r_[5 + noise, np.exp(noise)], np.array([0, 100, 200]), (), 36).power[[99, 199]].tolist()
    [1.0, 0.0]
    """
    powers = plain_powers(len(values))
    for start, stop in pairwise(edges.tolist()):
        seen = start + np.flatnonzero(~np.isnan(values[start:stop]))
        if len(seen) < warm_up:
            continue
        powers.unit[start:stop] = unit = _unit(values[seen[:warm_up]])
        for oldest, count in reviews(len(seen), warm_up):
            known = seen[count - 1] + 1
            powers.power[known:stop] = _likeliest(values[seen[oldest] : known], unit, periods)
    return powers


def closure_lifts(values: Floats, edges: Integers, period: int, warm_up: int) -> Floats:
    """What to add to the slots that are closed in the first `warm_up` values: half the median of the last open cycle.

    They then follow a trend as the others do, and leave room for a noise that has not shrunk with them.
    NaN elsewhere, and everywhere for a `period` of 0.

    >>> closure_lifts(np.tile([8.0, 10, 12, 0], 5), np.array([0, 20]), 4, 12)[-4:].tolist()
    [nan, nan, nan, 5.0]
    """
    lifts = np.full(len(values), np.nan)
    for start, stop in pairwise(edges.tolist() if period else ()):
        seen = start + np.flatnonzero(~np.isnan(values[start:stop]))
        if len(seen) >= warm_up and len(slots := _closed_slots(values[seen[0] : seen[warm_up - 1] + 1], period)):
            from scipy.ndimage import median_filter

            closed = np.isin((seen - seen[0]) % period, slots)
            size = min(period - len(slots), int(np.count_nonzero(~closed[:warm_up])))
            level = median_filter(values[seen[~closed]], size, origin=(size - 1) // 2)
            lifts[seen[closed]] = _LIFT * level[np.maximum(np.cumsum(~closed)[closed], size) - 1]
    return lifts


def _closed_slots(window: Floats, period: int) -> Integers:
    ranked = np.sort(window[~np.isnan(window)])
    if ranked[0] < 0 or ranked[-1] / LARGEST > (unit := _unit(ranked)):
        return np.empty(0, np.int64)
    closed = _closures(down := window < _lowest_above_gap(ranked, unit), period)
    if ranked[0] > 0 and closed.any():
        changes = np.log(window[period:]) - np.log(window[:-period])
        changes = np.abs(changes - np.nanmedian(changes))
        others = changes[~closed & ~np.isnan(changes)]
        closed &= changes[closed].mean() * len(others) > _IN_PROPORTION * others.sum()
    # An outage is down a cycle later too, but not in most cycles.
    again, downs, seen = (
        np.bincount(np.flatnonzero(each) % period, minlength=period) for each in (closed, down, window >= 0)
    )
    return np.flatnonzero((again > 0) & (4 * downs > 3 * seen))


def _closures(down: NDArray[np.bool_], lag: int) -> NDArray[np.bool_]:
    """The values that are `down` and are so again a `lag` later, if most are."""
    again = down[lag:] & down[:-lag]
    return np.asarray(again & (2 * np.count_nonzero(again) > np.count_nonzero(down[lag:])))


def _unit(values: Floats) -> float:
    """No less than the data's resolution, or a count of 0 would lie endlessly far from a count of 1."""
    levels = np.unique(np.abs(np.append(values, 0.0)))
    if len(levels) == 1:
        return 1.0
    return float(max(_UNIT_SHARE * levels[len(levels) // 2], np.diff(levels).min()))


def _likeliest(window: Floats, unit: float, periods: tuple[int, ...]) -> float:
    """The power under which errors are likeliest as normal ones, by the best of a few plain forecasts."""
    ranked = np.sort(window[~np.isnan(window)])
    tied = math.ceil(_MOST_TIED * len(ranked))
    if ranked[0] < 0 or (ranked[tied:] == ranked[:-tied]).any() or ranked[-1] / LARGEST > unit:
        return 1.0
    down = window < _lowest_above_gap(ranked, unit)
    # Bending would stretch the fall into each closure, and the least misfit of that season would drown the noise.
    if any(_closures(down, lag).any() for lag in periods):
        return 1.0
    spikes = math.ceil(_SPIKE_SHARE * len(ranked))
    outages = down & (np.count_nonzero(down) <= spikes)
    places = np.flatnonzero(~outages & (window <= ranked[-1 - spikes]))
    bent = np.array([BentScale(power, unit).bent(window[places]) for power in _POWERS.tolist()])
    ticks = places - places.mean()
    variances = [(bent - np.outer(bent @ ticks / (ticks @ ticks), ticks)).var(axis=1)]
    for lag in (1, *periods):
        earlier = places.searchsorted(places - lag)
        paired = places[earlier] == places - lag
        if np.count_nonzero(paired) > len(places) // 2:
            moves = bent[:, paired] - bent[:, earlier[paired]]
            sizes = np.abs(moves[0])
            moves = moves[:, sizes <= _JUMP * np.sort(sizes)[len(sizes) * 3 // 4]]
            # A logarithm would flatten a change of slope, which the moves' own changes are free of.
            variances += [moves.var(axis=1), np.diff(moves).var(axis=1)]
    least = np.min(variances, axis=0)
    if not least.all():
        return 1.0
    scores = (1 - _POWERS) * bent[-1].sum() - len(places) / 2 * np.log(least)
    scores[0] += _EVIDENCE
    return float(_POWERS[scores.argmax()])


def _lowest_above_gap(ranked: Floats, unit: float) -> float:
    """The value just over a gap that takes up most of the lower half, or else the lowest."""
    gaps = np.diff(np.log1p(ranked[: len(ranked) // 2] / unit))
    return float(ranked[gaps.argmax() + 1 if gaps.max() > max(_GAP, gaps.sum() / 2) else 0])
