"""Work that is spread over threads behaves as a plain loop would."""

import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, product

import pytest

from anomaly.threads import in_threads, one_crew, run_in_slices


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_each_task_runs_once_and_the_answers_come_in_order(threads):
    seen, before = [], threading.active_count()
    assert in_threads(lambda task: seen.append(task) or -task, range(200), threads=threads) == list(range(0, -200, -1))
    assert sorted(seen) == list(range(200))
    assert threading.active_count() <= before


def test_the_error_is_that_of_the_first_task_that_fails():
    both = threading.Barrier(2, timeout=30)

    def fail(task):
        both.wait()
        raise ValueError(task)

    with pytest.raises(ValueError, match="first"):
        in_threads(fail, ["first", "second"], threads=2)
    assert sorted(in_threads(lambda _: both.wait(), range(2), threads=2)) == [0, 1]


def test_a_thread_with_nothing_to_do_helps_inside_another_task():
    both = threading.Barrier(2, timeout=30)

    def outer(count):
        return in_threads(lambda _: both.wait(), range(count), threads=2)

    for counts in ([2, 0, 0], [0, 0, 2]):
        assert sorted(chain(*in_threads(outer, counts, threads=2))) == [0, 1]


@pytest.mark.parametrize("threads", [2, 3, 8])
def test_nested_work_keeps_to_the_threads_of_the_outermost_call(threads):
    used, before = set(), threading.active_count()

    def leaves(path):
        used.add(threading.current_thread())
        time.sleep(0)
        branches = [(*path, branch) for branch in range(4)]
        return list(chain(*in_threads(leaves, branches, threads=8))) if len(path) < 4 else [path]

    with one_crew(threads):
        assert leaves(()) == leaves(()) == list(product(range(4), repeat=4))
    assert len(used) <= threads
    assert threading.active_count() <= before


def test_an_error_inside_a_task_stops_the_tasks_after_it_and_leaves_the_threads_usable():
    begun = []

    def outer(task):
        begun.append(task)
        return in_threads(lambda part: 1 / (task + part), range(3), threads=2) if task < 2 else time.sleep(0.01)

    with one_crew(2):
        with pytest.raises(ZeroDivisionError):
            in_threads(outer, range(1000), threads=2)
        assert len(begun) < 1000
        assert in_threads(abs, [-1, -2], threads=2) == [1, 2]


def test_an_interrupt_ends_the_work_of_every_thread():
    before, both, done = threading.active_count(), threading.Barrier(2, timeout=30), []

    def outer(task):
        both.wait()
        if not task:
            raise KeyboardInterrupt
        in_threads(lambda part: done.append(time.sleep(0.01)), range(1000), threads=2)

    with pytest.raises(KeyboardInterrupt):
        in_threads(outer, range(2), threads=2)
    assert len(done) < 1000
    assert threading.active_count() <= before


def interrupt_at_random_moments():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    rng = random.Random(0)

    def outer(task):
        if not task:  # by now all threads have started
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 1e-3), 10)  # a finaliser may swallow the first
        in_threads(abs, range(3), threads=3)

    for _ in range(400):
        with pytest.raises(KeyboardInterrupt), one_crew(3):
            in_threads(outer, range(3), threads=3)
            while True:
                in_threads(outer, range(1, 9), threads=3)
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert threading.active_count() == 1


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_an_interrupt_at_any_moment_is_raised_and_hangs_nothing():
    subprocess.run([sys.executable, __file__], check=True, timeout=120)


def test_callers_on_several_threads_share_nothing():
    def total(base):
        return sum(chain(*in_threads(lambda task: in_threads(abs, [base, task], threads=3), range(50), threads=3)))

    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(total, range(40))) == [50 * base + sum(range(50)) for base in range(40)]


def test_a_panic_on_another_thread_reaches_the_caller():
    class Panic(BaseException):
        pass

    def outer(task):
        both.wait()
        if task:
            raise Panic

    both = threading.Barrier(2, timeout=30)
    with pytest.raises(Panic):
        in_threads(outer, range(2), threads=2)


@pytest.mark.parametrize(("length", "shortest", "threads"), [(0, 1, 2), (7, 4, 2), (9, 2, 3), (1000, 1, 2), (50, 0, 9)])
def test_slices_cover_the_range_once(length, shortest, threads):
    parts = []
    run_in_slices(lambda part: parts.append(range(length)[part]), length, shortest, threads)
    assert sorted(chain(*parts)) == list(range(length))
    assert min(map(len, parts)) >= min(shortest, length)


if __name__ == "__main__":
    interrupt_at_random_moments()
