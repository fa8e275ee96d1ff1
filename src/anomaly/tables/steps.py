"""Times to whole ticks of a regular step."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.stats.arrays import Floats, Integers
from anomaly.tables.whole import whole

SECOND = 1_000_000
MINUTE, HOUR, DAY, WEEK = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND, 604_800 * SECOND
MONTH = 2_629_746 * SECOND  # on average
YEAR = 12 * MONTH
UNITS = {"year": YEAR, "quarter": 3 * MONTH, "month": MONTH, "week": WEEK, "day": DAY, "hour": HOUR}
UNITS |= {"minute": MINUTE, "second": SECOND, "millisecond": 1000, "microsecond": 1}
ROUND_STEPS = np.array(
    [
        *(count * 1000 for count in (1, 2, 5, 10, 20, 50, 100, 200, 250, 500)),
        *(count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)),
        *(count * HOUR for count in (1, 2, 3, 4, 6, 8, 12, 24, 48, 168, 336)),
        MONTH // 2,
    ]
)
SAMPLED_GAPS = 20_000
SATURDAY_AND_SUNDAY = [2, 3]  # day 0 was a Thursday


class Step(NamedTuple):
    size: int | None = None
    """In microseconds if `dated`, else in the times' own units. None for events that keep to no step."""
    dated: bool = False
    per_day: int | None = None
    """Ticks in a day, where only some hours have data."""
    days: int = 7
    """The days of the week that have data."""

    def ticks_in(self, span: int) -> float | None:
        """How many ticks pass in `span` microseconds, closed hours and days left out."""
        if self.size is None or not self.dated:
            return None
        ticks = span / self.size
        if self.per_day and span >= DAY:
            ticks = span / DAY * self.per_day
        return ticks * self.days / 7 if span >= WEEK else ticks

    def __str__(self) -> str:
        if self.size is None or not self.dated:
            return "irregular" if self.size is None else "regular"
        name, unit = next(item for item in UNITS.items() if self.size % item[1] == 0)
        count = self.size // unit
        text = "half a month" if self.size == MONTH // 2 else f"{count:,} {name}{'s' * (count != 1)}"
        text = f"{self.size / SECOND:,g} seconds" if unit < SECOND < self.size < DAY else text
        text += f", {self.per_day:,} times a day" if self.per_day else ""
        return text + (f", {self.days} days a week" if self.days < 7 else "")


def count_steps(times: Integers, starts: Integers, dated: bool) -> tuple[Integers, Step]:
    """The ticks from the row before to each row (0 where a series starts), and the step.

    `times` ascend within each series, and `starts` holds each series' first row.
    """
    gaps = _gaps(times, starts)
    size, only = whole().agreed(lambda parts: _step_size(parts, dated), gaps)
    if only:
        return np.sign(gaps, out=gaps), Step(size, dated)
    if size is None:
        return np.sign(gaps), Step()
    if dated and size % MONTH == 0:
        return _rounded(gaps, size), Step(size, dated)
    if not whole().anywhere((gaps[gaps != size] % size).any()):
        moves = np.floor_divide(gaps, size, out=gaps)
        ticks = times // size if dated and whole().anywhere(moves.max() > 1) else None
    else:
        ticks = _nearest_ticks(times, starts, size)
        moves = _gaps(ticks, starts)
        merged = int(np.count_nonzero(gaps) - np.count_nonzero(moves))
        if whole().total(merged) > 0.03 * whole().total(len(gaps)):  # the times keep no fixed phase
            return _rounded(gaps, size), Step(size, dated)
    if ticks is None or not dated or DAY % size or size < SECOND:
        return moves, Step(size, dated)
    ticks, step = _without_closures(ticks, size)
    return _gaps(ticks, starts), step


def _gaps(times: Integers, starts: Integers) -> Integers:
    gaps = np.empty_like(times)
    np.subtract(times[1:], times[:-1], out=gaps[1:])
    gaps[starts] = 0
    return gaps


def _rounded(gaps: Integers, size: int) -> Integers:
    """Overwrites `gaps`."""
    moved = gaps > 0
    gaps += size // 2
    gaps //= size
    return np.maximum(gaps, moved, out=gaps)


def _step_size(parts: Sequence[Integers], dated: bool) -> tuple[int | None, bool]:
    """And whether it is the only gap but 0, which is the commonest case and needs no weighing unless it is a month."""
    largest = max(int(gaps.max(initial=0)) for gaps in parts)
    if (
        largest
        and not (dated and largest > 27 * DAY)
        and all(((gaps == largest) | (gaps == 0)).all() for gaps in parts)
    ):
        return largest, True
    return _usual_gap(_telling_gaps(parts), dated), False


def _telling_gaps(parts: Sequence[Integers]) -> Integers:
    """Those over 0, of a sample if there are many."""
    lengths, moving = np.array([(len(gaps), np.count_nonzero(gaps)) for gaps in parts]).T
    count = int(lengths.sum())
    if count <= SAMPLED_GAPS or moving.sum() * 20 <= count:
        return np.concatenate([gaps[gaps > 0] for gaps in parts])
    picks, ends = np.sort(np.random.default_rng(0).integers(count, size=SAMPLED_GAPS)), lengths.cumsum()
    shares = zip(parts, np.split(picks, picks.searchsorted(ends[:-1])), ends - lengths, strict=True)
    sample = np.concatenate([gaps[share - first] for gaps, share, first in shares])
    return np.asarray(sample[sample > 0])


def _usual_gap(gaps: Integers, dated: bool) -> int | None:
    """The step, if most gaps are near a multiple of it and many are one step."""
    gaps = np.sort(gaps)
    if not len(gaps):
        return None
    low = gaps[len(gaps) // 5]
    single = gaps[(gaps > 0.5 * low) & (gaps < 1.9 * low)]
    size = int(single[(len(single) - 1) // 2])
    single = gaps[(gaps > 0.5 * size) & (gaps < 1.5 * size)]
    exact = np.count_nonzero(single == size) >= 0.9 * len(single)
    months = round(size / MONTH)
    counted_in_days = exact and len(single) > 2 and (size % WEEK == 0 or size % (30 * DAY) == 0)
    if dated and months and abs(size - months * MONTH) < 3 * DAY and not counted_in_days:
        size = months * MONTH
    elif not exact:
        size = round(single.mean())
        nearest = int(ROUND_STEPS[np.abs(ROUND_STEPS - size).argmin()])
        if dated and abs(nearest - size) < 0.02 * size + 3 * single.std() / math.sqrt(len(single)):
            size = nearest
        elif single.std() > 0.05 * size:  # a machine may keep an odd step, but then it keeps it well
            return None
        elif dated:
            size = round(size, 4 - len(str(size)))
    steps = gaps / size
    near = (np.abs(steps - np.rint(steps)) < 0.33) & (steps > 0.5)
    return size if np.count_nonzero(near) >= 0.78 * len(gaps) and len(single) >= 0.3 * len(gaps) else None


def _pulls(times: Integers, starts: Integers, size: int) -> NDArray[np.float32]:
    """For each series, the sums of the sines and of the cosines of its times within a step."""
    angles = (times % size * (2 * np.pi / size)).astype(np.float32)
    return np.array([np.add.reduceat(np.sin(angles), starts), np.add.reduceat(np.cos(angles), starts)])


def _phases(pulls: NDArray[np.float32]) -> Floats:
    """Circular means, from -0.5 to 0.5 steps."""
    return np.asarray(np.arctan2(*pulls).astype(np.float64) / (2 * np.pi))


def _nearest_ticks(times: Integers, starts: Integers, size: int) -> Integers:
    """Each series keeps its own phase."""
    shifts = (size * (0.5 - _phases(_pulls(times, starts, size)))).astype(np.int64)
    return (times + np.repeat(shifts, np.diff(starts, append=len(times)))) // size


def shared_ticks(times: Integers, starts: Integers, size: int) -> Integers:
    """Ticks that series have in common, although each keeps its own beat or its times waver."""
    pulls = _pulls(times, starts, size)
    phase = whole().agreed(lambda parts: _phases(np.hstack(list(parts)).sum(axis=1, keepdims=True))[0], pulls)
    return _nearest_ticks(times - int(size * phase), starts, size)


def _without_closures(ticks: Integers, size: int) -> tuple[Integers, Step]:
    """Stop the count in the hours of the day, and on the days of the week, that never have data."""
    per_day = DAY // size
    days = ticks // per_day
    within, first = ticks - days * per_day, days.min()
    seen = np.flatnonzero(np.bincount(days - first)) + first if days.max() - first < 10**6 else np.unique(days)
    seen, open_ticks = whole().agreed(_openings, (seen, np.bincount(within, minlength=per_day) > 0))
    closures = np.count_nonzero(open_ticks & ~np.roll(open_ticks, 1))
    if len(seen) < 3 or closures > 3 or open_ticks.mean() > 0.96:
        open_ticks[:] = True
    open_days = np.bincount(seen % 7, minlength=7) > 0
    weekends = np.flatnonzero(~open_days).tolist() == SATURDAY_AND_SUNDAY and len(seen) > 5
    if not weekends and len(seen) < 3 * open_days.sum():
        open_days[:] = True
    ticks_open, days_open = int(open_ticks.sum()), int(open_days.sum())
    if ticks_open == per_day and days_open == 7:
        return ticks, Step(size, True)
    ticks = (days // 7 * days_open + _ranks(open_days)[days % 7]) * ticks_open + _ranks(open_ticks)[within]
    return ticks, Step(size, True, ticks_open if ticks_open < per_day else None, days_open)


def _openings(parts: Sequence[tuple[Integers, NDArray[np.bool_]]]) -> tuple[Integers, NDArray[np.bool_]]:
    """The days, and the ticks of a day, that have data in any part."""
    days, ticks = zip(*parts, strict=True)
    return reduce(np.union1d, days), reduce(np.logical_or, ticks)


def _ranks(is_open: NDArray[np.bool_]) -> Integers:
    return np.cumsum(is_open) - 1


def shorten_gaps(moves: Integers, starts: Integers, periods: tuple[int, ...]) -> Integers:
    """Cut whole cycles out of huge gaps, so that there are at most four slots for each row.

    The longest seasons lose their phase first, when whole cycles of them would not fit.
    """
    if not whole().anywhere(moves.max(initial=0) > 2):
        return moves
    holes = np.flatnonzero(moves > 2)
    rows = np.diff(starts, append=len(moves))[np.searchsorted(starts, holes, "right") - 1]
    sizes = moves[holes]
    room = 4 * len(moves) - np.minimum(moves, 2).sum() - len(starts)
    for kept in range(len(periods), -1, -1):
        cut = 2 + (sizes - 2) % min(math.lcm(*periods[:kept]), 1 << 62)
        for tried in (np.where(sizes > 2 * rows, cut, sizes), cut):
            if whole().total((tried - 2).sum(dtype=np.float64) - room) <= 0:
                if not whole().anywhere((tried != sizes).any()):
                    return moves
                moves = moves.copy()
                moves[holes] = tried
                return moves
    raise AssertionError("gaps of two ticks always fit")
