"""A table of any layout as a collection of series, each with its keys."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.periods import find_periods
from anomaly.tables.cells import listed
from anomaly.tables.panel import Panel, as_panel, keys_of_series
from anomaly.tables.seasons import Period


class Collection(NamedTuple):
    keys: pl.DataFrame
    """One row for each series."""
    grid: Floats
    """[slots, values]. Series i is `grid[edges[i]:edges[i + 1]]`."""
    edges: Integers
    values: list[str]
    times: pl.Series | None
    """For each slot, null in a hole. Series that all have the same times hold them once."""
    period: int | None
    notes: list[str]

    def only(self, series: int) -> "Collection":
        start, stop = self.edges[series : series + 2]
        grid, edges = self.grid[start:stop], np.array([0, stop - start])
        return self._replace(keys=self.keys[int(series)], grid=grid, edges=edges, times=self.times_of(series))

    def times_of(self, series: int) -> pl.Series | None:
        if self.times is None or len(self.times) < len(self.grid):
            return self.times
        return self.times[int(self.edges[series]) : int(self.edges[series + 1])]


def as_collection(
    table: pl.DataFrame,
    *,
    time: str | None,
    value: str | Sequence[str] | None,
    by: str | Sequence[str] | None,
    period: Period,
    timezone: str | None,
) -> Collection:
    """Keys tell series apart. Without keys each value column is a series, or each row if it has a name."""
    panel = as_panel(table, time=time, value=value, by=by, period=period, timezone=timezone)
    if names := _row_names(table, panel):
        count, length = panel.numbers.shape
        values, edges = panel.numbers.reshape(-1, 1), np.arange(count + 1) * length
        periods = find_periods(values, edges) if period is None else panel.periods
        notes = [f"Each row is a series, named by {listed(names)}, with {length:,} columns as its times."]
        notes.append(f"The period is {periods[0]:,}." if periods else "No period is used.")
        return Collection(table.select(names), values, edges, ["value"], None, min(periods, default=None), notes)

    notes, shortest = list(panel.notes), min(panel.periods, default=None)
    if len(panel.periods) > 1:
        notes.append(f"The features describe one season, that of {shortest:,}; --period chooses another.")
    times = _slot_times(panel)
    if not panel.by:
        length, count = panel.grid.shape
        notes.append(f"Each of the {count:,} value columns is a series, of {length:,} times down the rows.")
        keys, edges = pl.DataFrame({"series": panel.values}), np.arange(count + 1) * length
        return Collection(keys, panel.grid.T.reshape(-1, 1), edges, ["value"], times, shortest, notes)
    keys = keys_of_series([panel.table[name] for name in panel.by], panel.series, len(panel.edges) - 1)
    return Collection(keys, panel.grid, panel.edges, panel.values, times, shortest, notes)


def _row_names(table: pl.DataFrame, panel: Panel) -> list[str]:
    """The columns that name each row, if its values are a series. Numbered columns have been unpivoted already."""
    named = panel.time is None and len(panel.values) >= 3 and len(panel.edges) - 1 == table.height
    return panel.by if named else []


def _slot_times(panel: Panel) -> pl.Series | None:
    if panel.time is None:
        return None
    column = panel.table[panel.time]
    if len(panel.grid) == len(column) == len(panel.order) and (panel.slot[1:] > panel.slot[:-1]).all():
        return column
    rows = np.full(len(panel.grid) + 1, len(column), np.uint32)  # a hole takes the null that is added below
    rows[panel.slot] = np.arange(len(column), dtype=np.uint32)  # rows with no time fall on the spare last place
    return column.extend_constant(None, 1).gather(rows[:-1])
