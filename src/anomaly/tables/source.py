"""A path or an upload to bytes within the size limit, and those to UTF-8."""

import gzip
import io
import os
import zlib
from pathlib import Path

from anomaly.errors import InputError, SettingError
from anomaly.tables.limits import check_size

GZIP_START = b"\x1f\x8b"


def load_bytes(source: str | os.PathLike[str] | bytes, max_bytes: int | None) -> bytes:
    """The contents, unpacked if they are gzip. At most one byte past the limit is read."""
    most = -1 if max_bytes is None else max_bytes + 1
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as stream:
            data = stream.read(most)
        check_size(len(data), max_bytes)
        if data.startswith(GZIP_START):
            with gzip.GzipFile(fileobj=io.BytesIO(data)) as unpacked:
                data = unpacked.read(most)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"damaged gzip file: {error}") from error
    except IsADirectoryError as error:
        raise InputError("this is a folder; times, series and watch read a Parquet one with --cluster") from error
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from error
    check_size(len(data), max_bytes)
    return data


def as_utf8(data: bytes, encoding: str) -> bytes:
    """With plain line ends and no byte-order mark."""
    advice = "name its encoding with --encoding, such as cp1252 or utf-16"
    try:
        if encoding != "utf-8" or not data.isascii() or b"\r" in data:
            text = data.decode("utf-8-sig" if encoding == "utf-8" else encoding).removeprefix("\ufeff")
            data = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True).encode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not {encoding} text: {advice}") from error
    except (LookupError, ValueError) as error:
        raise SettingError(f"--encoding {encoding!r} is not a known text encoding") from error
    if b"\0" in data[:4]:
        raise InputError(f"the file is not {encoding} text: {advice}")
    return data
