"""Groups of named arrays as checksummed bytes, without pickle."""

from typing import Literal

import msgspec
import numpy as np

from anomaly.stats.arrays import NamedArrays
from anomaly.store.checksum import sealed, unsealed

_Packed = dict[str, dict[str, tuple[Literal["u1", "<i8", "<f4", "<f8"], list[int], bytes]]]
_DECODER = msgspec.msgpack.Decoder(_Packed)


def pack(groups: dict[str, NamedArrays]) -> bytes:
    body = msgspec.msgpack.encode(
        {
            group: {
                name: (dtype := _dtype(array), array.shape, array.astype(dtype, copy=False).tobytes())
                for name, array in arrays.items()
            }
            for group, arrays in groups.items()
        }
    )
    return sealed(body)


def unpack(packed: bytes) -> dict[str, NamedArrays]:
    """Read-only arrays. Raises ValueError when the bytes are not as `pack` wrote them."""
    return {
        group: {name: np.frombuffer(data, dtype).reshape(shape) for name, (dtype, shape, data) in arrays.items()}
        for group, arrays in _DECODER.decode(unsealed(packed)).items()
    }


def _dtype(array: np.ndarray) -> str:
    if array.dtype == np.uint8:
        return "u1"
    return "<i8" if array.dtype.kind == "i" else "<f4" if array.dtype == np.float32 else "<f8"
