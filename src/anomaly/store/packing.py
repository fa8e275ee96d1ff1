"""Groups of named arrays as checksummed bytes, without pickle."""

import zlib

import msgspec
import numpy as np

from anomaly.stats.arrays import NamedArrays

_Packed = dict[str, dict[str, tuple[bool, list[int], bytes]]]
_DECODER = msgspec.msgpack.Decoder(_Packed)


def pack(groups: dict[str, NamedArrays]) -> bytes:
    body = msgspec.msgpack.encode(
        {
            group: {
                name: (
                    whole := array.dtype.kind == "i",
                    array.shape,
                    array.astype(_dtype(whole), copy=False).tobytes(),
                )
                for name, array in arrays.items()
            }
            for group, arrays in groups.items()
        }
    )
    return zlib.crc32(body).to_bytes(4) + body


def unpack(packed: bytes) -> dict[str, NamedArrays]:
    """Read-only arrays. Raises ValueError when the bytes are not as `pack` wrote them."""
    if not isinstance(packed, bytes) or zlib.crc32(body := memoryview(packed)[4:]).to_bytes(4) != packed[:4]:
        raise ValueError("the checksum does not match")
    return {
        group: {
            name: np.frombuffer(data, _dtype(whole)).reshape(shape) for name, (whole, shape, data) in arrays.items()
        }
        for group, arrays in _DECODER.decode(body).items()
    }


def _dtype(whole: bool) -> str:
    return "<i8" if whole else "<f8"
