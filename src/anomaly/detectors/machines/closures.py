"""Spells in which a machine holds still for long: nights and weekends, or the calm before a service flaps."""

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.machines.states import Spells
from anomaly.stats.arrays import Floats, Integers

_LONG, _MOST_HELD = 4.0, 0.5  # in usual spells; of the rows
_SLACK, _DAYS_EACH_WAY, _DAYS_PER_NIGHT = 1 / 8, 3, 3  # of a day


def keeps_cycling(spells: Spells, calendar: tuple[int, ...]) -> bool:
    """A series that mostly holds still, and flaps in between, is no machine. But a machine may stop for good."""
    counted = np.append(~closures(spells, calendar)[:-1], False)
    lengths = np.diff(spells.edges)
    return bool(lengths[counted & _are_long(spells)].sum() < _MOST_HELD * lengths[counted].sum())


def closures(spells: Spells, calendar: tuple[int, ...]) -> NDArray[np.bool_]:
    """Which spells are nights or weekends."""
    long, closed = _are_long(spells), np.zeros(len(spells.on), np.bool_)
    for own in (long & spells.on, long & ~spells.on) if calendar else ():
        closed[own] = _by_the_clock(spells, np.flatnonzero(own), min(calendar), max(calendar))
    return closed


def _by_the_clock(spells: Spells, own: Integers, day: int, week: int) -> NDArray[np.bool_]:
    """A day off starts as a night does, so it must come each week, if the series is long enough to show that."""
    ends, lengths = np.array(spells.ends(), float)[:, own], np.diff(spells.edges)[own]
    first, last = spells.places[[0, -1]]
    no_other_week = (ends[0] - week < first) & (ends[1] + week > last)
    ends = np.where([ends[0] > first, ends[1] < last], ends, [[-np.inf], [np.inf]])  # the series' ends say nothing
    nights, weekly = lengths < day, np.zeros(len(own), np.bool_)
    for alike in nights, ~nights:
        weekly[alike] = _recur(ends[:, alike], np.array([week]), _SLACK * day)
    if _DAYS_PER_NIGHT * day * nights.sum() < last - first - lengths[~nights].sum():  # else two faults could be nights
        return weekly
    daily = _recur(ends, day * np.arange(1, _DAYS_EACH_WAY + 1), _SLACK * day)
    return np.asarray(weekly | (daily & (nights | no_other_week)))


def _are_long(spells: Spells) -> NDArray[np.bool_]:
    rest, run = spells.usual_lengths()
    return np.diff(spells.edges) > _LONG * np.where(spells.on, run, rest)


def _recur(ends: Floats, shifts: Integers, slack: float) -> NDArray[np.bool_]:
    """Whether each starts or stops as another does, one of the `shifts` away."""
    found = np.zeros(ends.shape[1], np.bool_)
    for places in ends:
        dues = places + np.append(shifts, -shifts)[:, None]
        found |= (places.searchsorted(dues - slack) < places.searchsorted(dues + slack)).any(axis=0)
    return found
