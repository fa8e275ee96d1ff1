"""Spreads work that releases the GIL over the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

import numba

Task = TypeVar("Task")
Answer = TypeVar("Answer")

_crowded = ContextVar("crowded", default=False)


def in_threads(
    work: Callable[[Task], Answer], tasks: Sequence[Task], *, worthwhile: bool = True, threads: int | None = None
) -> list[Answer]:
    """The answers in order. A task spreads work of its own only if there are no more tasks than threads.

    `threads=None` means every core, or NUMBA_NUM_THREADS where that is set.
    """
    if len(tasks) < 2 or not worthwhile or _crowded.get() or (used := min(threads or _cores(), len(tasks))) < 2:
        return list(map(work, tasks))
    # A pool per call leaves no thread behind, which keeps a later fork safe.
    pool = ThreadPoolExecutor(used - 1, initializer=_crowded.set, initargs=(len(tasks) > used,))
    token = _crowded.set(len(tasks) > used)
    try:
        futures = [Future[Answer](), *(pool.submit(work, task) for task in tasks[1:])]
        # The caller, whose core is awake and whose heap is warm, takes the first task and any not yet begun.
        for at, task in enumerate(tasks):
            if futures[at].cancel():
                futures[at] = Future()
                try:
                    futures[at].set_result(work(task))
                except Exception as error:  # that of an earlier task comes first
                    futures[at].set_exception(error)
                    break
        return [future.result() for future in futures]
    finally:
        _crowded.reset(token)
        pool.shutdown(cancel_futures=True)


def run_in_slices(work: Callable[[slice], None], length: int, shortest: int, threads: int | None) -> None:
    """Call `work` on slices that cover range(length), at most one per thread and none under `shortest`."""
    parts = length // max(shortest, 1)
    if parts < 2 or (parts := min(threads or _cores(), parts)) < 2:
        work(slice(0, length))
    else:
        in_threads(work, [slice(length * i // parts, length * (i + 1) // parts) for i in range(parts)], threads=parts)


def _cores() -> int:
    return int(numba.config.NUMBA_NUM_THREADS)
