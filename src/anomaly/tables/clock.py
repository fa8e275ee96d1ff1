"""Which column of a table is its clock."""

import re

import polars as pl

from anomaly.errors import InputError
from anomaly.tables.cells import listed

TIME_NAME = re.compile(r"(?i)(.+[_ ])?(t|ts|time|timestamp|date|datetime|epoch|unix|unixtime)([_ ]\(?(s|ms|utc)\)?)?")
UNIX_SECONDS = (631_152_000, 4_102_444_800)  # 1990 to 2100


def is_time_name(name: str) -> bool:
    return TIME_NAME.fullmatch(name) is not None


def find_time_column(table: pl.DataFrame, requested: str | None = None) -> str | None:
    """The requested column, else one named timestamp, else the only one that holds times, else None."""
    if requested in table.columns:
        return requested
    candidates = [name for name in table.columns if name.lower() == (requested or "timestamp").lower()]
    if requested is not None and not candidates:
        raise InputError(f"--time {requested!r} is not one of the columns: {listed(table.columns)}")
    candidates = candidates or [column.name for column in table if _holds_times(column)]
    if len(candidates) > 1:
        raise InputError(f"several columns could be the time, {listed(candidates)}: choose one with --time")
    return candidates[0] if candidates else None


def _holds_times(column: pl.Series) -> bool:
    if column.dtype in (pl.Date, pl.Datetime):
        return True
    if not (column.dtype.is_numeric() and is_time_name(column.name) and column.count()):
        return False
    earliest, latest = UNIX_SECONDS
    return any(column.cast(pl.Float64).is_between(earliest * unit, latest * unit).all() for unit in (1, 1000))
