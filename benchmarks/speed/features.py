"""The 48 features beside the 42 of tsfeatures, on one thread. The two sets overlap but are not the same."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from timing import best_seconds
from tsfeatures.tsfeatures import _get_feats

from anomaly import features

LENGTH, PERIOD = 204, 12
OUR_SERIES, PEER_SERIES = 5000, 8
LONG_SERIES = [(100_000, period) for period in (None, 4, 24, 288, 10_080)]


def seasonal_walks(count: int, n: int, period: int) -> np.ndarray:
    walks, noise = np.random.default_rng(0).normal(size=(2, count, n))
    return 1000 + walks.cumsum(axis=1) + 10 * np.sin(2 * np.pi * np.arange(n) / period) + 2 * noise


def main() -> None:
    series = seasonal_walks(OUR_SERIES, LENGTH, PERIOD)
    frames = [pd.DataFrame({"y": values}) for values in series[:PEER_SERIES]]

    def peer() -> None:
        # Its worker for one series, which leaves out the cost of its process pool.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for frame in frames:
                _get_feats("series", frame, PERIOD)

    ours = partial(features, period=PERIOD, threads=1)
    many, singly, theirs = best_seconds(
        [partial(ours, series.T), lambda: [ours(values) for values in series[:PEER_SERIES]], peer]
    )
    theirs /= PEER_SERIES
    print(f"Features of series of {LENGTH} points beside tsfeatures. CPU microseconds a series.")
    print(f"{'task':<34}{'ours':>12}{'peer':>12}{'ratio':>9}")
    for task, mine in ((f"{OUR_SERIES:,} in one call", many / OUR_SERIES), ("one a call", singly / PEER_SERIES)):
        print(f"{task:<34}{mine * 1e6:>12,.1f}{theirs * 1e6:>12,.1f}{theirs / mine:>8.0f}x")
    for n, period in LONG_SERIES:
        (seconds,) = best_seconds([partial(features, seasonal_walks(1, n, period or PERIOD)[0], period)])
        print(f"{f'{n:,} points, period {period}':<34}{seconds * 1e6:>12,.1f}")
