"""Series whose days move by an hour against their times when summer time starts or ends, as people's do in UTC."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.moved_days import moved_days, turning_hours
from anomaly.tables.placing import Placing
from anomaly.tables.steps import DAY, HOUR, SECOND, YEAR
from anomaly.tables.timeline import Clock

_ZONES = ("Europe/Brussels", "America/Chicago", "Australia/Sydney", "Pacific/Auckland")  # one for each set of dates
_HALF_YEAR, _MOST_YEARS = YEAR // 2, 130  # from 1970
_CLEAR = 0.5


class _Changes(NamedTuple):
    hours: Floats
    """Since 1970."""
    moves: Integers
    """1 where clocks go forward, and -1 where they go back."""

    def in_summer(self, hours: Floats, series: Integers, turns: Floats) -> NDArray[np.bool_]:
        """For rows at these `hours`. `turns` has for each series the hours at which it makes the changes."""
        nearest = ((self.hours[1:] + self.hours[:-1]) / 2).searchsorted(hours)
        return np.asarray((hours >= turns[series, nearest]) == (self.moves[nearest] > 0))


def summer_offsets(numbers: Floats, series: Integers, clock: Clock, placed: Placing) -> Integers | None:
    """What to add to each row's local time, to keep its series' days in phase. None if no series needs anything."""
    size, day, order = placed.step.size, placed.step.ticks_in(DAY), placed.order
    if not (size and day) or HOUR % size or all(period % day for period in placed.periods):
        return None
    times, offsets, best = clock.elapsed[order], None, np.zeros(len(placed.edges) - 1)
    if not (candidates := list(_changes_between([clock.zone] if clock.zone else _ZONES, times.min(), times.max()))):
        return None
    owners, hours, columns = series[order], times / HOUR, numbers.T.take(order, axis=1)
    edges = owners.searchsorted(np.arange(len(placed.edges)))
    for changes in candidates:
        follows, opposes = np.array([moved_days(column, hours, edges, *changes) for column in columns]).T
        # Times in a zone, or with none, may be a wall clock's, which the sun and most servers do not follow.
        for way, evidence in [(-1, -follows)] if clock.zone else [(1, follows), (-1, opposes)]:
            clear = (evidence * (np.abs(evidence) > _CLEAR)).sum(axis=1)
            if not (better := clear > best).any():
                continue
            turns, telling = np.tile(changes.hours, (len(best), 1)), evidence.argmax(axis=1)
            for at in () if clock.zone else set(telling[better].tolist()):  # a zone's own hours are exact
                found = turning_hours(columns[at], hours, edges, changes.hours, way * changes.moves)
                np.copyto(turns, found, where=(telling == at)[:, None])
            rows, best = np.flatnonzero(better[owners]), np.maximum(best, clear)
            offsets = np.zeros_like(series) if offsets is None else offsets
            offsets[order[rows]] = way * HOUR * changes.in_summer(hours[rows], owners[rows], turns)
    return offsets


def summer_time_note(count: int | None) -> str:
    days = "The days" if count is None else f"The days of {count:,} series"
    return f"{days} move by an hour with summer time, and the seasons follow them; --timezone names a clock instead."


def _changes_between(zones: Sequence[str], first: int, last: int) -> Iterator[_Changes]:
    halves = range(max(first // _HALF_YEAR, 0), min(last // _HALF_YEAR + 1, 2 * _MOST_YEARS))
    for zone in zones:
        changes = (_change_in(zone, half) for half in halves)
        if found := [(hour, move) for hour, move in changes if move and first < hour * HOUR <= last]:
            hours, moves = zip(*found, strict=True)
            yield _Changes(np.array(hours, float), np.array(moves))


@cache
def _change_in(zone: str, half_year: int) -> tuple[int, int]:
    """Its hour and its move, which is 0 if there is none."""

    def offset(hour: int) -> timedelta:
        return datetime.fromtimestamp(hour * HOUR // SECOND, ZoneInfo(zone)).utcoffset() or timedelta()

    hours = range(half_year * _HALF_YEAR // HOUR, (half_year + 1) * _HALF_YEAR // HOUR)
    before, after = offset(hours.start), offset(hours.stop)
    unchanged = bisect(hours, False, key=lambda hour: offset(hour) != before)
    return hours.start + unchanged, {timedelta(hours=move): move for move in (1, -1)}.get(after - before, 0)
