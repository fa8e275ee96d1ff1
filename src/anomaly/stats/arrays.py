"""The array types that every layer passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
NamedArrays: TypeAlias = dict[str, NDArray[Any]]


def for_kernels(array: NDArray[Any], dtype: Any = np.float64) -> NDArray[Any]:
    """Contiguous and writable, or a kernel would be compiled again. `np.require` takes five times as long to say so."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()
