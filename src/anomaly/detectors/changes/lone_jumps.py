"""A jump from one row to the next that dwarfs all other steps. A series that drifts hides it from the windows."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.changes.change import Change
from anomaly.detectors.changes.routine_shifts import switches_often
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import median_of, passed_by

_LEAST, _GATE = 12.0, 7.0  # in median steps, which is 8 deviations; in mean steps
_PEERS, _ROWS_PER_PEER, _FURTHER = 8, 16, 9
_BY_CHANCE, _STEEPEST = 0.1, 1e20  # jumps in a series; a ratio whose power cannot overflow
_BURST, _UNDONE = np.arange(-6, 7)[:, None], 0.4  # the rows about a jump; of its size
_SUDDEN = 4.0  # in the third largest step about it
_WIDTH = 2


def lone_jumps(
    values: Floats, level: Floats, sizes: Floats, unfitted: NDArray[np.bool_], lengths: Integers
) -> Iterator[tuple[int, Change]]:
    """Of each padded row. Its `level` has no seasons, is bridged where `unfitted`, and has steps of these `sizes`."""
    for series in _with_lasting_steps(level, sizes, lengths):
        own, given = level[series, : lengths[series]], values[series]
        slots = (~unfitted[series, : len(own)]).nonzero()[0]
        for place, strength in _jumps(np.diff(own[slots]), slots[1:] == slots[:-1] + 1):
            row = int(slots[place])
            in_the_values = np.sign(given[row] - given[row - 1]) == np.sign(own[row] - own[row - 1])  # not the season
            if in_the_values and not switches_often(own, row):
                yield series, Change(row, row + 1, "level", strength, _WIDTH)


def is_of_jumps(change: Change) -> bool:
    """Whether it is one, or several made one. A brief spell may be as narrow, but is then as long as it is wide."""
    return change.width == _WIDTH and change.stop - change.start != _WIDTH


def _with_lasting_steps(level: Floats, sizes: Floats, lengths: Integers) -> list[int]:
    """Spares the search those that have no large step, or only spikes."""
    if not len(large := np.flatnonzero(sizes > (_GATE * sizes.sum(axis=1) / lengths)[:, None])):
        return []
    series, places = np.divmod(large, sizes.shape[1])
    rows = (places + _BURST).clip(0, sizes.shape[1] - 1)
    return sorted(set(series[_last(level[series, rows + 1] - level[series, rows])].tolist()))


def _last(about: Floats) -> NDArray[np.bool_]:
    """Whether each step, in the middle of a column of those `about` it, is undone by none of them."""
    own = about[len(about) // 2]
    return np.asarray((about * np.sign(own)).min(axis=0) > -_UNDONE * np.abs(own))


def _jumps(steps: Floats, seen: NDArray[np.bool_]) -> list[tuple[int, float]]:
    """The steps into a spike and out of it are none, and hide none. Nor is one across a hole, which is not `seen`."""
    steps = steps - median_of(steps[seen])
    sizes = np.abs(steps)
    if not (least := _LEAST * median_of(sizes[seen])) > 0:
        return []
    large, lasting = np.flatnonzero(seen & (sizes > least)), seen.copy()
    lasting[large] = _last(about := steps.take(large + _BURST, mode="clip"))
    # A rest at a floor or a cap makes the usual step too small for the other hours.
    sudden = sizes[large] > _SUDDEN * np.sort(np.abs(about), axis=0)[-3]
    large = large[lasting[large] & sudden & (large >= _BURST.max()) & (large < len(steps) - _BURST.max())]
    bar = max(least, _seldom_reached(sizes[lasting])) if len(large) else math.inf
    return [(row + 1, math.sqrt(sizes[row] / bar)) for row in large[sizes[large] > bar].tolist()]


def _seldom_reached(sizes: Floats) -> float:
    """If their tail past the largest few is a power law."""
    if (count := len(sizes)) < 2 * _ROWS_PER_PEER:
        return math.inf
    rank = min(_PEERS, count // _ROWS_PER_PEER) + 1
    further = min(_FURTHER * rank, count // 4)
    high, lower = (passed_by(sizes, 1 - (place - 0.5) / count) for place in (rank, further))
    power = math.log(rank / _BY_CHANCE) / math.log(further / rank)
    return high * math.pow(min(high / lower, _STEEPEST), power) if lower else math.inf
