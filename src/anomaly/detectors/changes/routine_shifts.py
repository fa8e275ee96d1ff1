"""Shifts of level that are the way of a series, whose steps show too little noise to measure them by."""

import numpy as np

from anomaly.detectors.changes.change import Change
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.means import mean_of
from anomaly.stats.quantiles import median_of, quantile_of
from anomaly.stats.runs import run_bounds

_FEWEST_TICKS, _TICK_SHARE, _ABOUT = 6, 0.9, 1.5
_LARGEST_TICK = 0.25  # of the reading
_BRIEF, _BRIEF_SHARE = 3, 1 / 8  # rows; of the moves, each way
_PEERS, _LONGER, _HIGH = 3, 2.0, 0.9
_IN_A_STATE, _LEAST_DUTY = 0.9, 0.25  # of the rows
_FEWEST_SPELLS, _OUTLASTING = 6, 3.0


@kernel
def switches_often(level: Floats, start: int) -> bool:
    """Whether the `level` keeps to the two states that meet at `start`, and much of its time to each, in turn.

    The ends of a spell that far outlasts all others are still changes, as when a pump stops for good.
    """
    n, before, after = len(level), mean_of(level[max(start - _BRIEF, 0) : start]), mean_of(level[start:][:_BRIEF])
    middle, gap, settled = (before + after) / 2, abs(after - before), 0
    for row in range(n):
        settled += abs(abs(level[row] - middle) - gap / 2) < gap / 3
    if settled < _IN_A_STATE * n:
        return False
    votes, was_high, nearest = 0.0, False, n
    highs = spells = began = previous = beside = longest = second = 0
    for row in range(-_BRIEF, n + 1):
        votes += np.sign(level[row + _BRIEF] - middle) if row + _BRIEF < n else 0.0
        votes -= np.sign(level[row - _BRIEF - 1] - middle) if row > _BRIEF else 0.0
        high = votes > 0  # a brief visit is no spell
        if row == n or (row > 0 and high != was_high):
            spell = row - began
            if began and abs(began - start) < nearest:
                nearest, beside = abs(began - start), max(previous, spell)
            longest, second = max(longest, spell), max(second, min(longest, spell))
            spells, highs, began, previous = spells + 1, highs + was_high * spell, row, spell
        was_high = high
    return spells >= _FEWEST_SPELLS and _LEAST_DUTY < highs / n < 1 - _LEAST_DUTY and beside <= _OUTLASTING * second


def is_routine(values: Floats, change: Change, now: float, usual: float) -> bool:
    """Whether a shift of level from `usual` to `now` is one tick of a coarse gauge, or one spell among many."""
    values = values[~np.isnan(values)]
    steps = np.abs(values[1:] - values[:-1])
    if not 0 < 2 * len(moves := steps[steps > 0]) < len(steps):
        return False
    rest = median_of(values)
    return _is_tick(values, rest, moves, abs(now - usual)) or _is_spell(values, rest, change.stop - change.start, now)


def _is_tick(values: Floats, rest: float, moves: Floats, gap: float) -> bool:
    """A gauge goes from each reading to the next, and stays. So a count, which jumps back, is none."""
    tick = _ABOUT * moves.min()
    if gap > tick or np.count_nonzero(moves < tick) / len(moves) < _TICK_SHARE:
        return False
    if np.count_nonzero(values != rest) <= 2 * len(moves):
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


def _is_spell(values: Floats, rest: float, length: int, now: float) -> bool:
    """Away from the value at rest, but neither for far longer than other spells nor further than most."""
    if length <= 1 or 2 * np.count_nonzero(away := values != rest) > len(values):
        return False
    spells = np.sort(np.diff(run_bounds(away)).ravel())
    if len(spells) <= 2 * _PEERS or length > _LONGER * spells[-_PEERS - 1]:
        return False
    return 0 < abs(now - rest) <= quantile_of(np.abs(values[away] - rest), _HIGH)
