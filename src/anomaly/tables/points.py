"""The rows of a table as points for a live model."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from anomaly.errors import InputError
from anomaly.tables.clock import find_time_column, with_time_of_day


def table_points(table: pl.DataFrame, time: str | None) -> Iterator[dict[str, Any]]:
    """One JSON-ready dict per row, with the `time` column under "timestamp".

    The whole table is checked by the call itself, before any point is handed out.
    """
    time = None if time is None else find_time_column(table, time)
    if time is not None:
        joined, clock = with_time_of_day(table[time], table.drop(time).get_columns())
        table = table.with_columns(joined).drop(clock)
    points = pl.DataFrame([_json_ready(column) for column in table])
    if time is not None:
        if time != "timestamp" and "timestamp" in table.columns:
            raise InputError(f"--time is {time!r}, so the column named 'timestamp' needs another name")
        if points[time].has_nulls():
            row = points[time].is_null().arg_true()[0] + 1
            raise InputError(f"data row {row} (not counting the header) has no time in column {time!r}")
        points = points.rename({time: "timestamp"})
    return points.iter_rows(named=True)


def _json_ready(column: pl.Series) -> pl.Series:
    kind = column.dtype
    if isinstance(kind, pl.Datetime):
        return column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if kind.time_zone else ""))
    if kind.is_temporal():
        return column.dt.to_string("iso")
    if kind.is_float() or kind.is_decimal():
        return column.cast(pl.Float64).fill_nan(None)
    return column
