"""The time of each row of a history: which columns tell it, and what it is as a whole number."""

import re
from collections.abc import Collection
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import polars as pl

from anomaly.errors import InputError, SettingError
from anomaly.stats.arrays import Integers
from anomaly.tables.cells import listed, unused_name
from anomaly.tables.clock import holds_times, several_times, unix_unit, with_time_of_day
from anomaly.tables.columns import dated_text
from anomaly.tables.dates import MONTH_NUMBERS, numbered_dates
from anomaly.tables.options import ReadOptions
from anomaly.tables.steps import DAY, HOUR, WEEK, YEAR

YEAR_NAME = re.compile(r"(?i)year|yr|yyyy|(fiscal|calendar)[_ ]?year")
COUNTER_NAME = re.compile(r"(?i)t|ts|time|date|step|time_?step|tick|period|epoch|second|minute|hour|day|week|month")
WRAPS_AT = {"second": 60, "minute": 60, "hour": 24, "day": 31, "week": 53, "month": 12}


class Timeline(NamedTuple):
    column: pl.Series
    parts: list[str]
    """The table's columns that it comes from."""


class Clock(NamedTuple):
    """Times as whole numbers: microseconds if `dated`. Rows with no time hold 0."""

    elapsed: Integers
    local: Integers
    """By the clock on the wall. The same array as `elapsed` where no zone changes its offset."""
    dated: bool
    zone: str | None = None


def find_timeline(table: pl.DataFrame, requested: str | None, taken: Collection[str]) -> Timeline | None:
    """The time column, joined with those that hold the rest of the time. Columns in `taken` have other roles."""
    free = [column for column in table if column.name not in taken]
    column = table[requested] if requested is not None else _choose(free)
    if column is None:
        return None
    name = column.name
    others = [other for other in free if other.name != name]
    joined, parts = _with_date_parts(column, others) if _holds_years(column) else (column, [])
    joined, clock = with_time_of_day(joined, [other for other in others if other.name not in parts])
    parts = [name, *parts, *clock]
    if requested is None and joined.dtype.is_temporal() and joined.count() > 1 and _is_constant(joined):
        return None
    return Timeline(joined.alias(unused_name(" ".join(parts), table.columns)) if len(parts) > 1 else column, parts)


def _choose(columns: list[pl.Series]) -> pl.Series | None:
    found = [column for column in columns if holds_times(column) or _holds_years(column)]
    found = [column for column in columns if column.name.lower() == "timestamp"] or found
    if len(found) > 1:  # one that never changes, such as the day of an export, cannot be the clock
        found = [column for column in found if not _is_constant(column)] or found[:1]
    if len(found) > 1:
        found.sort(key=lambda column: (_holds_years(column), column.dtype == pl.Date, column.dtype.is_numeric()))
        if not all(_tell_the_same(found[0], other) for other in found[1:]):
            raise several_times([column.name for column in columns if any(column is one for one in found)])
    return next(iter(found or filter(_counts_time, columns)), None)


def _is_constant(column: pl.Series) -> bool:
    if column.dtype.is_temporal() and not column.has_nulls() and len(set(_whole(column.slice(0, 2)).tolist())) > 1:
        return False
    numbers = column.to_physical()
    return numbers.min() == numbers.max()


def _holds_years(column: pl.Series) -> bool:
    if not (YEAR_NAME.fullmatch(column.name) and column.dtype.is_numeric()):
        return False
    years = column.cast(pl.Float64).drop_nulls().drop_nans().to_numpy()
    return bool(len(years) and years.min() >= 1 and years.max() <= 9999 and (years == np.rint(years)).all())


def _counts_time(column: pl.Series) -> bool:
    """A column such as `t` or `day` that only rises, or whose values are evenly spaced and do not wrap round."""
    if column.dtype in (pl.Duration, pl.Time) and column.is_sorted():
        return True
    if not (COUNTER_NAME.fullmatch(column.name) and column.dtype.is_numeric()):
        return False
    values = column.cast(pl.Float64).drop_nulls().drop_nans()
    gaps = np.diff(values.unique().sort().to_numpy())
    if len(gaps) < 2 or not np.isfinite(gaps).all():
        return False
    rises = np.diff(values.to_numpy())
    in_step = np.count_nonzero(np.isclose(gaps, gaps.min())) >= 0.9 * len(gaps)
    in_order = np.count_nonzero(rises < 0) <= 0.25 * len(rises) or len(gaps) == len(rises)
    wraps = values.to_numpy().max() <= WRAPS_AT.get(column.name.lower(), -1)
    return bool((rises > 0).all() or (in_step and in_order and not (wraps and (rises < 0).any())))


def _tell_the_same(fine: pl.Series, coarse: pl.Series) -> bool:
    known = fine.is_not_null() & coarse.is_not_null()
    first, second = read_clock(fine.filter(known), None), read_clock(coarse.filter(known), None)
    if _holds_years(coarse):  # years of whole weeks, and fiscal years, start a little off
        return bool((np.abs(first.local - second.local - YEAR // 2) < 1.5 * YEAR).all())
    pairs = (
        (first.elapsed, second.elapsed),
        (first.local, second.local),
        (first.local // DAY * DAY, second.local),
        (first.local, second.local // DAY * DAY),
    )
    return any(np.array_equal(*pair) for pair in pairs)


def _with_date_parts(years: pl.Series, others: list[pl.Series]) -> tuple[pl.Series, list[str]]:
    """Years with a month and perhaps a day, or with a week or a quarter, as dates."""
    named = {column.name.lower(): column for column in others}

    def part(name: str, most: int) -> pl.Series | None:
        column = named.get(name)
        if column is None or not (column.dtype.is_numeric() or column.dtype in (pl.String, pl.Categorical, pl.Enum)):
            return None
        if not column.dtype.is_numeric():
            words = {f"q{number}": str(number) for number in range(1, 5)} if name == "quarter" else MONTH_NUMBERS
            column = column.cast(pl.String).str.to_lowercase().str.head(3).replace(words)
        numbers = column.cast(pl.Int64, strict=False)
        return numbers if numbers.count() == column.count() > 0 and numbers.is_between(1, most).all() else None

    month, day, week, quarter = part("month", 12), part("day", 31), part("week", 53), part("quarter", 4)
    year = years.cast(pl.Int64, strict=False)
    if week is not None and (month is None or day is None):
        fourth = _first_days(year, year * 0 + 1) + 3  # 4 January is always in week 1
        days, used = fourth - (fourth + 3) % 7 + (week - 1) * (WEEK // DAY), [week]
    elif month is not None:
        days, used = _first_days(year, month), [month]
        if day is not None:
            days, used = days + day - 1, [month, day]
            if (wrong := days.cast(pl.Date).dt.day() != day).any():
                raise InputError(f"data row {wrong.arg_true()[0] + 1}, column {day.name!r}: the month has no such day")
    elif quarter is not None:
        days, used = _first_days(year, quarter * 3 - 2), [quarter]
    else:
        return years, []
    return days.cast(pl.Int32).cast(pl.Date), [column.name for column in used]


def _first_days(year: pl.Series, month: pl.Series) -> pl.Series:
    return pl.select(pl.date(pl.lit(year), pl.lit(month), 1)).to_series().cast(pl.Int64)


def check_zone(timezone: str | None) -> None:
    try:
        if timezone is not None:
            ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError, TypeError):
        raise SettingError(f"--timezone {timezone!r} is not a known zone, such as Europe/Paris or UTC") from None


def read_clock(column: pl.Series, timezone: str | None) -> Clock:
    """Times without a zone are taken to be local already."""
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        column = dated_text(column.cast(pl.String), ReadOptions())
    column = _packed_dates(column)
    if column.dtype.is_numeric():
        if _holds_years(column):
            times = (_whole(column) - 1970) * YEAR
            return Clock(times, times, True)
        unit = unix_unit(column) if holds_times(column) or column.dtype.is_integer() else None
        if unit is None:
            times = _whole(column) if column.dtype.is_integer() else _scaled(column)
            return Clock(times, times, False)
        micros = column.cast(pl.Int64) // 1000 if unit < 1 else (column.cast(pl.Float64) * unit).round()
        column = micros.cast(pl.Int64, strict=False).cast(pl.Datetime("us", "UTC"))
    kind = column.dtype
    if not kind.is_temporal():
        example = listed([str(cell)[:40] for cell in column.drop_nulls().head(1)])
        raise InputError(f"column {column.name!r} holds no times ({example}): choose another with --time")
    times = _micros(column)
    if not isinstance(kind, pl.Datetime) or kind.time_zone is None or (timezone or kind.time_zone) == "UTC":
        return Clock(times, times, True)
    zone = timezone or kind.time_zone
    return Clock(times, _wall_clock(times, zone), True, zone)


def _packed_dates(column: pl.Series) -> pl.Series:
    """Whole numbers that all read as 20240131, or all as 202401, are dates."""
    if column.dtype.is_integer():
        for numbers in (column.cast(pl.Int64, strict=False), column.cast(pl.Int64, strict=False) * 100 + 1):
            if numbers.is_between(1900_01_01, 2100_01_01).all():
                dates = numbered_dates(numbers.alias("date")).alias(column.name)
                return dates if dates.dtype == pl.Date else column
    return column


def _whole(column: pl.Series) -> Integers:
    """Times in their own units, and 0 for none."""
    if isinstance(column.dtype, pl.Datetime | pl.Date) and not column.has_nulls():
        return column.to_numpy().view(np.int64)
    numbers = column.to_physical().cast(pl.Int64, strict=False)
    return (numbers.fill_null(0) if numbers.has_nulls() else numbers).to_numpy()


def _micros(column: pl.Series) -> Integers:
    times, unit = _whole(column), getattr(column.dtype, "time_unit", "ns")
    if column.dtype == pl.Date:
        return times * DAY
    return times if unit == "us" else times // 1000 if unit == "ns" else times * 1000


def _scaled(column: pl.Series) -> Integers:
    """Fractional times, to twelve digits."""
    numbers = column.cast(pl.Float64).fill_nan(None).fill_null(0).to_numpy()
    if np.isinf(numbers).any():
        raise InputError(f"data row {np.isinf(numbers).argmax() + 1}, column {column.name!r}: the time is infinite")
    digits = np.ceil(np.log10(np.abs(numbers).max(initial=1e-200)))
    return np.asarray(np.rint(numbers * 10.0 ** (12 - digits)), dtype=np.int64)


def _wall_clock(times: Integers, zone: str) -> Integers:
    """Offsets change on a quarter of an hour, so a long column needs the zone's rules only once for each."""
    quarter = HOUR // 4
    first, last = times.min() // quarter, times.max() // quarter
    looked_up = times if last - first >= len(times) else np.arange(first, last + 1) * quarter
    zoned = pl.Series(looked_up).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    offsets = _whole(zoned.dt.replace_time_zone(None)) - looked_up
    return times + (offsets if looked_up is times else offsets[times // quarter - first])
