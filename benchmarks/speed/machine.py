"""Cells for start-up, the first compile, and two cores against one."""

import tempfile
from functools import partial

import analyses
import detectors
import floors
import live
from matrix import Cell, Job, add, in_process, ours_alone, python, race, use_threads

FIRST_SCORE = "import numpy, {0}; x = numpy.random.rand(310, 3); {0}.IsolationForest(n_jobs=1).fit(x).score_samples(x)"


def light_command(*arguments):
    yield python("-m", "anomaly", *arguments, "-s", live.store("default", 1, 730, 3))


def first_score(**environment):
    yield python("-c", FIRST_SCORE.format("anomaly"), **environment)
    yield python("-c", FIRST_SCORE.format("coniferest.isoforest"), name="coniferest")
    yield floors.imports()


def compiling(jobs, *arguments):
    yield from jobs(*arguments, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir="."))
    yield floors.compiler()


def on_threads(count, *arguments):
    """In a fresh process, since libraries size their pools as they load."""
    use_threads(count)
    return in_process(race, Cell("", ours_alone, arguments), 0.6, method="spawn")[0]


def two_cores(*arguments):
    yield Job(partial(on_threads, 2, *arguments))
    yield Job(partial(on_threads, 1, *arguments), "one core")


add("start-up", "command", light_command, {"`--help`": ("--help",), "`ls`": ("ls",), "`info`": ("info", "m0")})
add("start-up", "library", first_score, {"import, fit and score a forest": ()})
FIRST_RUNS = {"a forest": (first_score,), "`detect`": (live.command, "detect", 1, 730, 3)}
for verb, sizes in analyses.SIZES.items():
    FIRST_RUNS[f"`{verb}`"] = (analyses.command, verb, "auto", "csv", "csv", sizes[0])
add("first compile", "command", compiling, FIRST_RUNS, once=True)
add_two = partial(add, interface="library", jobs=two_cores, target=1.7)
MORE_SHAPES = {"times": [*analyses.TIMES[3:], (2900, 610, 1, 24)], "rows": [(1, 610_000, 23, 0)]}
add_two("two cores, forest", shapes={"1,300,000 x 11": (detectors.forest, "bulk", 1_300_000, 11)})
for verb, sizes in analyses.SIZES.items():
    large = analyses.shapes(sizes[1], *MORE_SHAPES.get(verb, ()))
    add_two(
        f"two cores, {verb}", shapes={label: (analyses.library, verb, "auto", *size) for label, size in large.items()}
    )
add_two("two cores, times", shapes={"530 series of 55 to 1,100 x 1": (analyses.ragged, "times", (530, 1100, 1, 24))})
