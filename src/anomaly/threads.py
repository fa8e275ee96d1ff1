"""Spreads work that releases the GIL over the cores."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from operator import call
from queue import SimpleQueue
from threading import RLock, Thread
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

    A task may run on any thread, so it must not count on the caller's context variables, such as NumPy's error state.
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
        if crew.fault:
            raise crew.fault from None


class _Job:
    def __init__(self, work: Callable[[Any], Any], tasks: Sequence[Any]) -> None:
        self.work, self.waiting, self.unfinished = work, deque(enumerate(tasks)), len(tasks)
        self.answers: list[Any] = [None] * len(tasks)
        self.errors: dict[int, Exception] = {}


class _Crew:
    """A thread does the tasks of its own job first. Rather than wait, it then does those of the oldest other job.

    It has no `Condition`, whose methods are in Python: Ctrl-C inside one leaves its lock held for good.
    """

    def __init__(self, size: int) -> None:
        self.hired: list[Thread] = []
        self.fault: BaseException | None = None
        self._size, self._jobs, self._lock, self._dismissed = size, list[_Job](), RLock(), False
        self._sleepers: list[SimpleQueue[None]] = []

    def run(self, job: _Job) -> list[Any]:
        try:
            with self._lock:
                if self._dismissed:
                    raise CancelledError
                self._jobs.append(job)
                first = job.waiting.popleft()
                self._wake(len(job.waiting))
                for _ in range(min(self._size - 1 - len(self.hired), len(job.waiting))):
                    # A daemon, since an interrupt here or in `dismiss` may strand it.
                    (thread := Thread(target=self._serve, daemon=True)).start()
                    self.hired.append(thread)
            self._do(job, *first)
            self._work_until_done(job)
        except BaseException:  # an interrupt may leave a task that nobody ends
            self.dismiss()
            raise
        if job.unfinished:
            raise CancelledError
        if job.errors:
            raise job.errors.pop(min(job.errors))
        return job.answers

    def dismiss(self) -> None:
        with self._lock:
            self._dismissed = True
            self._wake(len(self._sleepers))
        with suppress(RuntimeError):  # since Python 3.14, Ctrl-C at the start of a `with` can leave the lock held
            self._lock.release()

    def _serve(self) -> None:
        _current.set(self)
        try:
            self._work_until_done(None)
        except BaseException as fault:  # such as a panic in Polars
            self.fault = fault
            self.dismiss()

    def _work_until_done(self, own: _Job | None) -> None:
        while step := self._next_step(own):
            step()

    def _next_step(self, own: _Job | None) -> Callable[[], None] | None:
        """A task to do, or a sleep until there may be one."""
        with self._lock:
            if self._dismissed or (own and not own.unfinished):
                return None
            if job := next((each for each in (own, *self._jobs) if each and each.waiting), None):
                return partial(self._do, job, *job.waiting.popleft())
            self._sleepers.append(SimpleQueue())
            return self._sleepers[-1].get

    def _do(self, job: _Job, at: int, task: Any) -> None:
        try:
            job.answers[at] = job.work(task)
        except Exception as error:
            job.errors[at] = error
        with self._lock:
            job.unfinished -= 1
            if job.errors:
                job.unfinished -= len(job.waiting)
                job.waiting.clear()
            if not job.unfinished:
                self._jobs.remove(job)
                self._wake(len(self._sleepers))

    def _wake(self, count: int) -> None:
        for sleeper in self._sleepers[:count]:
            sleeper.put(None)
        del self._sleepers[:count]


def _cores() -> int:
    return int(numba.config.NUMBA_NUM_THREADS)
