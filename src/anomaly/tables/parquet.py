"""A Parquet file to a grid."""

import io
from typing import Any

import polars as pl

from anomaly.errors import InputError
from anomaly.tables.cells import first_line
from anomaly.tables.dates import looks_dated
from anomaly.tables.layout import Grid
from anomaly.tables.limits import BYTES_PER_CELL, check_shape, check_size

# What a page and a byte of the footer count for at least, which bounds the time taken to walk them.
_PAGE_BYTES, _FOOTER_WEIGHT = 256, 16
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)


def read_parquet(data: bytes, max_bytes: int | None, compact: bool) -> Grid:
    if max_bytes is not None:
        try:
            _check_pages(data, max_bytes)
        except (LookupError, TypeError, AttributeError, RecursionError, OverflowError):
            raise InputError("damaged Parquet file: its footer or its pages cannot be read") from None
    try:
        scan = pl.scan_parquet(data)
        if max_bytes is not None:
            height = scan.select(pl.len()).collect().item()
            check_shape(height, len(scan.collect_schema()), max_bytes)
            _check_texts(data, height, max_bytes)
        if compact:
            texts = scan.select(pl.col(pl.String)).head(1000).collect()
            words = [text.name for text in texts if text.count() and not looks_dated(text).any()]
            scan = scan.cast(dict.fromkeys(words, pl.Categorical))
        cells = scan.collect(engine="streaming" if compact else "auto")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"damaged Parquet file: {first_line(error)}") from error
    if max_bytes is not None:
        check_size(int(cells.estimated_size()), max_bytes)
    return Grid(cells, range(1, cells.height + 1), "row")


def _check_texts(data: bytes, height: int, max_bytes: int) -> None:
    """A page may store a long text once for many rows, so ever more rows are tried, and the whole last."""
    # Without Arrow's schema, categories load as views of their text. With it, each row's is hashed or copied.
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    plain = data[:footer] + data[footer:].replace(b"ARROW:schema", b"other:schema")
    texts = pl.scan_parquet(plain).select(pl.selectors.by_dtype(pl.String, pl.Binary) | pl.selectors.nested())
    for rows in sorted({height >> shift for shift in range(0, 24, 2)}):
        check_size(int(texts.head(rows).collect().estimated_size()), max_bytes)


def _check_pages(data: bytes, max_bytes: int) -> None:
    """By the sizes that the pages declare, which Polars allocates but does not tell. Fields are parquet.thrift's."""
    length = int.from_bytes(data[-8:-4], "little")
    if not data.endswith(b"PAR1") or length > len(data) - 12:
        raise IndexError
    check_size(length * _FOOTER_WEIGHT, max_bytes)
    stream, unpacked, cells = io.BytesIO(data), 0, 0
    stream.seek(-8 - length, io.SEEK_END)
    row_groups = _thrift(stream)[4]
    for chunk in (column[3] for group in row_groups for column in group[1]):
        dictionary_offset, data_offset, packed_size = chunk.get(11), chunk[9], chunk[7]
        end = stream.seek(_natural(dictionary_offset or data_offset)) + packed_size
        while stream.tell() < end:
            page = _thrift(stream)
            unpacked += max(_natural(page[2]), _PAGE_BYTES)
            cells += sum(_natural(page[header][1]) for header in (5, 8) if header in page)
            check_size(max(unpacked, cells * BYTES_PER_CELL), max_bytes)
            stream.seek(_natural(page[3]), io.SEEK_CUR)


def _natural(number: int) -> int:
    if number < 0:
        raise OverflowError
    return number


def _thrift(stream: io.BytesIO, kind: int = _STRUCT) -> Any:
    """A value in Thrift's compact protocol. A struct comes as a dict by the numbers of its fields."""
    if kind == _STRUCT:
        fields, number = {}, 0
        while head := stream.read(1)[0]:
            number = number + (head >> 4) if head >> 4 else _thrift(stream, _I16)
            fields[number] = head & 15 == _TRUE if head & 15 <= _FALSE else _thrift(stream, head & 15)
        return fields
    if kind in (_I16, _I32, _I64):
        zigzag = _varint(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind in (_LIST, _SET):
        count, inner = divmod(stream.read(1)[0], 16)
        return [_thrift(stream, inner) for _ in range(_varint(stream) if count == 15 else count)]
    if kind == _BINARY:
        return stream.read(_varint(stream))
    return stream.read({_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind])[0]


def _varint(stream: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise OverflowError
