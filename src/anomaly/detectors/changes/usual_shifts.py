"""Shifts and shapes that are usual at their time of the cycle, as when one day is a little busier than the next."""

import numpy as np

from anomaly.detectors.changes.change import Change
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import lower_medians, median_of

_CYCLES_EACH_WAY, _FEWEST, _FEWEST_WITH_A_STRAY = 10, 2, 4
_SPREADS, _SPREADS_BY_FEW, _TRIMMED = 4.5, 8.0, 0.15
_SLIGHT, _SLIGHT_SHAPE = 0.3, 0.1  # of a cycle's swing
_LEANING, _ALIKE = 1.6, 1.3


def usual_reach(gaps: Floats, kept: int) -> float:
    """How large another such gap may be. The fewer they are, the less they say. Only the least are `kept`."""
    return float((_SPREADS + _SPREADS_BY_FEW / len(gaps)) * np.sqrt(np.sort(gaps**2)[:kept].mean()))


def shifts_as_other_cycles(values: Floats, level: Floats, change: Change, periods: tuple[int, ...]) -> bool:
    """In the `values`, which no fit has bent, and in the `level`, which has no weekends. NaN is unknown in both."""
    length = min(change.width if change.lasts else change.stop - change.start, len(level) - change.start)
    cycles = [period for period in periods if period >= length] or [-(-length // periods[-1]) * periods[-1]]
    both = np.array([values, level])
    gaps = [gap for period in cycles if (gap := _gap_if_usual(both, change, length, period)) is not None]
    return bool(gaps) and min(gaps) < _SLIGHT * _swing(values, periods)


def _gap_if_usual(both: Floats, change: Change, length: int, period: int) -> float | None:
    """Between its shift and that of the other cycles, in the values.

    A season leans away from the cycle that stands out, so the level needs more room.
    """
    start, before = change.start, min(change.width, change.start)
    starts = _like_starts(start, period, before, both.shape[1] - length)
    befores, afters = _means(_windows(both, starts - before, before)), _means(_windows(both, starts, length))
    shifts, at = afters - befores, int(starts.searchsorted(start))
    apart = (starts < start) | (starts - before >= change.stop)  # else its own end would pass for a usual shift
    others = shifts[:, apart & ~np.isnan(shifts).any(axis=0)]
    if (count := others.shape[1]) < _FEWEST:
        return None
    middles = np.array([median_of(each) for each in others])
    own, all_gaps = shifts[:, at] - middles, others - middles[:, None]
    kept = count - max(int(_TRIMMED * count), _has_a_stray(all_gaps[0]))
    reaches = [usual_reach(gaps, kept) * (1 + 1 / kept) for gaps in all_gaps]
    if not (abs(own[0]) < reaches[0] and abs(own[1]) < _LEANING * reaches[1]):
        return None
    # A step that lasts is still there a cycle later, and was not there a cycle earlier.
    rises = np.diff([befores[1], afters[1]]) - median_of(np.diff(befores[1]))
    stays = np.append(rises[0, at : at + 1], rises[1, max(at - 1, 0) : at]) * np.sign(own[1]) > abs(own[1]) / 2
    return None if change.lasts and np.count_nonzero(stays) == 2 else float(abs(own[0]))


def _has_a_stray(gaps: Floats) -> bool:
    """Even among few cycles, two incidents do not excuse each other."""
    return len(gaps) >= _FEWEST_WITH_A_STRAY and bool(np.abs(gaps).max() > usual_reach(gaps, len(gaps) - 1))


def is_shaped_as_another_cycle(values: Floats, change: Change, periods: tuple[int, ...]) -> bool:
    """As closely as one cycle is to the next. Among windows that each hold a job, one of mere noise has no match."""
    margin = max(change.width - (change.stop - change.start), 0) // 2 + change.width // 8
    start, stop = max(change.start - margin, 0), min(change.stop + margin, len(values))
    starts = _like_starts(start, periods[0], 0, len(values) - (stop - start))
    others = _windows(values, starts[starts != start], stop - start)
    own, usual = _spreads(others - values[start:stop]), _spreads(others[1:] - others[:-1])
    nearest = own.min(initial=np.inf)
    return bool(nearest < _ALIKE * median_of(usual) and nearest < _SLIGHT_SHAPE * _swing(values, periods))


def _like_starts(start: int, period: int, first: int, last: int) -> Integers:
    starts = start + period * np.arange(-_CYCLES_EACH_WAY, _CYCLES_EACH_WAY + 1)
    return starts[(starts >= first) & (starts <= last)]


def _swing(values: Floats, periods: tuple[int, ...]) -> float:
    """Of the usual values in the longest cycle that they span twice, so that spikes add nothing."""
    period = max((period for period in periods if 2 * period <= len(values)), default=1)
    usual = lower_medians(values[: len(values) // period * period].reshape(-1, period).T)
    return float(np.fmax.reduce(usual) - np.fmin.reduce(usual))


def _windows(values: Floats, starts: Integers, length: int) -> Floats:
    return values[..., starts[:, None] + np.arange(length)]


def _means(windows: Floats) -> Floats:
    """NaN where most are unknown."""
    counts = np.count_nonzero(~np.isnan(windows), axis=-1)
    return np.asarray(np.nansum(windows, axis=-1) / np.where(2 * counts > windows.shape[-1], counts, np.nan))


def _spreads(windows: Floats) -> Floats:
    """Of those that are mostly known."""
    spreads = np.sqrt(_means((windows - _means(windows)[:, None]) ** 2))
    return np.asarray(spreads[~np.isnan(spreads)])
