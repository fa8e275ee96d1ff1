"""A table of any layout as series on a regular grid."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from unicodedata import normalize

import numpy as np
import polars as pl

from anomaly.errors import InputError
from anomaly.stats.arrays import Floats, Integers
from anomaly.tables.cells import first_listed, listed
from anomaly.tables.placing import Placing, place_rows
from anomaly.tables.roles import TEXTS, column_names, find_keys, find_names, find_values, number_series, unpivot
from anomaly.tables.seasons import Period
from anomaly.tables.senders import keep_their_levels, names_senders, take_turns
from anomaly.tables.steps import HOUR, Step
from anomaly.tables.summer_time import summer_offsets, summer_time_note
from anomaly.tables.timeline import Clock, check_zone, find_timeline, read_clock
from anomaly.tables.whole import whole

_MOST_SPELLINGS = 10_000


@dataclass(frozen=True, eq=False)
class Panel:
    """Series end to end on a regular grid, and where each row of the table lies on it. Do not write to the arrays."""

    table: pl.DataFrame
    """The key, time and value columns as they came. A time joined from several columns follows its parts."""
    by: list[str]
    time: str | None
    values: list[str]
    unpivoted: bool
    """Whether the input had a column for each time, so that `table` has a row for each of its cells."""
    numbers: Floats
    """[rows, values], NaN where missing. Here and in `grid`, each column lies in one piece."""
    series: Integers
    """Each row's series, numbered in order of first appearance."""
    local_times: Integers | None
    """Each row's microseconds since 1970 by the clock on the wall; None without dates."""
    zone_offsets: Integers | None
    """How far each row's local clock is ahead of its time; None without a zone or summer time."""
    slot: Integers
    """Each row's place on the grid, or -1 if it has no time."""
    order: Integers
    """The rows that have a slot, by series and then by time, so that their slots never fall."""
    grid: Floats
    """[slots, values], NaN in holes. Rows that share a slot put their median there."""
    edges: Integers
    """Series i is `grid[edges[i]:edges[i + 1]]`."""
    periods: tuple[int, ...]
    """Those given, or else those that the data shows."""
    calendar_periods: tuple[int, ...]
    """Those given, or else those that the step suggests."""
    step: Step
    notes: list[str]


def as_panel(
    table: pl.DataFrame,
    *,
    time: str | None = None,
    value: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    period: Period = None,
    timezone: str | None = None,
    seasonal: bool = True,
    summer_time: bool = False,
) -> Panel:
    """Lay out a table as series, inferring whatever is left out. `by=[]` says that there is one series.

    Unless `seasonal`, periods are sought only where they shape the grid: across shortened gaps, or in a time zone.
    With `summer_time`, a series whose days move with it gets a clock that does too.

    >>> panel = as_panel(pl.DataFrame({"year": [2001, 2000, 2003], "sales": [5, 4, 7]}))
    >>> panel.slot.tolist(), panel.grid[:, 0].tolist()
    ([1, 0, 3], [4.0, 5.0, nan, 7.0])
    """
    check_zone(timezone)
    if table.is_empty():
        raise InputError("the table has no rows of data")
    keys, named_time, values = given_roles(table, time, value, by)
    notes = []
    cells = None if named_time or values else unpivot(table, None if by is None else keys)
    if cells is not None:
        notes.append(f"Each row is a series, with {cells.height // table.height:,} times as columns.")
        table, keys, named_time, values = cells, cells.columns[:-2], cells.columns[-2:-1], cells.columns[-1:]

    timeline = find_timeline(table, next(iter(named_time), None), {*keys, *values})
    parts, clock, timed = [], None, None
    if timeline is None:
        notes.append("There is no time column, so row order is time.")
    else:
        parts, clock = timeline.parts, read_clock(timeline.column, timezone)
        timed = _timed_rows(timeline.column)
        if not named_time or len(parts) > 1:
            notes.append(time_note(parts))
        if by is None and cells is None:
            rows, elapsed = (table, clock.elapsed) if timed is None else (table[timed], clock.elapsed[timed])
            keys = find_keys(rows, elapsed, {*parts, *values})
    if not values:
        values, note = inferred_values(table, [*parts, *keys])
        notes.append(note)

    measured = [table.get_column(name) for name in values]
    numbers = as_numbers(measured)
    series = series_numbers(table, keys)
    placed = place_rows(numbers, series, clock, timed, period, seasonal)
    if clock and by is None and not keys and not placed.is_tight:
        # Senders that each keep their own beat, or none, never share a time, and look irregular together.
        doubt: list[str] = []
        for key in find_names(table, {*parts, *values}):
            parted = series_numbers(table, [*keys, key])
            tried, mixed = place_rows(numbers, parted, clock, timed, period, seasonal), take_turns(parted, placed.order)
            if tried.is_tight or (mixed and names_senders(key)):
                keys, series, placed, doubt = [*keys, key], parted, tried, []
            elif mixed and not doubt and keep_their_levels(numbers, parted, placed.order):
                doubt = [f"The values differ by {key!r}. If that tells series apart, name it with --by."]
            if placed.is_tight:
                break
        notes += doubt
    if clock and clock.zone and period is None and not placed.periods and (placed.step.size or HOUR) < HOUR:
        # With no season to keep in phase, the hour that a clock repeats need not share its slots.
        placed = place_rows(numbers, series, Clock(clock.elapsed, clock.elapsed, True), timed, period, seasonal)
    if clock and summer_time:
        summer = summer_offsets(numbers, series, clock, placed)
        if moved := whole().total(0 if summer is None else len(np.bincount(series[summer != 0]).nonzero()[0])):
            clock = clock._replace(local=clock.local + (0 if summer is None else summer))
            # The hour that this clock skips or repeats is no fault of the table's.
            placed = place_rows(numbers, series, clock, timed, period, seasonal)._replace(row_notes=placed.row_notes)
            notes.append(summer_time_note(int(moved) if keys else None))
    if keys:
        spellings = _spellings([table[name] for name in keys], placed, series)
        notes += whole().noted(partial(_series_notes, keys=keys), spellings)
    times = [] if timeline is None or len(parts) == 1 else [timeline.column]
    kept = pl.DataFrame([*(table[name] for name in (*keys, *parts)), *times, *measured])
    name = None if timeline is None else timeline.column.name
    offsets = clock.local - clock.elapsed if clock and clock.local is not clock.elapsed else None
    local = clock.local if clock and clock.dated else None
    notes += placed.notes + placed.row_notes
    return Panel(kept, keys, name, values, cells is not None, numbers, series, local, offsets, *placed[:7], notes)


def given_roles(table: pl.DataFrame, time: object, value: object, by: object) -> tuple[list[str], list[str], list[str]]:
    """The key, time and value columns that the options name."""
    keys, values = column_names(table, by, "--by"), column_names(table, value, "--value")
    named_time = column_names(table, None if time is None else [time], "--time")
    if twice := [name for name, uses in Counter([*keys, *named_time, *values]).items() if uses > 1]:
        raise InputError(f"column {twice[0]!r} can be only one of --time, --value and --by")
    return keys, named_time, values


def time_note(parts: list[str]) -> str:
    return f"The time is {' with '.join(map(repr, parts))}."


def inferred_values(table: pl.DataFrame, taken: list[str]) -> tuple[list[str], str]:
    """The value columns, and a note that names them."""
    if not (values := find_values(table, taken)):
        raise InputError(f"no numeric column to judge among {listed(table.columns[:30])}: name one with --value")
    return values, f"The value{'s are' if len(values) > 1 else ' is'} {first_listed(values, 8)}."


def _series_notes(parts: Sequence[tuple[int, list[list[str | None]]]], keys: list[str]) -> list[str]:
    """From each part's count of series, and the spellings in each of its keys."""
    count = sum(part[0] for part in parts)
    notes = [f"There {'is' if count == 1 else 'are'} {count:,} series, by {listed(keys)}."]
    for at, key in enumerate(keys if count <= _MOST_SPELLINGS else ()):
        names = (name for _, spellings in parts for name in spellings[at] if name is not None)
        plain = {name: normalize("NFKC", name).casefold().strip(" .") for name in names}
        seen: dict[str, str] = {}
        for name in sorted(plain) if len(set(plain.values())) < len(plain) else ():
            if (first := seen.setdefault(plain[name], name)) != name:
                notes.append(
                    f"In {key!r}, {first!r} and {name!r} are different series: spell them alike if they are one."
                )
                break
    return notes


def _spellings(keys: list[pl.Series], placed: Placing, series: Integers) -> tuple[int, list[list[str | None]]]:
    count = len(placed.edges) - 1
    if count > _MOST_SPELLINGS:
        return count, []
    return count, [key.to_list() if key.dtype in TEXTS else [] for key in keys_of_series(keys, series, count)]


def keys_of_series(keys: list[pl.Series], series: Integers, count: int) -> pl.DataFrame:
    """A row for each of the `count` series."""
    rows, heads = np.zeros(count, np.uint32), np.append(0, (series[1:] != series[:-1]).nonzero()[0] + 1)
    rows[series[heads]] = heads  # any row of a series has its keys
    return pl.DataFrame(keys)[rows]


def _timed_rows(column: pl.Series) -> Integers | None:
    """None if every row has a time."""
    column = column.fill_nan(None) if column.dtype.is_float() else column
    if not column.count():
        raise InputError(f"column {column.name!r} holds no times: choose another with --time")
    return np.flatnonzero(column.is_not_null().to_numpy()) if column.has_nulls() else None


def series_numbers(table: pl.DataFrame, keys: list[str]) -> Integers:
    for name in keys:
        if table[name].dtype.is_nested() or table[name].dtype == pl.Object:
            raise InputError(f"column {name!r} holds {table[name].dtype} values, which --by cannot group")
    return number_series(pl.DataFrame([table[name] for name in keys])) if keys else np.zeros(table.height, np.int64)


def as_numbers(columns: list[pl.Series]) -> Floats:
    """[rows, columns], with each column in one piece."""
    numbers = np.empty((len(columns), len(columns[0])))
    for at, column in enumerate(columns):
        if not ((kind := column.dtype).is_numeric() or kind in (pl.Boolean, pl.Null)):
            raise InputError(f"column {column.name!r} holds {kind}, not numbers: choose another with --value")
        numbers[at] = (column if isinstance(kind, pl.Float64) else column.cast(pl.Float64)).to_numpy()
    if (infinite := np.isinf(numbers)).any():
        at, row = divmod(int(infinite.argmax()), numbers.shape[1])
        raise InputError(
            f"data row {row + 1}, column {columns[at].name!r}: the value is infinite; correct or empty the cell"
        )
    return numbers.T
