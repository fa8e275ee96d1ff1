"""Dates and times as people write them. Times with an offset become UTC; others keep no zone."""

import re
from collections.abc import Iterator

import polars as pl

from anomaly.tables.cells import CellError, mostly_fits, refuse_first

ISO = re.compile(r"\d{4}-\d\d?-\d\d?(?:([ T])\d\d?:\d\d?(:\d\d?(?:\.(\d+))?)?(.*))?")
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
MONTH_NUMBERS = {name: str(number) for number, name in enumerate(MONTHS, 1)}
MONTH_NUMBERS |= {"q1": "1", "q2": "4", "q3": "7", "q4": "10"}
MONTH = rf"(?<m>{'|'.join(MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
DAY = r"(?<d>\d\d?)(?:st|nd|rd|th|\.)?"
WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEKDAY = rf"(?:(?:{'|'.join(WEEKDAYS)})[a-z]*,? )?"
CLOCK = (
    r"(?:(?:t|,? +| at )(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?\s?(?<half>[ap]m)?"
    r" ?(?<zone>z|(?:utc|gmt)?[-+]\d\d(?::?\d\d)?(?: utc)?|[a-z]{3,4})?)?"
)
# Day and month in either order are read as day first, and swapped once the order is known.
EITHER_ORDER = r"(?<d>\d\d?)[-/](?<m>\d\d?)[-/](?<y>\d{4}|\d\d)"
SPELLINGS = [
    rf"(?i)^{WEEKDAY}{date}{CLOCK}$"
    for date in (
        EITHER_ORDER,
        r"(?<d>\d\d?)\. ?(?<m>\d\d?)\. ?(?<y>\d{4})",
        r"(?<d>\d\d)\.(?<m>\d\d)\.(?<y>\d\d)",
        r"(?<y>\d{4})[-/.](?<m>\d\d?)[-/.](?<d>\d\d?)",
        rf"{DAY}[-/ ]?{MONTH}[-/, ]*(?<y>\d{{4}}|\d\d)",
        rf"{MONTH}[- ]{DAY}[-, ]+(?<y>\d{{4}})",
        rf"(?<y>\d{{4}})[- ]{MONTH}(?:[- ]|$)(?<d>\d\d?)?",
        rf"{MONTH}[- ](?<y>\d{{4}})(?<d>)",
        r"(?<y>[12]\d{3})[-/m](?<m>\d\d)(?<d>)",
        r"(?<m>\d\d?)/(?<y>[12]\d{3})(?<d>)",
        r"(?<y>\d{4})[- ]?(?<m>q[1-4])(?<d>)",
        r"(?<m>q[1-4])[- ](?<y>\d{4})(?<d>)",
    )
]
ANY_SPELLING = re.sub(r"\?<\w+>", "?:", "|".join(SPELLINGS))
SPREADSHEET_DAY_OF_1970 = 25_569
_DAY_NUMBERS, _MINUTES = (SPREADSHEET_DAY_OF_1970, 60_000), (1, 2, 5, 10, 15, 20, 30, 60, 120)
_FEW_CELLS = 1000
_UTC = ("Z", "+00", "+0000", "+00:00")
_DATE_NAME = re.compile(
    r"(?i:timestamp|(.+[_ .-])?(date|date[_ ]?time|day|week|month|quarter|period)([_ ]?(start|end)(ing)?)?|date[_ ].+)"
    r"|.*[a-z](Date|Month)"
)


def looks_dated(text: pl.Series) -> pl.Series:
    return text.str.contains(ANY_SPELLING)


def iso_dates(text: pl.Series) -> pl.Series | None:
    """The quick way, for a column in a single ISO 8601 spelling."""
    if not (first := ISO.fullmatch(next(iter(text.drop_nulls().head(1)), ""))):
        return None
    gap, seconds, fraction, zone = first.groups("")
    start = f"%Y-%m-%d{gap}%H:%M{':%S' if seconds else ''}"
    forms = [f"{start}{'%.f' if seconds else ''}{'%#z' if zone else ''}" if gap else "%Y-%m-%d"]
    if gap and zone in ("", *_UTC) and len(fraction) in (0, 3, 6, 9):  # Polars reads a fixed width seven times as fast
        forms.insert(0, f"{start}{f'.%{len(fraction)}f' if fraction else ''}{zone}")
    for form in dict.fromkeys(forms):
        cells = _distinct(text) if "%.f" in form or "%#z" in form else text
        times = cells.str.strptime(pl.Datetime("us") if gap else pl.Date(), form, strict=False, cache=False)
        if times.null_count() == cells.null_count() and _in_full(cells, times, minutes_last=bool(gap and not seconds)):
            return _for_each(text, cells, times.dt.replace_time_zone("UTC") if form.endswith(_UTC) else times)
    return None


def _distinct(text: pl.Series) -> pl.Series:
    """Each cell once, where a sample shows that many series share their times; otherwise all."""
    if len(text) < 10 * _FEW_CELLS:
        return text
    sample = text.sample(_FEW_CELLS, seed=0).drop_nulls()
    return text.unique(maintain_order=True) if sample.n_unique() < 0.98 * len(sample) else text


def _for_each(text: pl.Series, cells: pl.Series, times: pl.Series) -> pl.Series:
    return times if len(cells) == len(text) else text.replace_strict(cells, times)


def _in_full(text: pl.Series, times: pl.Series, *, minutes_last: bool) -> bool:
    """A format also takes 13-02-21 for the year 13, and 10:4, cut short, for 10:04."""
    if minutes_last and (sizes := text.str.len_bytes()).min() != sizes.max():
        return False
    return (times.to_physical() >= 0).all() or text.str.contains(r"^\D*\d{4}").all()


def written_dates(text: pl.Series, order: str | None) -> pl.Series | None:
    """The column as dates or times, or None if it is text.

    Where one format reads every cell, a cell of each day is enough to weigh the order and to check that format.
    """
    for of_cells in _in_one_format(cells := _distinct(text)) if len(text) > _FEW_CELLS else ():
        times = _for_each(text, cells, of_cells)
        telling = times.dt.date().arg_unique()
        try:
            checked = _cell_by_cell(text.gather(telling), order)
        except CellError as error:
            raise CellError(error.column, telling[error.position], error.problem) from None
        if checked is not None and checked.equals(times.gather(telling).cast(checked.dtype)):
            return times.cast(checked.dtype)
    return _cell_by_cell(text, order)


def _in_one_format(text: pl.Series) -> Iterator[pl.Series]:
    """The times by the format of the first cell, with the day and month in either order, if it reads them all."""
    cell = next(iter(text.drop_nulls().head(1)), "")
    matches = (re.match(spelling.replace("?<", "?P<"), cell) for spelling in SPELLINGS)
    if not (first := next(filter(None, matches), None)) or (first["zone"] or "z").lower() not in ("z", "utc", "gmt"):
        return
    if not looks_dated(text).all():  # a format would also take a clock that was cut short
        return
    orders = [("%d", "%m"), ("%m", "%d")] if first["m"].isdigit() else [("%d", "%b")]
    seconds = "%S%.f" if "." in (first["second"] or "") else "%S"
    clock = {"hour": "%I" if first["half"] else "%H", "minute": "%M", "second": seconds, "half": "%p"}
    for day, month in orders:
        form, fields = cell, clock | {"d": day, "m": month, "y": "%Y" if len(first["y"]) == 4 else "%y"}
        for name in sorted(filter(first.group, fields), key=first.start, reverse=True):
            form = form[: first.start(name)] + fields[name] + form[first.end(name) :]
        for part in (text.gather_every(len(text) // 100 + 1), text):
            times = part.str.strptime(pl.Datetime("us"), form, strict=False, cache=False)
            if times.null_count() > part.null_count():
                break
        else:
            yield times


def _cell_by_cell(text: pl.Series, order: str | None) -> pl.Series | None:
    parts = _split(text)
    if not mostly_fits(text, parts["y"].is_not_null()):
        return None
    either = text.str.contains(rf"(?i)^{WEEKDAY}\d\d?[-/.] ?\d\d?[-/.]")
    day, month = parts["d"].cast(pl.Int32, strict=False), parts["m"].cast(pl.Int32, strict=False)
    day_first, month_first = (either & (day > 12)).sum(), (either & (month > 12)).sum()
    inferred = order in (None, "either")
    if order == "mdy" or (inferred and month_first > day_first):
        parts = parts.with_columns(d=parts["m"].zip_with(either, parts["d"]), m=parts["d"].zip_with(either, parts["m"]))
    times = _assemble(parts).alias(text.name)
    if inferred and times.count() * 2 < text.count() and parts["hour"].count() == 0:
        return None  # codes that only look like dates
    if order is None and not day_first and not month_first:
        doubtful = text.str.contains(rf"(?i)^{WEEKDAY}{EITHER_ORDER}") & (day != month)
        refuse_first(text, doubtful, "could be day or month first: pass --date-order dmy or --date-order mdy")
    if order is None and day_first and day.n_unique() < parts["y"].n_unique():
        short_year = either & parts["y"].str.contains(r"^([0-2]\d|3[01])$")
        refuse_first(text, short_year, "could start with the year: write it in full, or pass --date-order dmy")
    zoned = parts["zone"].is_not_null()
    if zoned.any():
        refuse_first(text, times.is_not_null() & ~zoned, "has no UTC offset, but other times in its column do")
    unread = times.is_null() & text.is_not_null()
    refuse_first(text, unread & zoned, "is not a valid time with Z or an offset such as +01:00")
    refuse_first(text, unread & either, "is not a valid date in its column's order: see --date-order")
    refuse_first(text, unread, "is not a date like the rest of its column: correct or empty the cell")
    if parts["hour"].count() == 0:
        return times.dt.date()
    return times if zoned.any() else times.dt.replace_time_zone(None)


def _split(text: pl.Series) -> pl.DataFrame:
    """Each cell's year, month, day and clock fields, by whichever spelling it has."""
    fields = ["y", "m", "d", "hour", "minute", "second", "half", "zone"]
    parts = pl.DataFrame(schema=dict.fromkeys(fields, pl.String)).clear(len(text))
    for spelling in SPELLINGS:
        if parts["y"].null_count() > text.null_count() and text.str.contains(spelling).any():
            found = text.str.to_lowercase().str.extract_groups(spelling).struct.unnest()
            parts = parts.select(pl.col(name).fill_null(found[name]) for name in fields)
    return parts


def _assemble(parts: pl.DataFrame) -> pl.Series:
    year, hour = pl.col("y").cast(pl.Int32, strict=False), pl.col("hour").cast(pl.Int32, strict=False)
    afternoon = (pl.col("half") == "pm").cast(pl.Int32)
    iso = pl.format(
        "{}-{}-{} {}:{}:{}{}",
        pl.when(year < 69).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year),
        pl.col("m").replace(MONTH_NUMBERS),
        pl.col("d").replace("", None).fill_null("1"),
        pl.coalesce(hour % 12 + 12 * afternoon, hour, 0),
        pl.col("minute").fill_null("00"),
        pl.col("second").str.replace(",", ".").fill_null("00"),
        pl.col("zone").fill_null("z").str.replace(r"^(z|utc|gmt)$", "+00").str.replace(r" ?(utc|gmt)", ""),
    )
    return parts.select(iso.str.to_datetime("%Y-%m-%d %H:%M:%S%.f%#z", time_unit="us", strict=False)).to_series()


def named_for_dates(name: str) -> bool:
    return name.lower() == "time" or bool(_DATE_NAME.fullmatch(name))


def numbered_dates(numbers: pl.Series) -> pl.Series:
    """Read 20240131, or a spreadsheet's day 45322, as a date where the column's name says it is one."""
    name = numbers.name.lower()
    if not named_for_dates(numbers.name) or not numbers.dtype.is_numeric() or not numbers.count():
        return numbers
    if name in ("time", "timestamp") and _are_days_by_a_clock(numbers):
        return _from_day_numbers(numbers)
    if name == "time":
        return numbers
    if name not in ("date", "datetime", "timestamp") and not _keeps_a_calendar(numbers):
        return numbers
    if numbers.is_between(1900_01_01, 2100_01_01).all():
        dates = numbers.cast(pl.String).str.to_date("%Y%m%d", strict=False)
        return dates if dates.count() == numbers.count() else numbers
    if not numbers.is_between(*_DAY_NUMBERS).all():
        return numbers
    if name == "timestamp":
        advice = "could be a spreadsheet's day number: rename the column to 'date' if so, else to 'time'"
        refuse_first(numbers.cast(pl.String), numbers.is_not_null(), advice)
    return _from_day_numbers(numbers)


def _from_day_numbers(numbers: pl.Series) -> pl.Series:
    seconds = ((numbers - SPREADSHEET_DAY_OF_1970) * 86_400.0).round().cast(pl.Int64)
    times = (seconds * 1_000_000).cast(pl.Datetime("us"))
    return times.dt.date() if numbers.dtype.is_integer() else times


def _are_days_by_a_clock(numbers: pl.Series) -> bool:
    """Elapsed seconds may be as large, but do not lie a 288th apart, as the days of five-minute data do."""
    if not numbers.is_between(*_DAY_NUMBERS).all():
        return False
    minutes = _gaps(numbers) * 1440
    return len(minutes) >= 2 and any(
        ((minutes / step - 1).abs() < 0.02).sum() >= 0.7 * len(minutes) for step in _MINUTES
    )


def _keeps_a_calendar(numbers: pl.Series) -> bool:
    """Amounts may be named `sales_per_month` too, but dates lie mostly a day, week, month, quarter or year apart."""
    gaps = _gaps(numbers)
    steps = [(0, 1), (7, 7), (14, 14), (28, 31), (89, 92), (365, 366)]
    return len(gaps) >= 2 and any(gaps.is_between(*step).sum() >= 0.7 * len(gaps) for step in steps)


def _gaps(numbers: pl.Series) -> pl.Series:
    return numbers.drop_nulls().unique().sort().diff().drop_nulls()
