"""STL beside tsecon, and Qn beside statsmodels: one thread, equal settings, through the public functions."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import tsecon
from statsmodels.robust.scale import qn_scale
from timing import best_seconds

from anomaly.stats.scales import qn
from anomaly.stats.stl import Smoother, decompose

SIZES = [(204, 12), (573, 52), (100_000, 288)]
SEASONAL_WINDOW = 7
POINTS_A_ROUND = 20_000


def seasonal_series(n: int, period: int) -> np.ndarray:
    ticks = np.arange(n)
    return 100 + 20 * ticks / n + 10 * np.sin(2 * np.pi * ticks / period) + np.random.default_rng(0).normal(0, 2, n)


def repeat(job: Callable[[], object], calls: int) -> None:
    for _ in range(calls):
        job()


def report(task: str, ours: Callable[[], object], peer: Callable[[], object], n: int, note: str = "") -> None:
    calls = max(POINTS_A_ROUND // n, 1)
    mine, theirs = (
        seconds / calls * 1e6 for seconds in best_seconds([partial(repeat, job, calls) for job in (ours, peer)])
    )
    print(f"{task:<34}{mine:>12,.1f}{theirs:>12,.1f}{theirs / mine:>8.1f}x  {note}")


def compare_stl(n: int, period: int, robust: bool) -> None:
    values = seasonal_series(n, period)
    trend = math.ceil(1.5 * period / (1 - 1.5 / SEASONAL_WINDOW)) | 1
    low_pass = period + 1
    passes = (1, 15) if robust else (2, 0)
    # A tolerance of 0 runs every pass, as the peer does.
    ours = partial(decompose, values, [period], robust=robust, seasonal=Smoother(SEASONAL_WINDOW, 1), tolerance=0)
    peer = partial(
        tsecon.stl,
        values,
        period,
        seasonal=SEASONAL_WINDOW,
        robust=robust,
        trend_jump=math.ceil(trend / 10),
        low_pass_jump=math.ceil(low_pass / 10),
        inner_iter=passes[0],
        outer_iter=passes[1],
    )
    gap = np.median(np.abs(ours().remainder - peer()["resid"]))
    report(f"STL {n:,} / {period}{', robust' * robust}", ours, peer, n, f"median gap {gap:.0e}")


def main() -> None:
    print("STL (points / period) beside tsecon, Qn beside statsmodels. CPU microseconds.")
    print(f"{'task':<34}{'ours':>12}{'peer':>12}{'ratio':>9}")
    for robust in (False, True):
        for n, period in SIZES:
            compare_stl(n, period, robust)
    noise = np.random.default_rng(0).normal(size=10_000)
    report("Qn 10,000", partial(qn, noise), partial(qn_scale, noise), len(noise))
