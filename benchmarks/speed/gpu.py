"""Bulk scoring on a GPU beside the CPU: the same bits, and wall time with transfers included."""

import os
import time
import timeit
from functools import partial
from unittest.mock import patch

import numpy as np

from anomaly import IsolationForest
from anomaly.detectors.isolation.engine import describe_engine, gpu

TREES = 300
TARGET_SHAPE, TARGET_MS = (200_000, 16), 15
SHAPES = [TARGET_SHAPE, (2_000, 16), (20_000, 16), (200_000, 2), (200_000, 100), (2_000_000, 16)]
ROUNDS = 5


def score(forest: IsolationForest, rows: np.ndarray, setting: str, threads: int | None = None) -> np.ndarray:
    forest.n_jobs = threads
    done = gpu.jobs_done
    with patch.dict(os.environ, ANOMALY_GPU=setting):
        scores = forest.anomaly_score(rows)
    if setting == "always" and gpu.jobs_done == done:
        raise SystemExit("The GPU failed, and the CPU took over.")
    return scores


def measure(shape: tuple[int, int], dtype: type) -> list[float]:
    """Milliseconds on the GPU, on one core and on all. Wall time, since the CPU idles while the GPU works."""
    random = np.random.default_rng(0)
    rows = random.normal(size=shape).astype(dtype)
    rows[random.integers(len(rows), size=len(rows) // 100), 0] = np.nan
    forest = IsolationForest(TREES).fit(rows)
    jobs = [partial(score, forest, rows, *engine) for engine in [("always",), ("0", 1), ("0", os.cpu_count())]]
    if len({job().tobytes() for job in jobs}) > 1:
        raise SystemExit(f"The engines' scores differ on {shape} {dtype.__name__}.")
    return [1e3 * min(timeit.repeat(job, number=1, repeat=ROUNDS)) for job in jobs]


def main() -> None:
    rows = np.random.default_rng(0).normal(size=(1000, 2))
    forest = IsolationForest().fit(rows)
    start = time.perf_counter()
    engine = describe_engine()
    if not engine.startswith("cuda") or "simulator" in engine:
        print(f"No GPU to check or time. Bulk scoring: {engine}")
        return
    score(forest, rows, "always")
    print(f"Bulk scoring: {engine}. The first job took {time.perf_counter() - start:.1f} s, start included.")
    print(f"{TREES} trees, with the same bits on each engine. Wall milliseconds; the CPU has {os.cpu_count()} cores.")
    print(f"{'data':<26}{'GPU':>9}{'one core':>10}{'all cores':>11}{'ratios':>18}")
    for shape in SHAPES:
        for dtype in (np.float64, np.float32):
            ours, one, every = measure(shape, dtype)
            data = f"{shape[0]:,} x {shape[1]} {dtype.__name__}"
            verdict = "met" if ours < TARGET_MS else "missed"
            note = f"  H100 target of {TARGET_MS} ms: {verdict}" if shape == TARGET_SHAPE else ""
            print(f"{data:<26}{ours:>9.1f}{one:>10.1f}{every:>11.1f}{one / ours:>8.1f}x{every / ours:>8.1f}x{note}")


if __name__ == "__main__":
    main()
