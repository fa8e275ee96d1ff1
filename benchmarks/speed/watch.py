"""How `watch` scales over series, cores and length."""

import os
import time

import numba
import numpy as np
import polars as pl

from anomaly import watch

ROUNDS = 2


def monthly(count: int, length: int = 120) -> pl.DataFrame:
    rng, ticks = np.random.default_rng(0), np.arange(length)
    values = 1000 + 100 * np.sin(ticks * np.pi / 6) + rng.normal(0, 5, (count, length)).cumsum(axis=1)
    months = np.tile((np.datetime64("2000-01") + ticks).astype("M8[D]"), count)
    noisy = values.ravel() + rng.normal(0, 10, count * length)
    return pl.DataFrame({"shop": np.repeat(np.arange(count), length).astype(str), "month": months, "sales": noisy})


def five_minutes(days: int) -> pl.DataFrame:
    ticks = np.arange(288 * days)
    load = 100 + 10 * np.sin(ticks * np.pi / 144) + np.random.default_rng(0).normal(size=len(ticks))
    return pl.DataFrame({"time": (np.datetime64("2024-01-01", "m") + 5 * ticks).astype("M8[us]"), "load": load})


def report(label: str, table: pl.DataFrame, threads: int = 1, **options: object) -> None:
    """Cores show only in the time on the wall, so that is printed beside the CPU time."""
    usual, numba.config.NUMBA_NUM_THREADS = numba.config.NUMBA_NUM_THREADS, threads
    times = []
    for _ in range(ROUNDS):
        wall, cpu = time.perf_counter(), time.process_time()
        watch(table, **options)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    numba.config.NUMBA_NUM_THREADS = usual
    wall, cpu = np.min(times, axis=0)
    print(f"{label:<58} threads {threads:>2}  wall {wall:6.2f} s  CPU {cpu:6.2f} s")


def main() -> None:
    watch(five_minutes(1))
    for count in (10, 100):
        report(f"{count} series of 120 months", monthly(count))
    report("100 series of 120 months", monthly(100), os.cpu_count() or 1)
    report("100 series of 120 months, refit_every=12", monthly(100), refit_every=12)
    report("100 series of 120 months, the z-test of the last", monthly(100), tail="assumed", since="last")
    for days in (36, 365):
        report(f"{days} days of 5-minute data", five_minutes(days))


if __name__ == "__main__":
    main()
