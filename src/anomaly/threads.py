"""Spreads work that releases the GIL over the cores."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from operator import call
from threading import Condition, Thread
from typing import Any, TypeVar

import numba

Task = TypeVar("Task")
Answer = TypeVar("Answer")
Other = TypeVar("Other")

_MOST_SLICES_A_THREAD = 4

_current: "ContextVar[_Crew | None]" = ContextVar("crew", default=None)


def in_threads(
    work: Callable[[Task], Answer], tasks: Sequence[Task], *, worthwhile: bool = True, threads: int | None = None
) -> list[Answer]:
    """The answers in order, or the error of the first task that fails. A task may spread work of its own.

    `threads=None` means every core, or NUMBA_NUM_THREADS where that is set.
    """
    if len(tasks) < 2 or not worthwhile or (threads or _cores()) < 2:
        return list(map(work, tasks))
    with one_crew(threads) as crew:
        return crew.run(_Job(work, tasks))


def side_by_side(
    first: Callable[[], Answer], second: Callable[[], Other], *, worthwhile: bool = True
) -> tuple[Answer, Other]:
    """The caller's own thread does the `first`."""
    one, other = in_threads(call, list[Callable[[], Any]]((first, second)), worthwhile=worthwhile)
    return one, other


def run_in_slices(work: Callable[[slice], None], length: int, shortest: int, threads: int | None) -> None:
    """Call `work` on slices that cover range(length), none under `shortest`."""
    parts = length // max(shortest, 1)
    if parts < 2 or (used := min(threads or _cores(), parts)) < 2:
        work(slice(0, length))
    else:
        parts = used * min(math.isqrt(parts // used), _MOST_SLICES_A_THREAD)  # spare ones let a late thread join in
        slices = [slice(length * at // parts, length * (at + 1) // parts) for at in range(parts)]
        in_threads(work, slices, threads=threads)


@contextmanager
def one_crew(threads: int | None = None) -> Iterator["_Crew"]:
    """All work that is spread in this block shares its threads. None outlives it, which keeps a later fork safe."""
    if crew := _current.get():
        yield crew
        return
    token = _current.set(crew := _Crew(threads or _cores()))
    try:
        yield crew
    finally:
        _current.reset(token)
        crew.dismiss()
        for thread in crew.hired:
            thread.join()


class _Job:
    def __init__(self, work: Callable[[Any], Any], tasks: Sequence[Any]) -> None:
        self.work, self.waiting, self.unfinished = work, deque(enumerate(tasks)), len(tasks)
        self.answers: list[Any] = [None] * len(tasks)
        self.errors: dict[int, Exception] = {}


class _Crew:
    """A thread does the tasks of its own job first. Rather than wait, it then does those of the oldest other job."""

    def __init__(self, size: int) -> None:
        self.hired: list[Thread] = []
        self._size, self._jobs, self._changed, self._dismissed = size, list[_Job](), Condition(), False

    def run(self, job: _Job) -> list[Any]:
        try:
            with self._changed:
                self._jobs.append(job)
                self._changed.notify(len(job.waiting) - 1)
                for _ in range(min(self._size - 1 - len(self.hired), len(job.waiting) - 1)):
                    (thread := Thread(target=self._serve)).start()
                    self.hired.append(thread)
                self._work_until_done(job)
                self._jobs.remove(job)
        except BaseException:  # an interrupt may leave a task that nobody ends
            self.dismiss()
            raise
        if job.errors:
            raise job.errors.pop(min(job.errors))
        if job.unfinished:
            raise CancelledError
        return job.answers

    def dismiss(self) -> None:
        with self._changed:
            self._dismissed = True
            self._changed.notify_all()

    def _serve(self) -> None:
        _current.set(self)
        try:
            with self._changed:
                self._work_until_done(None)
        finally:
            self.dismiss()

    def _work_until_done(self, own: _Job | None) -> None:
        while not self._dismissed and (own is None or own.unfinished):
            if job := next((each for each in (own, *self._jobs) if each and each.waiting), None):
                self._do_next(job)
            else:
                self._changed.wait()

    def _do_next(self, job: _Job) -> None:
        at, task = job.waiting.popleft()
        self._changed.release()
        try:
            job.answers[at] = job.work(task)
        except Exception as error:
            job.errors[at] = error
        finally:
            self._changed.acquire()
        job.unfinished -= 1
        if job.errors:
            job.unfinished -= len(job.waiting)
            job.waiting.clear()
        if not job.unfinished:
            self._changed.notify_all()


def _cores() -> int:
    return int(numba.config.NUMBA_NUM_THREADS)
