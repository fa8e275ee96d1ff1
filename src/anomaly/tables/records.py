"""JSON lines, or one JSON array of objects, to a grid."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from anomaly.errors import InputError, LimitError
from anomaly.tables.cells import first_line
from anomaly.tables.layout import Grid
from anomaly.tables.limits import check_shape

MAX_NESTING = 32
_BYTES_AT_ONCE = 1 << 17  # few enough to stay in the cache
STRING = r'"(?:[^"\\\n]|\\.)*"'


def read_records(data: bytes, max_bytes: int | None) -> Grid:
    is_array = re.match(rb"\s*\[", data) is not None
    breaks, commas, later_braces = _count_marks(data)
    if b"[" in data or later_braces:
        _check_nesting(data.decode(), MAX_NESTING + is_array)
    if max_bytes is not None:  # each key becomes a column, however few of the records have it
        keys = pl.Series([data.decode()]).str.extract_all(rf"{STRING}\s*:")[0]
        check_shape(data.count(b"{") if is_array else data.count(b"\n") + 1, keys.n_unique(), max_bytes)
    if is_array:
        records = _parse(data.decode(), 1)
        return _from_objects(records, range(1, len(records) + 1), "record")
    if (cells := _uniform(data, breaks + 1, commas)) is not None:
        return Grid(cells, range(1, cells.height + 1), "line")
    lines = pl.Series([data.decode()]).str.split("\n").explode().str.strip_chars()
    places = ((lines != "").arg_true() + 1).to_list()
    lines = lines.filter(lines != "")
    if lines.str.starts_with("{").all():
        try:
            cells = pl.read_ndjson(data, infer_schema_length=None)
            if cells.height == len(places):
                return Grid(cells, places, "line")
        except pl.exceptions.PolarsError:
            pass  # reading line by line names the fault, and accepts the NaN that Python writes
    records = [_parse(line, place) for line, place in zip(lines, places, strict=True)]
    return _from_objects(records, places, "line")


def _count_marks(data: bytes) -> tuple[int, int, int]:
    """Line ends but the last, commas, and opening braces that do not start a line."""
    codes, breaks, commas, braces = np.frombuffer(data, np.uint8), 0, 0, 0
    for start in range(0, len(codes) - 1, _BYTES_AT_ONCE):
        part = codes[start : start + _BYTES_AT_ONCE + 1]
        ends = part[:-1] == ord("\n")
        breaks += int(np.count_nonzero(ends))
        commas += int(np.count_nonzero(part[:-1] == ord(",")))
        braces += int(np.count_nonzero((part[1:] == ord("{")) > ends))
    return breaks, commas, braces


def _check_nesting(text: str, most: int) -> None:
    """Polars takes minutes over a thousand levels."""
    marks = np.frombuffer(pl.Series([text]).str.replace_all(rf'{STRING}|[^"\[\]{{}}\n]+', "")[0].encode(), np.uint8)
    steps = np.isin(marks, list(b"[{")).astype(np.int8) - np.isin(marks, list(b"]}"))
    if (deep := steps.cumsum(dtype=np.int32) > most).any():
        line = np.count_nonzero(marks[: deep.argmax()] == ord("\n")) + 1
        raise LimitError(f"line {line} is nested more than {MAX_NESTING} levels deep, or brackets above it are open")


def _uniform(data: bytes, lines: int, commas: int) -> pl.DataFrame | None:
    """The quick way, in one pass, if every line has a value for each key of the first ones, and of the same type."""
    # Polars drops a key that first comes late, which only a count of the commas reveals.
    if commas % lines or data.find(b"null", 0, 1 << 16) >= 0:
        return None
    try:
        cells = pl.read_ndjson(data)
    except pl.exceptions.PolarsError:
        return None
    full = not any(column.has_nulls() or column.dtype.is_nested() for column in cells)
    return cells if full and cells.shape == (lines, commas // lines + 1) else None


def _parse(text: str, line: int) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except json.JSONDecodeError as error:
        raise InputError(f"line {line + error.lineno - 1} is not valid JSON: {error.msg}") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"line {line} is not usable JSON: {error}") from error


def _from_objects(records: list[Any], places: Sequence[int], word: str) -> Grid:
    for record, place in zip(records, places, strict=True):
        if not isinstance(record, dict):
            raise InputError(f"{word} {place} is not a JSON object")
    try:
        return Grid(
            pl.read_ndjson("\n".join(map(json.dumps, records)).encode(), infer_schema_length=None), places, word
        )
    except pl.exceptions.PolarsError as error:
        _refuse_mixed_kinds(records, places, word)
        raise InputError(f"the JSON objects do not form a table: {first_line(error)}") from error


def _refuse_mixed_kinds(records: list[dict[str, Any]], places: Sequence[int], word: str) -> None:
    kinds: dict[str, type] = {}
    for record, place in zip(records, places, strict=True):
        for key, value in record.items():
            kind = type(value) if isinstance(value, bool | dict | list) else float
            if value is not None and kinds.setdefault(key, kind) is not kind:
                problem = f"{json.dumps(value)[:60]} is not the same kind of value as those before it"
                raise InputError(f"{word} {place}, column {key!r}: {problem}")
