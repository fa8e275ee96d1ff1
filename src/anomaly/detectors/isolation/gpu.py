"""Sums path lengths on a CUDA device, a thread to a row. Importing this is slow, so it is done late.

The sums are exact, so they have the CPU's bits. The power that makes a score of them is left to the CPU.
"""

from types import FunctionType
from typing import Any

import numpy as np
from numba import cuda
from numba.extending import is_jitted
from numpy.typing import NDArray

from anomaly.detectors.isolation.nodes import NODE, Floats, Nodes, Rows
from anomaly.detectors.isolation.walk import pad, step

_BLOCK_THREADS = 128
_FEWEST_BLOCKS = 128  # Numba warns of fewer
_CHUNK_BYTES = 1 << 28
_CHUNK_WALKS = 1 << 29  # a GPU that drives a display stops a kernel that runs for seconds


def _for_device(compiled: Any) -> Any:
    """The source of a CPU function, and of those that it calls, as a device function."""
    source = compiled.py_func
    names = source.__globals__
    called = {name: _for_device(names[name]) for name in source.__code__.co_names if is_jitted(names.get(name))}
    return cuda.jit(device=True)(FunctionType(source.__code__, names | called))


_pad, _step = _for_device(pad), _for_device(step)


def _sum_lengths(
    nodes: Nodes, roots: NDArray[np.uint32], typical: Floats, depth: int, rows: Rows, padded: Floats, totals: Floats
) -> None:
    row = cuda.grid(1)
    if row < len(rows):
        # `padded` has a column for each row, so that neighbouring threads read neighbouring cells.
        padded_row = padded[:, row]
        _pad(rows[row], typical, padded_row)
        total = 0.0
        for root in roots:  # one tree at a time, since other threads fill the waits for memory
            at = np.uint64(root)
            for _ in range(depth):
                at = _step(nodes, at, padded_row)
            total += nodes[at]["cut"]
        totals[row] = total


# Not cached on disk, where Numba would miss a change to the shared walk.
sum_lengths = cuda.jit(_sum_lengths)


def total_lengths(nodes: Nodes, roots: NDArray[np.uint32], typical: Floats, depth: int, rows: Rows) -> Floats:
    """The sum of each row's path lengths. Rows go through in chunks, so they need not fit on the device."""
    forest = [cuda.to_device(array) for array in (nodes, roots, typical)]
    width = len(typical)
    room = int(min(_CHUNK_BYTES, cuda.current_context().get_memory_info().free / 2))
    row_bytes = width * rows.itemsize + 8 * (width + 2)
    size = max(min(len(rows), room // row_bytes, _CHUNK_WALKS // len(roots)), 1)
    device_rows = cuda.device_array((size, width), rows.dtype)
    padded = cuda.device_array((width + 1, size), np.float64)
    device_totals = cuda.device_array(size, np.float64)
    totals = np.empty(len(rows))
    for first in range(0, len(rows), size):
        count = min(size, len(rows) - first)
        chunk, sums = device_rows[:count], device_totals[:count]
        chunk.copy_to_device(rows[first : first + count])
        threads = min(-(-count // _FEWEST_BLOCKS), _BLOCK_THREADS)
        sum_lengths[max(-(-count // threads), _FEWEST_BLOCKS), threads](*forest, depth, chunk, padded, sums)
        sums.copy_to_host(totals[first : first + count])
    return totals


def device_name() -> str:
    """The name of the device, or an error that says why none can be used."""
    name = cuda.current_context().device.name
    # A device can open where no kernel compiles, so walk a tree of one leaf.
    total_lengths(np.array([(1.0, 1, 0)], NODE), np.zeros(1, np.uint32), np.zeros(1), 1, np.zeros((1, 1)))
    return name.decode() if isinstance(name, bytes) else str(name)
