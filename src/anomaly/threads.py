"""Spreads a kernel that releases the GIL over the cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba


def run_in_slices(work: Callable[[slice], None], length: int, shortest: int, threads: int | None) -> None:
    """Call `work` on slices that cover range(length), at most one per thread and none under `shortest`.

    `threads=None` means every core, or NUMBA_NUM_THREADS where that is set.
    """
    parts = min(threads or numba.config.NUMBA_NUM_THREADS, length // max(shortest, 1))
    if parts <= 1:
        work(slice(0, length))
        return
    # A pool per call leaves no thread behind, which keeps a later fork safe.
    with ThreadPoolExecutor(parts) as pool:
        list(pool.map(work, [slice(length * i // parts, length * (i + 1) // parts) for i in range(parts)]))
