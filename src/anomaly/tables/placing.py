"""Rows, each with its series and its time, to slots on a regular grid."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from anomaly.detectors.changes.launches import without_pauses
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.periods import find_periods
from anomaly.stats.quantiles import medians_between
from anomaly.tables.seasons import Period, calendar_periods, describe_periods, given_periods
from anomaly.tables.steps import Step, count_steps, shorten_gaps
from anomaly.tables.timeline import Clock
from anomaly.tables.whole import whole

_SLOTS_AT_ONCE = 1 << 22


class Placing(NamedTuple):
    """The fields of `Panel` that depend on the grid."""

    slot: Integers
    order: Integers
    grid: Floats
    edges: Integers
    periods: tuple[int, ...]
    calendar_periods: tuple[int, ...]
    step: Step
    notes: list[str]
    row_notes: list[str]
    """On the rows that are missing, repeated or without a time."""

    @property
    def is_tight(self) -> bool:
        """Whether the rows keep a step, and about fill the grid."""
        return self.step.size is not None and 0.9 * len(self.order) <= len(self.grid) <= 1.25 * len(self.order)


def place_rows(
    numbers: Floats, series: Integers, clock: Clock | None, timed: Integers | None, period: Period, seasonal: bool
) -> Placing:
    rows, count = len(series), int(series.max()) + 1
    times = np.arange(rows) if clock is None else clock.local
    order = _sorting(series, times) if timed is None else timed[_or_all(_sorting(series[timed], times[timed]))]
    in_order = _or_all(order)
    bounds = np.searchsorted(series[in_order], np.arange(count + 1))
    starts = bounds[:-1][bounds[:-1] < bounds[1:]]
    if clock is None:
        moves, step = np.ones(rows, np.int64), Step()
    else:
        moves, step = count_steps(times[in_order], starts, clock.dated)
    moves[starts] = 1
    calendar = calendar_periods(step) if period is None else given_periods(period, step)

    used = int(np.count_nonzero(moves))

    def lay_out(cycles: tuple[int, ...]) -> tuple[Integers, Floats, Integers, bool]:
        """Overwrites `moves`, unless it shortens them."""
        kept = shorten_gaps(moves, starts, cycles)
        slots = np.cumsum(kept, out=kept)
        slots -= 1
        grid = _fill(numbers if order is None else numbers.T.take(order, axis=1).T, slots, used < len(slots))
        edges = np.where(bounds < len(slots), slots[np.minimum(bounds, len(slots) - 1)], len(grid))
        return slots, grid, edges, kept is not moves

    slots, grid, edges, shortened = lay_out(calendar)
    sought = period is None and bool(seasonal or shortened or (clock and clock.zone))
    periods = () if period is None else calendar
    if sought:
        periods = whole().agreed(lambda parts: _shown_periods(parts, calendar), (grid, edges))
    if shortened and periods not in ((), calendar):
        slots, grid, edges, shortened = lay_out(periods)
    moves = moves[:0].copy()  # frees it
    if order is None:
        slot, order = slots, slots if used == len(grid) == rows else np.arange(rows)
    else:
        slot = np.full(rows, -1)
        slot[order] = slots

    notes = [] if clock is None else _clock_notes(step, clock.zone)
    seasons = f"The period{'s are' if len(periods) > 1 else ' is'} {describe_periods(periods, step)}"
    if sought:
        notes.append(f"{seasons}." if periods else "No period was found.")
    elif period is not None:
        notes.append(f"{seasons}, as given." if periods else "No period is used, as asked.")
    counted = {
        "Steps with no row, left as holes": len(grid) - used,
        "Rows that repeat a time, and are judged against its median (--by parts series)": len(slots) - used,
        "Rows with no time, which are not judged": rows - len(slots),
    }
    row_notes = whole().noted(_count_notes, counted) + ["Long gaps were shortened."] * shortened
    return Placing(slot, order, grid, edges, periods, calendar, step, notes, row_notes)


def _count_notes(parts: Sequence[dict[str, Any]]) -> list[str]:
    return [f"{what}: {number:,}." for what in parts[0] if (number := sum(part[what] for part in parts))]


def _shown_periods(parts: Sequence[tuple[Floats, Integers]], calendar: tuple[int, ...]) -> tuple[int, ...]:
    """The search copies what it is given, so a huge panel goes in batches. Later ones only confirm the calendar's."""
    periods: set[int] = set()
    for batch, pieces in groupby(_pieces(parts), key=lambda piece: piece[0]):
        _, grids, lengths = zip(*pieces, strict=True)
        grid = np.concatenate(grids) if len(grids) > 1 else grids[0]
        edges = np.append(0, np.concatenate(lengths).cumsum())
        found = find_periods(without_pauses(grid, edges), edges, calendar)
        periods.update(period for period in found if not batch or period in calendar)
        if periods.issuperset(calendar):
            break
    return tuple(sorted(periods))


def _pieces(parts: Sequence[tuple[Floats, Integers]]) -> Iterator[tuple[int, Floats, Integers]]:
    """The number of a batch, and the grid and the lengths of a part's series that start in it."""
    before = 0
    for grid, edges in parts:
        batches = (before + edges[:-1]) // _SLOTS_AT_ONCE
        for first, last in pairwise([*np.flatnonzero(np.diff(batches, prepend=-1)).tolist(), len(batches)]):
            yield int(batches[first]), grid[edges[first] : edges[last]], np.diff(edges[first : last + 1])
        before += len(grid)


def _clock_notes(step: Step, zone: str | None) -> list[str]:
    if step.size is None:
        return ["The times keep no regular step, so only their order counts."]
    return [f"The step is {step}{f', by the clock in {zone}' if zone else ''}."]


def _or_all(order: Integers | None) -> Integers | slice:
    return slice(None) if order is None else order


def _sorting(series: Integers, times: Integers) -> Integers | None:
    """A stable order by series and then by time, or None if the rows are in it."""

    def by_series(series: Integers) -> Integers:  # NumPy sorts 16-bit numbers in linear time
        return np.argsort(series.astype(np.uint16) if series.max() < 1 << 16 else series, kind="stable")

    falls = (times[1:] < times[:-1]).nonzero()[0]
    if (series[1:] >= series[:-1]).all():
        if (series[falls] != series[falls + 1]).all():
            return None
    elif not len(falls):
        return by_series(series)
    order = pl.DataFrame({"time": times}).select(pl.arg_sort_by("time", maintain_order=True)).to_series().to_numpy()
    return order[by_series(series[order])].astype(np.int64)


def _fill(numbers: Floats, slots: Integers, some_share: bool) -> Floats:
    """The grid, from rows in order, of which some may share a slot."""
    if slots[-1] + 1 == len(slots) and not some_share:
        return numbers
    grid = np.full((slots[-1] + 1, numbers.shape[1]), np.nan, order="F")
    for column, values in zip(grid.T, numbers.T, strict=True):
        column[slots] = values
    if some_share:
        repeats = np.append(False, slots[1:] == slots[:-1])
        repeats[:-1] |= repeats[1:]
        shared = slots[repeats]
        edges = np.flatnonzero(np.diff(shared, prepend=-1, append=-1))
        for column, values in zip(grid.T, numbers.T, strict=True):
            column[shared[edges[:-1]]] = medians_between(values[repeats], edges)
    return grid
