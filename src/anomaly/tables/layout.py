"""Where the table lies in a grid of text: titles above it, its header, and totals below it."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import polars as pl

from anomaly.errors import InputError
from anomaly.tables.cells import MISSING_WORDS, CellError, refuse_first
from anomaly.tables.clock import is_time_name
from anomaly.tables.dates import looks_dated
from anomaly.tables.numbers import looks_numeric

HEAD_ROWS = 200
TOTAL = r"(?i)^((grand |sub-?)?total(s|e)?|sum|summe|gesamt|totaal|average|mean):?$"


class Grid(NamedTuple):
    """Cells, and for each row of them the number that the user's editor shows."""

    cells: pl.DataFrame
    places: pl.Series
    separator: str | None = None


def find_start(rows: Sequence[Sequence[str]], header: bool | None) -> tuple[int, bool]:
    """The index of the table's first row among a file's first rows, and whether that row is a header."""
    kinds = _kinds(rows)
    used = [index for index, row in enumerate(rows) if any(row)]
    if not used:
        raise InputError("the file is empty")
    tallies: dict[int, Counter[str]] = {}
    for index in used[len(used) // 2 :]:
        for column, kind in kinds[index].items():
            tallies.setdefault(column, Counter())[kind] += 1
    # On a tie a typed kind wins over text, which sorts last.
    usual = {column: max(sorted(tally), key=tally.__getitem__) for column, tally in tallies.items()}
    typed = {column: kind for column, kind in usual.items() if kind != "text"}
    usual_fill = median_low(len(kinds[index]) for index in used[len(used) // 2 :])

    start, best = None, (0, False, False)
    for index in used:
        row, filled = rows[index], kinds[index]
        values = [row[column] for column, kind in filled.items() if typed.get(column) == kind]
        clashes = any(typed.get(column, kind) != kind for column, kind in filled.items())
        if not values or _are_years(values) or (clashes and len(values) > 1 and _are_ids(row, values)):
            rank = (sum(map(bool, row)), not row[0].startswith("#"), any(map(is_time_name, row)))
            is_title = len(usual) > 1 and not any(row[1:])
            after_gap = bool(typed) and index > 0 and not any(rows[index - 1])
            if filled and not is_title and (rank > best or (rank == best and after_gap)):
                start, best = index, rank
            if not typed and best[0] >= usual_fill and best[1]:
                break
        elif not clashes and len(filled) >= usual_fill:
            break
    if start is not None:
        return start, header is not False
    is_prose = [list(kind.items()) == [(0, "text")] for kind in kinds]
    start = next((index for index in used if not is_prose[index]), used[0])
    if header is None and len(typed) > 2 and _counts_columns(rows[start : start + 2]):
        raise InputError(
            f"the first row, {','.join(rows[start][:3])}..., could be names: pass --header or --no-header"
        )
    return start, bool(header)


def _kinds(rows: Sequence[Sequence[str]]) -> list[dict[int, str]]:
    """For each row, the kind of thing in each column that is not missing."""
    text = pl.Series([cell for row in rows for cell in row], dtype=pl.String)
    lower = text.str.to_lowercase()
    kinds = iter(
        pl.select(
            pl.when(lower.is_in(MISSING_WORDS)).then(None)
            .when(looks_dated(text)).then(pl.lit("date"))
            .when(looks_numeric(text, any_unit=True)).then(pl.lit("number"))
            .when(lower.is_in(["true", "false"])).then(pl.lit("boolean"))
            .otherwise(pl.lit("text"))
        ).to_series()
    )  # fmt: skip
    return [{column: kind for column in range(len(row)) if (kind := next(kinds))} for row in rows]


def _are_years(values: list[str]) -> bool:
    years = [int(value) for value in values if re.fullmatch(r"(18|19|20)\d\d", value)]
    steps = {later - earlier for earlier, later in pairwise(years)}
    return len(years) == len(values) and steps in ({1}, {-1}, {5}, {10})


def _are_ids(row: Sequence[str], values: list[str]) -> bool:
    return row[0] not in values and len(set(values)) == len(values) and all(map(str.isdigit, values))


def _counts_columns(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row is 0, 1, 2 ... above other kinds of number, as pandas names bare columns."""
    first = [cell for cell in rows[0] if cell]
    return first == [str(n) for n in range(len(first))] and not all(map(str.isdigit, rows[-1]))


def name_columns(grid: Grid, names: Sequence[str]) -> Grid:
    """Trim the cells, drop empty rows and empty unnamed columns, and give each column a name of its own."""
    cells = grid.cells.select(pl.all().str.strip_chars().replace("", None))
    filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    names = [" ".join(name.removeprefix("# ").split()) for name in names]
    named: dict[str, pl.Series] = {}
    for column, given in zip(cells, [*names, *[""] * cells.width], strict=False):
        if given or column.count():
            name = stem = given or f"column_{len(named) + 1}"
            copy = 1
            while name in named or (name != given and name in names):
                copy += 1
                name = f"{stem}_{copy}"
            named[name] = column.filter(filled)
    return Grid(pl.DataFrame(named), grid.places.filter(filled), grid.separator)


def refuse_labelled_totals(cells: pl.DataFrame) -> None:
    """A label such as Total in the last rows, unless it is a category that also occurs above them."""
    for text in cells:
        if text.tail(3).str.contains(TOTAL).any() and len(text) > 3:
            labels = text.str.contains(TOTAL)
            if not labels.head(-3).any():
                refuse_first(text, labels, "marks a row of totals, not data: remove the row")


def refuse_unlabelled_totals(table: pl.DataFrame) -> None:
    """A last row whose numbers are all the sums of their columns, where chance cannot explain it."""
    numbers = [column for column in table if column.dtype.is_numeric() and column[-1] is not None]
    for column in numbers:
        above = column.head(-1).cast(pl.Float64)
        if (
            (above != 0).sum() < 3
            or not column[-1]
            or not math.isclose(above.sum(), column[-1], rel_tol=1e-6)
        ):
            return
    if numbers and (len(numbers) > 1 or None in table.row(-1)):
        problem = f"{numbers[0][-1]} is the sum of the rows above: remove the row of totals"
        raise CellError(numbers[0].name, table.height - 1, problem)
