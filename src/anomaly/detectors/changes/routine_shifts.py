"""Shifts of level that are the way of a series, whose steps show too little noise to measure them by."""

import numpy as np

from anomaly.detectors.changes.change import Change
from anomaly.stats.arrays import Floats
from anomaly.stats.runs import run_bounds

_FEWEST_TICKS, _TICK_SHARE, _ABOUT = 6, 0.9, 1.5
_LARGEST_TICK = 0.25  # of the reading
_BRIEF, _BRIEF_SHARE = 3, 1 / 8  # rows; of the moves, each way
_PEERS, _LONGER, _HIGH = 3, 2.0, 0.9
_IN_A_STATE, _LEAST_DUTY = 0.9, 0.25  # of the rows
_FEWEST_SPELLS, _OUTLASTING = 6, 3.0


def switches_often(level: Floats, start: int) -> bool:
    """Whether the `level` keeps to the two states that meet at `start`, and much of its time to each, in turn.

    The ends of a spell that far outlasts all others are still changes, as when a pump stops for good.
    """
    before, after = level[max(start - _BRIEF, 0) : start].mean(), level[start : start + _BRIEF].mean()
    sides, gap = level - (before + after) / 2, abs(after - before)
    if np.count_nonzero(np.abs(np.abs(sides) - gap / 2) < gap / 3) < _IN_A_STATE * len(level):
        return False
    high = np.convolve(np.sign(sides), np.ones(2 * _BRIEF + 1), "same") > 0  # a brief visit is no spell
    bounds = np.flatnonzero(np.r_[True, high[1:] != high[:-1], True])
    if len(spells := np.diff(bounds)) < _FEWEST_SPELLS or not _LEAST_DUTY < high.mean() < 1 - _LEAST_DUTY:
        return False
    following = np.abs(bounds[1:-1] - start).argmin() + 1
    return bool(spells[following - 1 : following + 1].max() <= _OUTLASTING * np.sort(spells)[-2])


def is_routine(values: Floats, change: Change, now: float, usual: float) -> bool:
    """Whether a shift of level from `usual` to `now` is one tick of a coarse gauge, or one spell among many."""
    values = values[~np.isnan(values)]
    steps = np.abs(np.diff(values))
    if not 0 < 2 * len(moves := steps[steps > 0]) < len(steps):
        return False
    return _is_tick(values, moves, abs(now - usual)) or _is_spell(values, change.stop - change.start, now)


def _is_tick(values: Floats, moves: Floats, gap: float) -> bool:
    """A gauge goes from each reading to the next, and stays. So a count, which jumps back, is none."""
    tick, rest = _ABOUT * moves.min(), np.median(values)
    if gap > tick or (moves < tick).mean() < _TICK_SHARE or (values != rest).sum() <= 2 * len(moves):
        return False
    if len(moves) >= _FEWEST_TICKS and np.ptp(values) >= tick:
        return True
    # A switch may flap too, but its two states are far apart for their size.
    return bool(moves.min() <= _LARGEST_TICK * np.abs(values).min()) and _flickers(values)


def _flickers(values: Floats) -> bool:
    """Near the border of two readings, a gauge is briefly at each in turn. Spikes on a flat line go only one way."""
    rows = np.flatnonzero(steps := np.diff(values))
    ways = np.sign(steps[rows])
    turns = ways[:-1][(np.diff(rows) <= _BRIEF) & (ways[:-1] != ways[1:])]
    return bool(min((turns > 0).sum(), (turns < 0).sum()) >= _BRIEF_SHARE * len(rows))


def _is_spell(values: Floats, length: int, now: float) -> bool:
    """Away from the value at rest, but neither for far longer than other spells nor further than most."""
    rest = np.median(values)
    away = values != rest
    spells = np.sort(np.diff(run_bounds(away)).ravel())
    if 2 * away.sum() > len(values) or len(spells) <= 2 * _PEERS or not 1 < length <= _LONGER * spells[-_PEERS - 1]:
        return False
    return bool(0 < abs(now - rest) <= np.quantile(np.abs(values[away] - rest), _HIGH))
