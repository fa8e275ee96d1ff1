"""What a cell is, and how one is measured."""

import multiprocessing
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import sampling

SHORTEST_TURN = 0.02
THREAD_POOLS = ("NUMBA_NUM_THREADS", "POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")


class Reading(NamedTuple):
    seconds: float
    megabytes: float = 0.0
    note: str = ""
    scaled: bool = False
    name: str = ""
    floor: bool = False


class Job(NamedTuple):
    """`run` is timed, unless it returns a `Reading` of its own. The time is divided by `units`."""

    run: Callable[[], object]
    name: str = ""
    units: int = 1
    floor: bool = False
    """A part of our own work that no version of it could skip."""


class Cell(NamedTuple):
    """`jobs(*arguments)` yields our job, then those of the peers and floors, which it imports only then."""

    label: str
    jobs: Callable[..., Iterator[Job]]
    arguments: tuple
    first: bool = False
    target: float = 2.0
    once: bool = False


CELLS: list[Cell] = []
LASTING = ExitStack()
"""What a cell enters here lasts until it has been measured."""


def add(feature: str, interface: str, jobs: Callable, shapes: dict[str, tuple], *given: Any, **options: Any) -> None:
    for place, (shape, sizes) in enumerate(shapes.items()):
        CELLS.append(Cell(f"{feature} | {interface} | {shape}", jobs, (*given, *sizes), place == 0, **options))


def race(cell: Cell, budget: float) -> list[Reading]:
    """The best reading of each job, ours first. The jobs take turns, so that noise falls on all alike."""
    with LASTING:
        jobs = cell.jobs(*cell.arguments)
        ours = next(jobs)
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak from making the input
        opening, peak, peers = turn(ours), peak_megabytes("self"), list(jobs)
        readings = [[opening], *([turn(peer)] for peer in peers)]
        deadline = time.perf_counter() + budget
        while not cell.once and (len(readings[0]) < 2 or time.perf_counter() < deadline):
            for job, taken in zip([ours, *peers], readings, strict=True):
                taken.append(turn(job))
    best = [min(taken) for taken in readings]
    return [best[0]._replace(megabytes=best[0].megabytes or peak), *best[1:]]


def turn(job: Job) -> Reading:
    sampling.skipped.clear()
    start, calls = time.perf_counter(), 1
    while not isinstance(reading := job.run(), Reading):
        if (seconds := time.perf_counter() - start) >= SHORTEST_TURN:
            reading = Reading((seconds + sum(sampling.skipped)) / calls, scaled=bool(sampling.skipped))
            break
        calls += 1
    return reading._replace(seconds=reading.seconds / job.units, name=job.name, floor=job.floor)


def each(call: Callable, items: Iterable, name: str = "") -> Job:
    """A job whose unit is one call."""
    items = list(items)

    def run() -> None:
        for item in items:
            call(item)

    return Job(run, name, len(items))


def ours_alone(jobs: Callable[..., Iterator[Job]], *arguments: Any) -> Iterator[Job]:
    yield next(jobs(*arguments))


def python(*arguments: object, name: str = "", **environment: str) -> Job:
    """A fresh process, from start to exit. GNU time starts it, since a child of ours would inherit our peak."""
    command = ["time", "-f", "%M", sys.executable, *map(str, arguments)]

    def run() -> Reading:
        start = time.perf_counter()
        done = subprocess.run(command, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        seconds, said = time.perf_counter() - start, done.stderr.decode()
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{said}")
        skipped = sum(map(float, re.findall(r"^skipped (\S+)", said, re.M)))
        return Reading(seconds + skipped, int(said.split()[-1]) * 1024 / 1e6, scaled=skipped > 0)

    return Job(run, name)


def peak_megabytes(pid: int | str) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def use_threads(count: int) -> None:
    """For libraries that are yet to load, and for new processes."""
    os.environ.update(dict.fromkeys(THREAD_POOLS, str(count)))


def in_process(function: Callable, *arguments: Any, method: str = "fork") -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        return pool.submit(function, *arguments).result()


def made(path: str, write: Callable, *arguments: Any) -> str:
    """An input that cells share, written by another process. Call it before Polars has started its threads."""
    if not Path(path).exists():
        in_process(write, path, *arguments)
    return path
