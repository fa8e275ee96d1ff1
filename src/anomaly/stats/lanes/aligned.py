"""Arrays that start on a cache line, in kernels or out. A vector that lies across two takes twice as long to load."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import kernel_or_plain
from anomaly.stats.arrays import Floats
from anomaly.stats.lanes.code import LANES

CACHE_LINE = 64


@kernel_or_plain
def line_start(room: NDArray[Any]) -> int:
    """The first place in `room` that starts a line."""
    return -np.int64(room.ctypes.data) % CACHE_LINE // room.itemsize  # type: ignore[return-value]


@kernel_or_plain
def aligned_zeros(count: int, dtype: Any) -> NDArray[Any]:
    room = np.zeros(count + CACHE_LINE, dtype)
    start = line_start(room)
    return room[start : start + count]


@kernel_or_plain
def aligned_rows(count: int, length: int) -> Floats:
    """Empty rows of at least `length` that each start a line."""
    length += -length % LANES
    room = np.empty(count * length + LANES)
    start = line_start(room)
    return room[start : start + count * length].reshape(count, length)
