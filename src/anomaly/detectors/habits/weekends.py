"""Weekend days that differ from the working days, in a series that is too short to show a weekly season."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from anomaly.detectors.habits.schedules import WEEK
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import row_quantiles

_WORKING, _FEWEST_WORKING = 5, 2
_NOTABLE = 0.03  # of the series' range, for the mean of a day
_MUCH, _UNLIKE, _LEAST_GAP = 0.7, 2.5, 0.1  # of the rows; in a working day's gaps; of the daily swing
_LOW, _LOWISH, _HIGH = 0.15, 0.3, 0.85  # quantiles of a day
_DOWN, _MOST_SWINGS, _AT_REST = 0.3, 2.5, 0.1  # of the nights' level; in daily swings
_HOURS, _QUIET_HOURS, _FEW_ROWS, _SUDDEN = 24, 4, 3, 6.0  # the last is in median jumps, so four deviations


class Weekend(NamedTuple):
    """One day, from quiet hour to quiet hour."""

    start: int
    stop: int
    lift: Floats
    """What each slot lacks of a working day."""
    bends: Floats
    """How sharply a working day turns about that time."""
    ordinary: bool
    """Whether nothing sudden happens on it, so that any change is only its shape."""
    rest: float
    """The one value that the nights keep, or NaN."""


def odd_weekends(values: Floats, edges: Integers, phases: Integers, day: int) -> Iterator[Weekend]:
    """`phases` has for each series the slots since Monday began, or -1 to pass it over."""
    for series in _notable(values, edges, phases, day).tolist():
        first, last = edges[series : series + 2].tolist()
        for one in _of_series(values[first:last], int(phases[series]), day):
            yield one._replace(start=first + one.start, stop=first + one.stop)


def _notable(values: Floats, edges: Integers, phases: Integers, day: int) -> Integers:
    """The series whose mean on a Saturday or Sunday is clear of that on the working days."""
    series, known = np.flatnonzero(phases >= 0), ~np.isnan(values)
    firsts, lasts, days = edges[series], edges[series + 1], np.arange(2 * WEEK + 2)
    cuts = ((firsts - phases[series] % day)[:, None] + day * days).clip(firsts[:, None], lasts[:, None])
    padded = np.append(np.where(known, values, 0.0), 0.0)
    sums, counts = (np.add.reduceat(each, cuts.ravel()).reshape(cuts.shape) for each in (padded, np.append(known, 0)))
    whole = (np.diff(cuts) > _MUCH * day) & (counts[:, :-1] > day / 2)
    means = np.where(whole, sums[:, :-1] / np.maximum(counts[:, :-1], 1), np.nan)
    working = (phases[series, None] // day + days[:-1]) % WEEK < _WORKING
    low, high = (extreme.reduce(np.where(working, means, np.nan), axis=1) for extreme in (np.fmin, np.fmax))
    beyond = np.fmax.reduce(np.fmax(means - high[:, None], low[:, None] - means), axis=1)
    lowest, highest = (extreme.reduceat(padded, edges)[series] for extreme in (np.minimum, np.maximum))
    enough = np.count_nonzero(whole & working, axis=1) >= _FEWEST_WORKING
    return np.asarray(series[enough & (beyond > np.minimum(_NOTABLE * (highest - lowest), _UNLIKE * (high - low)))])


def _of_series(values: Floats, phase: int, day: int) -> Iterator[Weekend]:
    """A weekend day is a working day of another size, over nights that go on as ever."""
    phase = (phase - _quiet_slot(*_by_days(values, phase, day))) % (WEEK * day)
    table, workdays = _by_days(values, phase, day)
    whole = np.count_nonzero(~np.isnan(table), axis=1) > _MUCH * day
    if np.count_nonzero(working := workdays & whole) < _FEWEST_WORKING:
        return
    lows = row_quantiles(table, _LOW)
    rest = float(np.median(lows[working]))
    rises = table - np.where(whole, lows, rest)[:, None]
    profile = _profile(rises[working])
    gaps, swing = row_quantiles(np.abs(rises - profile), _MUCH), float(np.quantile(profile, _HIGH))
    if swing <= _UNLIKE * (usual := float(np.median(gaps[working]))):
        return
    busy = profile > swing / 2
    sizes = row_quantiles(rises[:, busy] / profile[busy], 0.5).clip(0, None)
    odd = ~workdays & (gaps > max(_UNLIKE * usual, _LEAST_GAP * swing)) & (sizes < _MOST_SWINGS)
    odd &= row_quantiles(table, _LOWISH) >= min(_DOWN * rest, rest - usual)
    reach = min(max(day // _HOURS, 1), _FEW_ROWS)
    bends = _around(np.abs(np.diff(_around(profile, 1), 2)[:, 0]), reach).max(axis=1)
    moves = _around(np.ptp(_sides(profile, reach), axis=0), reach).max(axis=1)
    nights = rest - max(abs(rest) / 2, usual), rest + max(_AT_REST * swing, usual)
    calm = {at for at in np.flatnonzero(odd).tolist() if not _has_an_incident(table[at], moves, *nights, reach)}
    still = rest if (table[working] == rest).mean() > _LOW else np.nan
    for at in np.flatnonzero(~workdays).tolist():
        other = at + 1 if at + 1 < len(table) and not workdays[at + 1] else at - 1
        if at in calm and (sizes[at] < 1 or odd[other] or workdays[other] or not whole[other]):
            size, ordinary = sizes[at], True
        elif other in calm and sizes[other] < 1 and odd[at]:  # an incident would pass for part of its own day's size
            size, ordinary = sizes[other], False
        else:
            continue
        first = at * day - phase % day
        own, stop = slice(max(-first, 0), len(values) - first), min(first + day, len(values))
        yield Weekend(max(first, 0), stop, ((1 - size) * profile)[own], bends[own], ordinary, still)


def _quiet_slot(table: Floats, working: NDArray[np.bool_]) -> int:
    """Where the weekend is most like the working days, counted from the nearer midnight."""
    day = table.shape[1]
    gaps = np.nan_to_num(np.fmax.reduce(np.abs(table[~working] - _profile(table[working])), initial=0.0))
    quiet = int(_around(gaps, _QUIET_HOURS * day // _HOURS).sum(axis=1).argmin())
    return quiet - int(day) if 2 * quiet > day else quiet


def _has_an_incident(values: Floats, moves: Floats, floor: float, quiet: float, reach: int) -> bool:
    """Whether the day jumps far more than a working day `moves`, other than to open or close; or sinks in between.

    The nights lie from the `floor` to the `quiet` level.
    """
    before, after = _sides(values, reach)
    low, high, inner = np.fmin(before, after), np.fmax(before, after), slice(reach, -reach)
    usual = np.fmax(*_sides(high - low, _QUIET_HOURS * len(values) // _HOURS))
    sudden = high - low > np.fmax(_SUDDEN * usual, _MOST_SWINGS * moves).clip(quiet - floor)
    opened, slots = np.flatnonzero(low > quiet), np.arange(len(values))
    if len(opened):
        sudden &= (slots > opened[0] + reach) & (slots < opened[-1] - reach) | (low < floor)
    busy = np.flatnonzero(low > 2 * quiet - floor)
    sinks = len(busy) and (high[busy[0] : busy[-1]] < quiet).any()
    return bool(sinks or (sudden | (high < floor))[inner].any())


def _sides(cycle: Floats, reach: int) -> Floats:
    """The medians of so many slots before each, and from it on."""
    windows = _around(cycle, reach)
    return np.array([row_quantiles(windows[:, :reach], 0.5), row_quantiles(windows[:, reach:-1], 0.5)])


def _profile(days: Floats) -> Floats:
    middles, slots = row_quantiles(days.T, 0.5), np.arange(days.shape[1])
    known = ~np.isnan(middles)
    return np.asarray(np.interp(slots, slots[known], middles[known], period=len(slots)))


def _by_days(values: Floats, phase: int, day: int) -> tuple[Floats, NDArray[np.bool_]]:
    """A row for each, and whether it is a working day."""
    table = np.pad(values, (phase % day, -(phase + len(values)) % day), constant_values=np.nan).reshape(-1, day)
    return table, (phase // day + np.arange(len(table))) % WEEK < _WORKING


def _around(cycle: np.ndarray, reach: int) -> np.ndarray:
    return sliding_window_view(np.pad(cycle, reach, "wrap"), 2 * reach + 1)
