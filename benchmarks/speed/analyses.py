"""`times` and `rows` beside their own kernels, and how their time and memory grow with the rows."""

import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from timing import best_seconds

import anomaly
from anomaly.analysis.judging import METHODS, judge_grid

GROUPS, LENGTH, PERIOD = 10_000, 200, 12


def seasonal(count: int, period: int) -> np.ndarray:
    return 100 + 10 * np.sin(np.arange(count) * 2 * np.pi / period) + np.random.default_rng(0).normal(0, 2, count)


def many_groups() -> None:
    ticks = np.arange(GROUPS * LENGTH)
    months = (np.datetime64("2000-01") + ticks % LENGTH).astype("datetime64[D]")
    table = pl.DataFrame({"shop": ticks // LENGTH, "month": months, "sales": seasonal(len(ticks), PERIOD)})
    values, edges = table["sales"].to_numpy(), np.arange(GROUPS + 1) * LENGTH
    print(f"{GROUPS:,} series of {LENGTH} months. CPU seconds; the kernels are the method and the tails, on arrays.")
    print(f"{'method':<10}{'times':>8}{'kernels':>9}{'ratio':>8}")
    for method in METHODS:
        if method == "cut_forest":  # a forest per series takes half a minute a round
            continue
        whole, kernels = best_seconds(
            [
                lambda method=method: anomaly.times(table, by="shop", method=method).table,
                partial(judge_grid, values, edges, method, periods=(PERIOD,)),
            ]
        )
        print(f"{method:<10}{whole:>8.2f}{kernels:>9.2f}{whole / kernels:>7.2f}x")


def peak_bytes(job: Callable[[], object]) -> int:
    """Of Python's and NumPy's allocations."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth() -> None:
    print("One table of 100,000 rows, and of ten times as many. CPU seconds, and peak memory.")
    print(f"{'job':<18}{'small':>8}{'large':>8}{'time':>8}{'memory':>8}{'MB':>6}")
    sizes = (100_000, 1_000_000)
    start = np.datetime64("2015-01-01", "ms")
    series = [pl.DataFrame({"at": start + np.arange(n) * 300_000, "load": seasonal(n, 288)}) for n in sizes]
    jobs = {
        f"times, {method}": [partial(anomaly.times, table, method=method) for table in series] for method in METHODS
    }
    jobs["rows, 8 columns"] = [partial(anomaly.rows, np.random.default_rng(0).normal(size=(n, 8))) for n in sizes]
    for label, pair in jobs.items():
        (small, large), (little, much) = best_seconds(pair), map(peak_bytes, pair)
        print(f"{label:<18}{small:>8.3f}{large:>8.3f}{large / small:>7.1f}x{much / little:>7.1f}x{much / 1e6:>6.0f}")


def default_method() -> None:
    print("Default times beside hampel, the cheapest method. CPU seconds.")
    print(f"{'table':<22}{'auto':>8}{'hampel':>8}{'ratio':>8}")
    tables = {
        "20,000 rows": seasonal(20_000, 288),
        "3,000 rows x 50": np.random.default_rng(0).normal(size=(3000, 50)),
    }
    for label, table in tables.items():
        auto, hampel = best_seconds([partial(anomaly.times, table, method=method) for method in ("auto", "hampel")])
        print(f"{label:<22}{auto:>8.3f}{hampel:>8.3f}{auto / hampel:>7.1f}x")


def main() -> None:
    default_method()
    print()
    many_groups()
    print()
    growth()
