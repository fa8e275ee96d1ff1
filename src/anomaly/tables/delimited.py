"""CSV and its relatives to a grid of cells."""

import io
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec, module_from_spec
from itertools import islice
from typing import Any

import polars as pl

from anomaly.errors import InputError
from anomaly.tables.cells import texts_of
from anomaly.tables.layout import HEAD_ROWS, Grid, find_start, name_columns
from anomaly.tables.limits import check_shape
from anomaly.tables.numbers import looks_numeric, obvious_numbers, plain_decimals, without_nan
from anomaly.tables.options import ReadOptions
from anomaly.tables.quotes import find_quoting

SEPARATORS = "\t;|,"  # on a tie the comma loses, since it may be a decimal mark
TELLING_ROWS = 50
CELLS_AT_ONCE = 1 << 18
SPACED_NUMBERS = re.compile(r"[-+\d.eE]+( +[-+\d.eE]+)+")

# By default the reader refuses long cells that Polars reads. The limit is the module's, so this is a copy of our own.
_spec: Any = find_spec("_csv")
csv = module_from_spec(_spec)
_spec.loader.exec_module(csv)
csv.field_size_limit(2**31 - 1)


def read_delimited(data: bytes, options: ReadOptions) -> Grid:
    declared = re.match(rb'(?i)"?sep=([ -~\t])"?[,;\t]*\n', data)
    if declared:
        data = data[declared.end() - 1 :]
    head = data[: _line_offset(data, HEAD_ROWS)].decode()
    separator = options.separator or (declared[1].decode() if declared else _find_separator(head, options))
    widths = _widths(head.removesuffix("\n"), separator)
    if options.max_bytes is not None:  # short rows and blank lines are padded to the full width
        check_shape(data.count(b"\n"), max(widths), options.max_bytes, bytes_per_cell=2)
    unread = _records(head, separator, strict=False)
    records = list(islice(unread, TELLING_ROWS + 1))
    full = min(widths) == max(widths) and all(row and all(row) for _, row in records)
    last = head.removesuffix("\n").rpartition("\n")[2].split(separator)
    if not (full and records and _numerals(records[-1][1]) == _numerals(last)):  # there may be titles or settings
        records += unread
    start, has_header = find_start([list(map(str.strip, row)) for _, row in records], options.header)
    first_line, first_row = records[start]
    below = [record for record in records[start + has_header :] if record[1]][:TELLING_ROWS]
    body_line = below[0][0] if below else first_line + 1 + "".join(first_row).count("\n")
    telling = [row for _, row in below]
    regular = bool(telling) and len(telling[0]) == len(first_row)
    grid = _split_regular(data, separator, telling, body_line, options.decimal) if regular else None
    if grid is None:
        body = data[_line_offset(data, body_line - 1) :].decode().rstrip("\n")
        needed = len(_trimmed(first_row)) if has_header else len(first_row)
        grid = _split_checking(body, separator, range(needed, len(first_row) + 1), body_line, first_line)
    grid = name_columns(_with_numbers(grid, options.decimal), first_row if has_header else [], grid.cells)
    mended = [new for old in grid.cells if old.dtype.is_float() and (new := without_nan(old)) is not old]
    return grid._replace(cells=grid.cells.with_columns(mended)) if mended else grid


def _with_numbers(grid: Grid, decimal: str | None) -> Grid:
    """Columns that are numbers at a glance are spared trimming, and the search for dates and units."""
    mark = decimal or grid.decimal or "."
    found = [column for text in texts_of(grid.cells) if (column := obvious_numbers(text, mark)) is not None]
    proven = mark if any(column.dtype.is_float() for column in found) else grid.decimal
    return grid._replace(cells=grid.cells.with_columns(found), decimal=proven) if found else grid


def _line_offset(data: bytes, lines: int) -> int:
    offset = 0
    for _ in range(lines):
        offset = data.find(b"\n", offset) + 1 or len(data)
    return offset


def _widths(text: str, separator: str) -> list[int]:
    """How many cells each row would have. A quote counts only where it opens a cell."""
    if '"' in text:
        text = re.sub(rf'(?<![^{re.escape(separator)}\n]) *+"[^"]*+(?:""[^"]*+)*+"', "", text)
    return [line.count(separator) + 1 for line in text.split("\n")]


def _numerals(row: list[str]) -> list[bool]:
    return [cell.lstrip('" +-')[:1].isdigit() for cell in row]


def _trimmed(row: list[str]) -> list[str]:
    return row[: max((index for index, cell in enumerate(row, 1) if cell.strip()), default=0)]


def _records(text: str, separator: str, *, strict: bool, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line on which it starts."""
    if '" ' in text and separator != " ":
        text = re.sub(rf'(?<!")" +(?={re.escape(separator)}|\n|$)', '"', text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for row in reader:
            yield line, row
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"line {line} has a quote that is not closed: {error}") from error


def _find_separator(head: str, options: ReadOptions) -> str:
    """The separator that splits the most rows into the same number of cells."""
    lines = [line.strip() for line in head.split("\n") if line.strip() and not line.startswith("# ")]
    if _is_one_column(lines, options.decimal):
        return ";"

    text = "\n".join(lines)
    agreement = dict.fromkeys(SEPARATORS, 0)
    for separator in filter(text.__contains__, SEPARATORS):
        widths = Counter(_widths(text, separator))
        agreement[separator] = max((rows for width, rows in widths.items() if width > 1), default=0)
    best = max(SEPARATORS, key=agreement.__getitem__)
    if agreement[best] * 4 > len(lines):
        return best
    spaced = len(lines) > 1 and all(map(SPACED_NUMBERS.fullmatch, lines[1:]))
    return " " if spaced and not looks_numeric(pl.Series(lines[1:])).all() else ","


def _is_one_column(lines: list[str], decimal: str | None) -> bool:
    """Whether every comma is inside a number, as shown by a lone name above them or by a cell like 1,05."""
    with_comma = [line for line in lines if "," in line]
    if not with_comma or not (decimal == "," or "," not in lines[0] or re.search(r",0\d", "\n".join(with_comma))):
        return False
    return looks_numeric(pl.Series(with_comma)).all()


def _split_regular(
    data: bytes, separator: str, telling: list[list[str]], first_line: int, decimal: str | None
) -> Grid | None:
    """The quick way, if from `first_line` on every row is blank, or as wide as the first of the `telling` rows."""
    width, offset = len(telling[0]), _line_offset(data, first_line - 1)
    if data.endswith(b"\n\n"):
        data = data.rstrip(b"\n")
    quoted, padded, strict = find_quoting(data, offset, separator)
    if padded:
        return None
    columns = list(zip(*(row for row in telling if len(row) == width), strict=True))
    marks = "" if quoted and width == 1 else decimal or ".,"  # as a number, a lone "" would pass for a blank line
    plain = ([each if plain_decimals(one, each) else None for one in columns] for each in marks if each != separator)
    decimals = next(filter(any, plain), [None] * width)
    if (cells := _parse(data, separator, first_line - 1, decimals, quoted)) is None:
        return None
    places: Sequence[int] = range(first_line, first_line + cells.height)
    if quoted and (breaks := data.count(b"\n", offset, -1) + 1 - cells.height):
        if not strict or width == 1 or not texts_of(cells):
            return None
        inner = cells.select(pl.sum_horizontal(pl.col(pl.String).str.count_matches("\n", literal=True))).to_series()
        if inner.sum() != breaks:
            return None
        places = array("q", (inner.cum_sum() - inner + pl.Series(places)).to_numpy().tobytes())

    def outside_cells(mark: str) -> int:
        return data.count(mark.encode(), offset) - (_count_in_texts(cells, mark) if quoted else 0)

    # Polars refuses a long row but pads a short one, which only a count of separators reveals.
    lacking = (width - 1) * cells.height - outside_cells(separator) if cells.to_series(-1).has_nulls() else 0
    if lacking and lacking != (width - 1) * outside_cells("\n\n"):
        return None
    proven = next(filter(None, decimals)) if pl.Float64 in cells.dtypes else None
    return Grid(cells, places, "line", separator, proven)


def _parse(
    data: bytes, separator: str, skipped: int, decimals: Sequence[str | None], quoted: bool
) -> pl.DataFrame | None:
    """The columns with a decimal mark as numbers if they stay so, which is three times as fast; all others as text."""
    schema, commas = {str(at): pl.Float64 if mark else pl.String for at, mark in enumerate(decimals)}, "," in decimals
    with suppress(pl.exceptions.PolarsError):
        cells = pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            quote_char='"' if quoted else None,
            skip_lines=skipped,
            schema=schema,
            decimal_comma=commas,
        )
        # Beside decimal commas Polars would take the point of 1.234 for one too.
        if not commas or data.count(b".", _line_offset(data, skipped)) == _count_in_texts(cells, "."):
            return cells
    return _parse(data, separator, skipped, [None] * len(decimals), quoted) if any(decimals) else None


def _count_in_texts(cells: pl.DataFrame, mark: str) -> int:
    return sum(int(text.str.count_matches(mark, literal=True).sum()) for text in texts_of(cells))


def _split_checking(body: str, separator: str, widths: range, first_line: int, model_line: int) -> Grid:
    """Row by row, with few rows at a time as Python's objects."""
    width, lines = widths[-1], array("q")

    def rows() -> Iterator[list[str]]:
        for line, row in _records(body, separator, strict=True, first_line=first_line):
            if not "".join(row).strip():
                continue
            if len(row) < widths[0] or "".join(row[width:]).strip():
                raise InputError(
                    f"line {line} has {len(row)} cells but line {model_line} has {width}: "
                    f"{separator.join(row)[:60]!r}; correct it, or pass --separator if {separator!r} is wrong"
                )
            lines.append(line)
            yield row[:width] + [""] * (width - len(row))

    schema, checked = {str(column): pl.String for column in range(width)}, rows()
    batches = iter(lambda: list(islice(checked, CELLS_AT_ONCE // width + 100)), [])
    tables = [pl.DataFrame(batch, schema=schema, orient="row") for batch in batches]
    cells = pl.concat(tables, rechunk=True) if tables else pl.DataFrame(schema=schema)
    return Grid(cells, lines, "line", separator)
