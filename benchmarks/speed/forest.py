"""The isolation forest beside coniferest: one thread each, through the public classes."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from coniferest.isoforest import IsolationForest as PeerForest
from timing import best_seconds

from anomaly import IsolationForest

SHAPES = [(150_000, 16), (20_000, 2), (20_000, 100), (1_000, 8)]
DTYPES = [np.float32, np.float64]
BULK_ROWS = 50_000
SINGLE_ROWS = 500


def score_each(forest: Any, rows: list[np.ndarray]) -> None:
    for row in rows:
        forest.score_samples(row)


def measure(shape: tuple[int, int]) -> Iterator[tuple[str, list[float]]]:
    """For each task, microseconds for our forest on each dtype, then for the peer on each."""
    rows = np.random.default_rng(0).normal(size=shape)
    makers = [
        partial(IsolationForest, n_jobs=1),
        partial(PeerForest, n_trees=100, n_subsamples=256, n_jobs=1),
    ]
    cases = [(make(), rows.astype(dtype)) for make in makers for dtype in DTYPES]
    singles = [[data[index : index + 1] for index in range(SINGLE_ROWS)] for _, data in cases]
    tasks = {
        "fit": ([partial(forest.fit, data) for forest, data in cases], 1),
        f"score {min(len(rows), BULK_ROWS):,}": (
            [partial(forest.score_samples, data[:BULK_ROWS]) for forest, data in cases],
            1,
        ),
        "score one": (
            [partial(score_each, forest, each) for (forest, _), each in zip(cases, singles, strict=True)],
            SINGLE_ROWS,
        ),
    }
    for task, (jobs, calls) in tasks.items():
        yield task, [seconds / calls * 1e6 for seconds in best_seconds(jobs)]


def main() -> None:
    print("Isolation forest, 100 trees of 256 rows. CPU microseconds; coniferest on its faster dtype.")
    print(f"{'data':<15}{'task':<14}{'float32':>10}{'float64':>10}{'coniferest':>12}{'ratios':>20}")
    for shape in SHAPES:
        for task, (single, double, *peers) in measure(shape):
            peer, data = min(peers), f"{shape[0]:,} x {shape[1]}"
            print(
                f"{data:<15}{task:<14}{single:>10,.1f}{double:>10,.1f}{peer:>12,.1f}"
                f"{peer / single:>9.1f}x{peer / double:>9.1f}x"
            )
