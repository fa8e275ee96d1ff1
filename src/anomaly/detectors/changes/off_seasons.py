"""Spells at 0 that are a series' own way: it fades into them, as heating does in spring, or has one each year."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.changes.launches import SHORTEST_PAUSE
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.runs import run_bounds

_FEWEST_TOUCHES = 5
_RIM = 1 / 8  # of the spell
_FADED, _NEAR_0, _QUIET = 0.5, 0.15, 0.1  # of a mean value other than 0
_FEW_CYCLES, _SHORTER_CYCLES = 5, 3


def off_seasons(values: Floats, periods: tuple[int, ...]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The spells that it fades into; and those and the ones that recur. With their rims, but for a sudden end.

    A series that is seldom 0 has not faded, however low it was. Nights and weekends are left to `closed_hours`.
    """
    zero, (faded, recurring) = values == 0, np.zeros((2, len(values)), np.bool_)
    spells = run_bounds(zero)
    if not len(spells) or (values < 0).any() or not (values > 0).any():
        return faded, recurring
    usual, (*shorter, cycle) = values[values > 0].mean(), periods or (0,)
    few_cycles = len(values) < _FEW_CYCLES * cycle
    longest_night = max(_SHORTER_CYCLES * max(shorter, default=0), 0 if few_cycles else cycle, SHORTEST_PAUSE - 1)
    if not len(long := spells[spells[:, 1] - spells[:, 0] > longest_night]):
        return faded, recurring
    earlier, later = _Side(values[::-1], usual), _Side(values, usual)
    for start, stop in long.tolist():
        length = stop - start
        rim = max(SHORTEST_PAUSE, int(_RIM * length), *(period for period in periods if period <= length))
        before, after = slice(max(start - rim, 0), start), slice(stop, stop + rim)
        # The same slots a cycle away tell an off season from an outage that began in a quiet night.
        others = values[max(start - cycle, 0) : max(stop - cycle, 0)], values[start + cycle : stop + cycle]
        quiet = (len(other) and np.nansum(other) <= _QUIET * usual * len(other) for other in others)
        if len(spells) >= _FEWEST_TOUCHES and any(quiet) and earlier.fades(len(values) - start, rim):
            fades_out = later.fades(stop, rim)
            if start or fades_out:
                faded[before.start : after.stop if fades_out else stop - SHORTEST_PAUSE // 2] = True
        if length < cycle and few_cycles:
            recurring[before.start : after.stop] |= 2 * max((other == 0).sum() for other in others) > length
    return faded, faded | recurring


class _Side:
    """A series in the order that leads away from its spells."""

    def __init__(self, values: Floats, usual: float) -> None:
        self._values, self._usual = values, usual

    @cached_property
    def _onwards(self) -> tuple[Integers, Floats, Floats]:
        """The slots that are known, their values, and from each on the mean of those other than 0."""
        slots = np.flatnonzero(~np.isnan(self._values))
        backwards = self._values[slots][::-1]
        return slots, backwards[::-1], (backwards.cumsum() / np.maximum((backwards > 0).cumsum(), 1))[::-1]

    def fades(self, slot: int, rim: int) -> bool:
        """Beyond a spell that ends at `slot`. A series that was always as low, as before it grew, has not faded."""
        slots, known, all_along = self._onwards
        near = known[(first := int(slots.searchsorted(slot))) : first + rim]
        count = np.count_nonzero(near)
        return not count or bool(near.sum() / count <= max(_FADED * all_along[first], _NEAR_0 * self._usual))
