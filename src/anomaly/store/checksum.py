"""SQLite does not notice a changed byte in a value, so values carry their own checksum."""

import zlib


def sealed(body: bytes | bytearray) -> bytes:
    return zlib.crc32(body).to_bytes(4) + body


def unsealed(stored: bytes) -> memoryview:
    """Raises ValueError unless the bytes are as `sealed` made them."""
    if not isinstance(stored, bytes) or zlib.crc32(body := memoryview(stored)[4:]).to_bytes(4) != stored[:4]:
        raise ValueError("the checksum does not match")
    return body
