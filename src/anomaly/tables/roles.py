"""Which columns of a history are keys and which are values, and the layout with a column for each time."""

import re
from collections.abc import Collection, Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from anomaly.errors import InputError
from anomaly.stats.arrays import Integers
from anomaly.tables.cells import first_listed, unused_name
from anomaly.tables.clock import holds_times, is_time_name
from anomaly.tables.columns import dated_text
from anomaly.tables.dates import looks_dated
from anomaly.tables.options import ReadOptions
from anomaly.tables.timeline import find_timeline

ID_NAME = re.compile(r"(?i:(.+[_ .-])?(id|uuid|key|code|sku|zip|nbr)|idx|index|row|rownames|unnamed: \d+)|.*[a-z]I[dD]")
DATE_PART_NAME = re.compile(
    r"(?i)(iso_?|fiscal_?)?(year|yr|quarter|qtr|month|mnth|week|day|hour|hr|minute|weekday|dow|doy)"
    r"([_ ]?(of[_ ]?(year|month|week|day)|num|number|no))?"
)
NUMBERED_NAME = re.compile(r"(\D*)([0-9]{1,9})")
TEXTS = (pl.String, pl.Categorical, pl.Enum)
FEWEST_NUMBERED = 10  # fewer make series too short to judge, and are more likely measures
SAMPLED_ROWS = 30_000
KEYS_AT_ONCE = 1 << 21


def column_names(table: pl.DataFrame, given: object, option: str) -> list[str]:
    """The columns that an option names, forgiving case. Labels need not be text."""
    names, columns = [], dict.fromkeys(table.columns)
    several = isinstance(given, Iterable) and not isinstance(given, str) and str(given) not in columns
    for label in given if several and isinstance(given, Iterable) else [] if given is None else [given]:
        name = str(label)
        matches = [name] if name in columns else [column for column in columns if column.lower() == name.lower()]
        if len(matches) != 1:
            raise InputError(f"{option} {name!r} is not one of the columns: {first_listed(table.columns, 30)}")
        names.append(matches[0])
    return list(dict.fromkeys(names))


def find_values(table: pl.DataFrame, taken: Collection[str]) -> list[str]:
    """The numeric columns that measure something. Failing those, one that only counts up, or booleans."""
    free = [column for column in table if column.name not in taken and column.count()]
    numeric = [column for column in free if column.dtype.is_numeric() and not _is_label(column)]
    measured = [column for column in numeric if not _numbers_rows(column)]
    return [column.name for column in measured or numeric or (one for one in free if one.dtype == pl.Boolean)]


def _is_whole(column: pl.Series) -> bool:
    return column.dtype.is_integer() or (column.dtype.is_float() and (column.drop_nans() % 1 == 0).all())


def _is_label(column: pl.Series) -> bool:
    named = ID_NAME.fullmatch(name := column.name) or DATE_PART_NAME.fullmatch(name)
    return bool(named and _is_whole(column)) or (is_time_name(name) and holds_times(column))


def _numbers_rows(column: pl.Series) -> bool:
    if not column.dtype.is_integer() or len(column) < 3 or column.has_nulls() or column[0] not in (0, 1):
        return False
    return column[-1] - column[0] == len(column) - 1 and bool((np.diff(column.to_numpy()) == 1).all())


def number_series(keys: pl.DataFrame) -> Integers:
    """Each row's series, numbered in order of first appearance. Keys are compared once for each run of rows."""
    changes = np.zeros(keys.height, dtype=bool)
    changes[0] = True
    for key in keys:
        later, earlier = key.slice(1), key.slice(0, len(key) - 1)
        changes[1:] |= (later.ne_missing(earlier) if key.has_nulls() else later != earlier).to_numpy()
    heads = None if 2 * np.count_nonzero(changes) > keys.height else np.flatnonzero(changes)
    runs = keys if heads is None else keys[heads]
    if heads is not None and runs.width == 1 and runs.to_series().n_unique() == len(heads):
        return np.arange(len(heads)).repeat(np.diff(heads, append=keys.height))
    runs = pl.DataFrame({str(number): key for number, key in enumerate(runs)})
    numbers, known = np.empty(runs.height, np.int64), runs.clear()
    for start in range(0, runs.height, KEYS_AT_ONCE):
        # Each part follows the keys seen so far, which keep their numbers.
        part = pl.concat([known, runs.slice(start, KEYS_AT_ONCE)])
        first = part.with_row_index().select(pl.col("index").first().over(runs.columns)).to_series().to_numpy()
        new = first == np.arange(len(first), dtype=first.dtype)
        numbers[start : start + KEYS_AT_ONCE] = (np.cumsum(new) - 1)[first[known.height :]]
        known = part.filter(new) if start + KEYS_AT_ONCE < runs.height else known
    return numbers if heads is None else np.repeat(numbers, np.diff(heads, append=keys.height))


class _Split(NamedTuple):
    """How some keys divide the rows."""

    series: int
    cells: int
    """Distinct pairs of series and time."""
    fill: float
    """The share of the table's times, between its own first and last, that a series has."""


def find_keys(table: pl.DataFrame, times: Integers, taken: Collection[str]) -> list[str]:
    """The text or whole-number columns that tell apart the rows of one time, if times repeat for that reason."""
    if (times[1:] > times[:-1]).all():
        return []
    values = set(find_values(table, taken))
    spoken_for = {*taken, *(values if len(values) == 1 else ())}
    table = pl.DataFrame([column for column in table if column.name not in spoken_for and _could_be_key(column)])
    if not table.width:
        return []
    if len(times) > SAMPLED_ROWS:  # every row of a few times
        picks = times[np.random.default_rng(0).integers(len(times), size=2000)]
        picks = picks[: max(6, SAMPLED_ROWS // np.count_nonzero(times == picks[0]))]
        rows = pl.Series(times).is_in(pl.Series(picks).implode()).arg_true().to_numpy()
        table, times = table[rows], times[rows]
    distinct, ranks = np.unique(times, return_inverse=True)
    if len(distinct) in (1, len(times)):
        return []
    codes = {column.name: number_series(column.to_frame()) for column in table}

    def split(keys: list[str]) -> _Split:
        series = np.zeros(len(ranks), dtype=np.int64)
        for key in keys:
            series = series * (codes[key].max() + 1) + codes[key]
            series = np.unique(series, return_inverse=True)[1] if series.max() > len(ranks) else series
        cells = np.sort(series * len(distinct) + ranks)
        firsts = np.flatnonzero(np.diff(cells // len(distinct), prepend=-1))
        spans = cells[np.append(firsts[1:], len(cells)) - 1] - cells[firsts] + 1
        count = 1 + int(np.count_nonzero(np.diff(cells)))
        return _Split(len(firsts), count, count / spans.sum())

    def helps(key: str, before: _Split, after: _Split) -> bool:
        """A key parts whole series. A remark or a count parts a few rows, or leaves series in tatters."""
        parts_series = after.cells - before.cells >= max(1, after.series - before.series)
        return parts_series and 2 * after.series <= after.cells and (key not in values or after.fill > before.fill / 2)

    keys: list[str] = []
    best = split(keys)
    for key in sorted(codes, key=lambda name: (name in values, codes[name].max())):
        if best.cells < len(times) and helps(key, best, tried := split([*keys, key])):
            keys, best = [*keys, key], tried
    for key in keys[-2::-1]:
        fewer = [other for other in keys if other != key]
        if not helps(key, tried := split(fewer), best):
            keys, best = fewer, tried
    repeats = len(times) - len(distinct)
    is_long = len(times) - best.cells <= 0.1 * repeats and (repeats >= 0.25 * len(times) or best.fill > 0.8)
    return [name for name in codes if name in keys] if is_long and not (values and values <= set(keys)) else []


def find_names(table: pl.DataFrame, taken: Collection[str]) -> list[str]:
    """The first few text or id columns that would part the rows into series of some length."""
    free = (column for column in table if column.name not in taken and _could_be_key(column))
    named = (column for column in free if not column.dtype.is_numeric() or ID_NAME.fullmatch(column.name))
    return list(islice((column.name for column in named if 2 <= column.n_unique() <= len(column) // 8), 3))


def _could_be_key(column: pl.Series) -> bool:
    if column.dtype.is_numeric():
        return _is_whole(column.head(20)) and _is_whole(column)
    return column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean)


def _dated_header(numeric: list[str], total: int) -> tuple[pl.Series, pl.Series] | None:
    """The names that are years or dates, if over half of `total` are, and their times."""
    labels = [name for name in numeric if re.search(r"\d{4}|\d\W\w+\W\d\d", name)]
    if len(labels) < 3 or 2 * len(labels) <= total:
        return None
    names = pl.Series("header", labels)
    years = names.str.contains(r"^(1[5-9]|2[01])\d\d$")
    spelled = names.str.replace(r"^(\d{4})[ _](\d\d)$", "$1-$2").str.replace(r"^(\d{4})[ _](\d\d)[ _]", "$1-$2-")
    timed = years if years.any() else looks_dated(spelled)
    if timed.sum() < 3 or 2 * timed.sum() <= total:
        return None
    names = names.filter(timed)
    times = (
        names.cast(pl.Int64).alias("year")
        if years.any()
        else dated_text(spelled.filter(timed), ReadOptions()).alias("time")
    )
    return None if times.dtype == pl.String else (names, times)


def _numbered_header(table: pl.DataFrame, by: list[str] | None) -> tuple[pl.Series, pl.Series] | None:
    """Names such as w1, w2, ... and their numbers, if they are all the values, and each row has a name but no time."""
    named = [name for name, kind in table.schema.items() if isinstance(kind, TEXTS)] if by is None else by
    numbered = [match for name in (table.columns if named else ()) if (match := NUMBERED_NAME.fullmatch(name))]
    if len(numbered) < FEWEST_NUMBERED:
        return None
    values = set(find_values(table, by or ()))
    numbered = [match for match in numbered if match[0] in values]
    steps = pl.Series("step", [int(match[2]) for match in numbered])
    if not FEWEST_NUMBERED <= len(values) == steps.n_unique() or len({match[1] for match in numbered}) > 1:
        return None
    if table.select(named).n_unique() < table.height or find_timeline(table, None, {*values, *(by or ())}):
        return None
    return pl.Series([match[0] for match in numbered]), steps


def unpivot(table: pl.DataFrame, by: list[str] | None) -> pl.DataFrame | None:
    """Keys, time and value for each cell, row by row, if most numeric columns are named by times or are numbered."""
    numeric = [name for name, kind in table.schema.items() if kind.is_numeric() or kind == pl.Null]
    header = _dated_header([name for name in numeric if name not in (by or ())], len(numeric))
    if header is None and (header := _numbered_header(table, by)) is None:
        return None
    names, times = header
    rest = table.drop(names.to_list())
    keys = [key for key in rest if _could_be_key(key)] if by is None else [table[name] for name in by]
    if by is None:  # a number beside the names is more likely a total than a key
        keys = [key for key in keys if not key.dtype.is_numeric() or _is_label(key)] or keys[:1]
        if not keys or pl.DataFrame(keys).n_unique() < table.height:
            keys.append(pl.int_range(table.height, eager=True).alias(unused_name("series", rest.columns)))
    used = [key.name for key in keys]
    rows, columns = np.divmod(np.arange(table.height * len(names), dtype=np.uint32), len(names))
    cells = table.select(names.to_list()).unpivot()["value"].gather(columns * table.height + rows)
    time = times.gather(columns).alias(unused_name(times.name, used))
    return pl.DataFrame([*(key.gather(rows) for key in keys), time, cells.alias(unused_name("value", used))])
