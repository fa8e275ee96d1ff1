"""Which series keep to two states in turn, and their spells."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.changes.change import Change
from anomaly.detectors.changes.usual_spells import keep_a_beat
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers, for_kernels
from anomaly.stats.quantiles import median_of, quantile_of
from anomaly.stats.selection import SLACK, quantile

_FEWEST_ROWS, _SAMPLED, _STRIDE = 100, 128, 0.618034  # the stride falls in with no cycle
_ENDS, _MOST_BETWEEN = 0.04, 0.5  # the quantile that shows a state; of the rows in the rarer one, up to an ample duty
_FEWEST_SPELLS, _REACHED = 10, 1 / 3  # of the way between the states
_LEAST_DUTY, _AMPLE_DUTY, _MANY_SPELLS = 0.08, 0.25, 40
_FLICKER, _SHORT, _GLITCHES_PER_SHORT = 3, 9, 2  # rows; rows
_BY_CALENDAR, _BY_PERIOD = 0.4, 0.85
_MOST, _JUMP, _JUMPS_BY_CALENDAR = 0.8, 4.0, 0.2  # a quantile of the steps; times that; their correlation


class Spells(NamedTuple):
    """Of one series. They are off and on in turn."""

    places: Integers
    """Of its known values, among those of all series."""
    edges: Integers
    """Spell i is `places[edges[i]:edges[i + 1]]`."""
    on: NDArray[np.bool_]
    """For each spell."""

    def ends(self) -> tuple[Integers, Integers]:
        """The first place of each, and the last."""
        return self.places[self.edges[:-1]], self.places[self.edges[1:] - 1]

    def usual_lengths(self) -> tuple[float, float]:
        """Of a rest and of a run."""
        lengths = np.diff(self.edges).astype(float)
        return median_of(lengths[~self.on]), median_of(lengths[self.on])


def cycling(values: Floats, edges: Integers, periods: tuple[int, ...], calendar: tuple[int, ...]) -> Iterator[Spells]:
    """Those that follow the calendar or keep strictly to a period are left to the seasons."""
    values, edges = for_kernels(values), for_kernels(edges, np.int64)
    for series in np.flatnonzero(have_two_states(values, edges)).tolist():
        own = values[edges[series] : edges[series + 1]].clip(-1e150, 1e150)
        slots = np.flatnonzero(~np.isnan(own))
        if (spells := _spells(own[slots], edges[series] + slots)) and _are_routine(spells):
            on = spells.on.repeat(np.diff(spells.edges))
            strict = any(_agreement(on, slots, period) >= _BY_PERIOD for period in periods)
            if not strict and not any(_follows(own[slots], slots, spells, cycle) for cycle in calendar):
                yield spells


def _follows(known: Floats, slots: Integers, spells: Spells, cycle: int) -> bool:
    """As an office does, or a meter that also feeds a timer's load: a state has no seasons to foresee its jumps."""
    lengths = np.diff(spells.edges)
    on, working = spells.on.repeat(lengths), (lengths <= cycle).repeat(lengths)  # a weekend would hide the days
    if max(_agreement(on, slots, cycle), _agreement(on[working], slots[working], cycle)) >= _BY_CALENDAR:
        return True
    within, steps = np.append(False, on[1:] == on[:-1]), np.abs(np.diff(known, prepend=known[0]))
    jumps = steps > _JUMP * np.where(on, *(quantile_of(steps[within & state], _MOST) for state in (on, ~on)))
    return _agreement(jumps[within], slots[within], cycle) >= _JUMPS_BY_CALENDAR


@kernel
def have_two_states(values: Floats, edges: Integers) -> NDArray[np.bool_]:
    """By a sample of each series, few of whose values may lie in the middle third."""
    found, sample, spare = np.empty(len(edges) - 1, np.bool_), np.empty(_SAMPLED), np.empty(_SAMPLED + SLACK)
    for series in range(len(found)):
        n, count, share = edges[series + 1] - edges[series], 0, 0.0
        for _ in range(_SAMPLED if n >= _FEWEST_ROWS else 0):
            share += _STRIDE - (share >= 1 - _STRIDE)
            sample[count] = values[edges[series] + min(int(share * n), n - 1)]
            count += not np.isnan(sample[count])
        low, high = quantile(sample[:count], _ENDS, spare), quantile(sample[:count], 1 - _ENDS, spare)
        under, over, third = 0, 0, high / 3 - low / 3
        for at in range(count):
            under, over = under + (sample[at] < low + third), over + (sample[at] > high - third)
        found[series] = count - under - over < _MOST_BETWEEN * min(under, over, _AMPLE_DUTY * count)
    return found


def _spells(known: Floats, places: Integers) -> Spells | None:
    """One that does not come near its state is noise in the other."""
    upper = known > (quantile_of(known, _ENDS) + quantile_of(known, 1 - _ENDS)) / 2
    if not upper.any():
        return None
    low, high = median_of(known[~upper]), median_of(known[upper])
    upper = known > (low + high) / 2
    starts = np.flatnonzero(np.append(True, upper[1:] != upper[:-1]))
    nearest = np.minimum.reduceat(np.where(upper, high - known, known - low), starts)
    spells = Spells(places, np.append(starts, len(known)), upper[starts])
    spells = _keeping(spells, nearest < _REACHED * (high - low))
    return _keeping(spells, ~_glitches(spells))


def _keeping(spells: Spells, kept: NDArray[np.bool_]) -> Spells:
    """The others become part of the spell before them."""
    starts, on = spells.edges[:-1][kept], spells.on[kept]
    switches = np.flatnonzero(on[1:] != on[:-1]) + 1
    return Spells(spells.places, np.r_[0, starts[switches], spells.edges[-1]], np.append(on[:1], on[switches]))


def _glitches(spells: Spells) -> NDArray[np.bool_]:
    """A row or two in the other state are a spike or a dropout, unless spells of any length are usual."""
    lengths, found = np.diff(spells.edges), np.zeros(len(spells.on), np.bool_)
    for own in spells.on, ~spells.on:
        flickers, long = own & (lengths < _FLICKER), own & (lengths >= _SHORT)
        if _GLITCHES_PER_SHORT * np.count_nonzero(own & ~flickers & ~long) < flickers.sum() <= long.sum():
            found |= flickers & ~np.roll(flickers, 2) & ~np.roll(flickers, -2)  # several on end are fast cycling
    found[[0, -1]] = False  # cut short by the ends
    return found


def _are_routine(spells: Spells) -> bool:
    """Brief spells are outages or surges unless they keep a beat, or are many runs."""
    if len(spells.on) < _FEWEST_SPELLS:
        return False
    rest, run = spells.usual_lengths()
    if min(rest, run) < _FLICKER or not _LEAST_DUTY < (duty := run / (rest + run)) < 1 - _LEAST_DUTY:
        return False
    if duty < 1 - _AMPLE_DUTY and (duty > _AMPLE_DUTY or len(spells.on) >= _MANY_SPELLS):
        return True
    return keep_a_beat([Change(start, start + 1, "level", 1.0, 1) for start in spells.edges[1:-1:2].tolist()])


def _agreement(marks: NDArray[np.bool_], slots: Integers, cycle: int) -> float:
    """The correlation between two cycles, over all pairs of them."""
    if marks.all() or not marks.any() or 2 * cycle > slots[-1] + 1:
        return 0.0
    phases, centred = slots % cycle, marks - marks.mean()
    sums, counts = np.bincount(phases, centred), np.bincount(phases)
    return float((sums @ sums - centred @ centred) / max(counts @ (counts - 1), 1) / centred.var())
