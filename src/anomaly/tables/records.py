"""JSON lines, or one JSON array of objects, to a grid."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from anomaly.errors import InputError, LimitError
from anomaly.tables.cells import first_line
from anomaly.tables.layout import Grid
from anomaly.tables.limits import check_shape

MAX_NESTING = 32
_BYTES_AT_ONCE = 1 << 17  # few enough to stay in the cache
STRING = r'"(?:[^"\\\n]|\\.)*"'


class _Marks(NamedTuple):
    """Counts, which take in what only looks so inside a string."""

    lines: int
    starts: int
    """Lines that start with a brace."""
    braces: int
    keys: int


def read_records(data: bytes, max_bytes: int | None) -> Grid:
    is_array = re.match(rb"\s*\[", data) is not None
    by_line = _array_by_line(data) if is_array else data
    marks = _count_marks(by_line)
    flat = marks.braces == marks.starts > 0 and b"[" not in by_line
    if not flat and (is_array or _most_brackets(data) > MAX_NESTING):
        _check_nesting(data.decode(), MAX_NESTING + is_array)
    if max_bytes is not None:  # each key becomes a column, however few of the records have it
        keys = pl.Series([data.decode()]).str.extract_all(rf"{STRING}\s*:")[0]
        check_shape(data.count(b"{") if is_array else data.count(b"\n") + 1, keys.n_unique(), max_bytes)
    if (cells := _uniform(by_line, marks, flat)) is not None:
        return Grid(cells, range(1, cells.height + 1), "record" if is_array else "line")
    if is_array:
        records = _parse(data.decode(), 1)
        return _from_objects(records, range(1, len(records) + 1), "record")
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


def _array_by_line(data: bytes) -> bytes:
    """Its objects, one to a line. A cut that falls inside an object leaves lines that are not JSON."""
    inner = data.strip().replace(b"\n", b"\t")
    return re.sub(rb"\}[ \t]*,[ \t]*\{", b"}\n{", inner[1:-1].strip()) if inner.endswith(b"]") else b""


def _count_marks(data: bytes) -> _Marks:
    codes, first = np.frombuffer(data, np.uint8), data.startswith(b"{")
    counts = np.array([1, first, first, 0])
    for start in range(0, len(codes) - 1, _BYTES_AT_ONCE):
        part = codes[start : start + _BYTES_AT_ONCE + 1]
        ends, braces = part[:-1] == ord("\n"), part[1:] == ord("{")
        keys = (part[:-1] <= ord('"')) & (part[1:] == ord(":"))  # after the quote, or white space
        counts += [np.count_nonzero(marks) for marks in (ends, ends & braces, braces, keys)]
    return _Marks(*counts.tolist())


def _most_brackets(data: bytes) -> int:
    """That any one line opens."""
    lines = pl.Series([data.decode()]).str.split("\n").explode()
    return int(lines.str.count_matches(r"[\[{]").to_numpy().max())


def _check_nesting(text: str, most: int) -> None:
    """Polars takes minutes over a thousand levels."""
    marks = np.frombuffer(pl.Series([text]).str.replace_all(rf'{STRING}|[^"\[\]{{}}\n]+', "")[0].encode(), np.uint8)
    steps = np.isin(marks, list(b"[{")).astype(np.int8) - np.isin(marks, list(b"]}"))
    if (deep := steps.cumsum(dtype=np.int32) > most).any():
        line = np.count_nonzero(marks[: deep.argmax()] == ord("\n")) + 1
        raise LimitError(f"line {line} is nested more than {MAX_NESTING} levels deep, or brackets above it are open")


def _uniform(data: bytes, marks: _Marks, flat: bool) -> pl.DataFrame | None:
    """The quick way, in one pass, if every line is an object, and the first ones show all the keys and their types."""
    if marks.starts != marks.lines:
        return None
    try:
        if not flat and any(kind.is_nested() for kind in pl.scan_ndjson(data).collect_schema().dtypes()):
            return None
        cells = pl.read_ndjson(data)
    except pl.exceptions.PolarsError:
        return None
    # Polars drops a key that first comes late, which only a count reveals.
    holes = sum(cells.null_count().row(0)) if cells.width else 0
    size = cells.height * cells.width
    if holes and marks.keys == size:  # the holes are written out, unless keys were left out and others came
        holes -= data.count(b'":null') or data.count(b'": null')
    return cells if marks.keys == size - holes and cells.height == marks.lines else None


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
