"""Where the table lies in a grid of text: titles above it, its header, and totals below it."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Sequence
from itertools import chain, compress, pairwise
from typing import NamedTuple

import polars as pl

from anomaly.errors import InputError
from anomaly.tables.cells import CellError, EmptyFileError, refuse_first, texts_of
from anomaly.tables.clock import is_time_name
from anomaly.tables.kinds import cell_kinds

HEAD_ROWS = 200
YEAR_STEPS = ({1}, {-1}, {5}, {10})
TOTAL = r"(?i)^((grand |sub-?)?total(s|e)?|sum|summe|gesamt|totaal|average|mean):?$"

Kinds = dict[int, dict[int, str]]
"""For each row, the kind of thing in each column that is not missing."""


class Grid(NamedTuple):
    """Cells, and each row's number as the user's editor shows it, which calls it a "line" or a "row"."""

    cells: pl.DataFrame
    places: Sequence[int]
    place: str
    separator: str | None = None
    decimal: str | None = None
    """The mark that the columns which are numbers already were written with."""


def find_start(rows: Sequence[Sequence[str]], header: bool | None) -> tuple[int, bool]:
    """The index of the table's first row among a file's first rows, and whether that row is a header."""
    used = [index for index, row in enumerate(rows) if any(row)]
    if not used:
        raise EmptyFileError(f"the file is empty, or its first {HEAD_ROWS} rows are")
    kinds = _telling_kinds(rows, used)
    start = _find_header(rows, kinds)
    if start is not None:
        return start, header is not False

    def is_title(index: int) -> bool:
        """A lone text cell, unless it may be a category whose values are missing."""
        like_data = len(rows[index]) == len(rows[used[-1]]) and kinds[used[-1]].get(0) == "text"
        return kinds[index] == {0: "text"} and not (like_data and index + 1 in used)

    start = next((index for index in kinds if not is_title(index)), used[0])
    if header is None and _could_be_labels(rows[start : start + 2]):
        first = ", ".join(rows[start][:4])
        raise InputError(f"the first row ({first} ...) could be names or data: pass --header or --no-header")
    return start, bool(header)


def _find_header(rows: Sequence[Sequence[str]], kinds: Kinds) -> int | None:
    """The fullest row of names above the first full row of data."""
    body = list(kinds.values())[len(kinds) // 2 :]
    usual: dict[int, str] = {}
    for (column, kind), _ in Counter(cell for row in body for cell in row.items()).most_common():
        usual.setdefault(column, kind)
    typed = {column: kind for column, kind in usual.items() if kind != "text"}
    usual_fill = sorted(map(len, body))[(len(body) - 1) // 2]

    header, best = None, (0, False, False)
    for index, filled in kinds.items():
        row = rows[index]
        values = [row[column] for column, kind in filled.items() if typed.get(column) == kind]
        clashes = any(typed.get(column, kind) != kind for column, kind in filled.items())
        if not typed or _are_years(values) or (clashes and (not values or is_time_name(row[0]))):
            rank = (sum(map(bool, row)), not row[0].startswith("#"), any(map(is_time_name, row)))
            stands_alone = len(usual) > 1 and not any(row[1:])
            after_gap = bool(typed) and not values and not any(rows[index - 1])
            if not stands_alone and (rank > best or (rank == best and after_gap)):
                header, best = index, rank
            if not typed and best[0] >= usual_fill and best[1]:
                break
        elif not clashes and len(filled) >= usual_fill:
            break
    return header


def _telling_kinds(rows: Sequence[Sequence[str]], used: list[int]) -> Kinds:
    """If the second row is full, and like some from the lower half, these stand for all but the first."""
    few = _kinds(rows, sorted({*used[:2], *used[: len(used) // 2 : -(len(used) // 8 + 1)]}))
    below = [(few[index], len(few[index]) == len(rows[index])) for index in few][1:]
    alike = len(below) > 3 and below.count((below[0][0], True)) == len(below)
    return few if alike else _kinds(rows, used)


def _kinds(rows: Sequence[Sequence[str]], chosen: list[int]) -> Kinds:
    of_cell = cell_kinds(chain.from_iterable(rows[index] for index in chosen))
    return {index: {at: kind for at, cell in enumerate(rows[index]) if (kind := of_cell[cell])} for index in chosen}


def _steps(cells: Sequence[str]) -> set[int]:
    return {int(later) - int(earlier) for earlier, later in pairwise(cells)}


def _are_years(values: list[str]) -> bool:
    return all(re.fullmatch(r"(18|19|20)\d\d", value) for value in values) and _steps(values) in YEAR_STEPS


def _could_be_labels(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row counts evenly (0, 1, 2, as pandas names bare columns) above fractions."""
    labels = [cell for cell in rows[0] if re.fullmatch(r"[0-9]{1,9}", cell)]
    if len(labels) < max(3, len(rows[0]) - 1) or len(_steps(labels)) > 1 or _steps(labels) == {0}:
        return False
    return any("." in cell for cell in rows[-1][1:])


def name_columns(grid: Grid, names: Sequence[str], shown: pl.DataFrame | None = None) -> Grid:
    """Trim the cells, drop empty rows and empty unnamed columns, and give each column a name of its own.

    `shown` holds the cells as text, if words such as n/a have become nulls already: their rows are not empty.
    """
    cells = _trimmed(grid.cells)
    kept, places = cells, grid.places
    filled = _filled_rows(cells, grid.cells, bool(names))
    if filled is not None and shown is not None:
        filled = _filled_rows(_trimmed(shown), shown, bool(names))
    if filled is not None:
        kept, places = cells.filter(filled), array("q", compress(places, filled.to_list()))
    names = [" ".join(name.removeprefix("# ").split()) for name in names]
    named: dict[str, str] = {}
    given_names, copies = set(names), Counter[str]()
    for column, given in zip(cells.columns, [*names, *[""] * cells.width], strict=False):
        if given or cells[column].count():
            name = stem = given or f"column_{len(named) + 1}"
            while name in named or (name != given and name in given_names):
                copies[stem] += 1
                name = f"{stem}_{copies[stem] + 1}"
            named[name] = column
    kept = kept.clone() if len(named) == kept.width else kept[list(named.values())]
    kept.columns = list(named)
    return grid._replace(cells=kept, places=places)


def _filled_rows(cells: pl.DataFrame, untrimmed: pl.DataFrame, named: bool) -> pl.Series | None:
    """None if all are."""
    unitless = named and cells.width > 1 and cells.height > 0 and set(cells.row(0)) <= {None, "-"}
    if not (unitless or all(column.has_nulls() for column in cells)):
        return None
    filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if cells.width == 1:  # a lone column marks a gap with "", where a blank line is only a blank line
        filled |= (untrimmed.to_series().cast(pl.String) == "").fill_null(False)
    elif unitless:  # a row of units that gives none
        filled[0] = False
    return None if filled.all() else filled


def _trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))


def refuse_labelled_totals(cells: pl.DataFrame) -> None:
    """A label such as Total in the last rows, unless it is a category that also occurs above them."""
    for text in texts_of(cells):
        if any(re.match(TOTAL, cell or "") for cell in text.tail(3).to_list()):
            labels = text.str.contains(TOTAL)
            if not labels.head(-3).any():
                refuse_first(text, labels, "marks a row of totals, not data: remove the row")


def refuse_unlabelled_totals(table: pl.DataFrame) -> None:
    """A last row whose numbers are all the sums of their columns, where chance cannot explain it."""
    numbers = []
    for column in table:
        if column.dtype.is_numeric() and (last := column[-1]) is not None:
            above = column.head(-1).cast(pl.Float64)
            if not last or not math.isclose(above.sum(), last, rel_tol=1e-6) or (above != 0).sum() < 3:
                return
            numbers.append(column)
    if numbers and (len(numbers) > 1 or None in table.row(-1)):
        problem = f"{numbers[0][-1]} is the sum of the rows above: remove the row of totals"
        raise CellError(numbers[0].name, table.height - 1, problem)
