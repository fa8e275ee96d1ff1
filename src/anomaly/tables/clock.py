"""Which column of a table is its clock."""

import re

import polars as pl

from anomaly.errors import InputError
from anomaly.tables.cells import first_listed, listed

TIME_NAME = re.compile(r"(?i)(.+[_ ])?(t|ts|time|timestamp|date|datetime|epoch|unix|unixtime)([_ ]\(?(s|ms|utc)\)?)?")
CLOCK_NAME = re.compile(r"(?i)(local[_ ]?)?(time|hour|hr|clock|time[_ ]?of[_ ]?day|(uhr)?zeit|heure|hora)([_ ].*)?")
TIME_OF_DAY = r"(?i)^([01]?[0-9]|2[0-4]):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))? ?([ap]m)?$"
UNIX_SECONDS = (631_152_000, 4_102_444_800)  # 1990 to 2100


def is_time_name(name: str) -> bool:
    return TIME_NAME.fullmatch(name) is not None


def find_time_column(table: pl.DataFrame, requested: str | None = None) -> str | None:
    """The requested column, else one named timestamp, else the only one that holds times, else None."""
    if requested in table.columns:
        return requested
    candidates = [name for name in table.columns if name.lower() == (requested or "timestamp").lower()]
    if requested is not None and not candidates:
        raise InputError(f"--time {requested!r} is not one of the columns: {first_listed(table.columns, 30)}")
    candidates = candidates or [column.name for column in table if holds_times(column)]
    if len(candidates) > 1:
        raise several_times(candidates)
    return candidates[0] if candidates else None


def several_times(names: list[str]) -> InputError:
    return InputError(f"several columns could be the time, {listed(names)}: choose one with --time")


def holds_times(column: pl.Series) -> bool:
    if isinstance(kind := column.dtype, (pl.Date, pl.Datetime)):
        return True
    return is_time_name(column.name) and kind.is_numeric() and unix_unit(column, (1e6, 1e3)) is not None


def unix_unit(column: pl.Series, units: tuple[float, ...] = (1e6, 1e3, 1.0, 1e-3)) -> float | None:
    """The microseconds in one count, if the numbers are plausible Unix times in one of these units."""
    numbers = column.cast(pl.Float64)
    low, high = numbers.min(), numbers.max()
    if not (isinstance(low, float) and isinstance(high, float)):
        return None
    earliest, latest = UNIX_SECONDS
    return next((unit for unit in units if earliest <= low * unit / 1e6 and high * unit / 1e6 <= latest), None)


def with_time_of_day(days: pl.Series, others: list[pl.Series]) -> tuple[pl.Series, list[str]]:
    """Dates joined with the one other column that holds their time of day, and its name. Else the dates alone."""
    if days.dtype not in (pl.Date, pl.Datetime) or getattr(days.dtype, "time_zone", None):
        return days, []
    named = [column for column in others if CLOCK_NAME.fullmatch(column.name)]
    clocks = [clock for column in named if (clock := _since_midnight(column)) is not None]
    if len(clocks) != 1 or (days.dtype != pl.Date and (days.dt.truncate("1d") != days).any()):
        return days, []
    return days.cast(pl.Datetime("us")) + clocks[0].cast(pl.Duration("us")), [clocks[0].name]


def _since_midnight(column: pl.Series) -> pl.Series | None:
    """In microseconds."""
    if column.dtype == pl.Time:
        return column.cast(pl.Int64) // 1000
    if column.dtype.is_integer() and column.name.lower() in ("hour", "hr"):
        return column.cast(pl.Int64) * 3_600_000_000 if column.count() and column.is_between(0, 24).all() else None
    if column.dtype not in (pl.String, pl.Categorical) or not column.count():
        return None
    if not (distinct := column.unique().cast(pl.String)).str.contains(TIME_OF_DAY).all():
        return None
    hour, minute, second, half = distinct.str.to_lowercase().str.extract_groups(TIME_OF_DAY).struct.unnest()
    hours = hour.cast(pl.Int64)
    hours = (hours % 12 + (half == "pm").cast(pl.Int64) * 12).fill_null(hours)
    seconds = (hours * 60 + minute.cast(pl.Int64)) * 60 + second.cast(pl.Float64).fill_null(0)
    return column.replace_strict(distinct, (seconds * 1e6).round().cast(pl.Int64))
