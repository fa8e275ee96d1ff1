"""The streaming companions beside river's drift detectors, which take one number a call."""

from functools import partial

import numpy as np
from river.drift import ADWIN, PageHinkley
from timing import best_seconds

from anomaly.detectors.adwin import Adwin
from anomaly.detectors.cusum import Cusum
from anomaly.detectors.ewma import Ewma
from anomaly.detectors.feature_drift import FeatureDrift
from anomaly.detectors.online_stats import OnlineStats

VALUES, WIDTH, BLOCK = 64_000, 16, 1000
PAIRS = {
    "Adwin": (Adwin, ADWIN),
    "Adwin, every 32": (partial(Adwin, check_every=32), ADWIN),  # river's own pace
    "Cusum": (Cusum, PageHinkley),
    "Ewma": (Ewma, PageHinkley),
    "FeatureDrift": (FeatureDrift, None),
    "OnlineStats": (OnlineStats, None),
}


def feed(make, pieces: list) -> None:
    update = make().update
    for piece in pieces:
        update(piece)


def main() -> None:
    values = np.random.default_rng(0).normal(size=VALUES)
    ways = {
        "a number": values.tolist(),
        f"a row of {WIDTH}": list(values.reshape(-1, 1, WIDTH)),
        f"{BLOCK:,} numbers": list(values.reshape(-1, BLOCK)),
    }
    print("Streaming companions. CPU nanoseconds a value (river's time over ours), by what one call takes.")
    print(f"{'':<16}{'river':>18}" + "".join(f"{way:>18}" for way in ways))
    for name, (ours, peer) in PAIRS.items():
        jobs = [partial(feed, ours, pieces) for pieces in ways.values()]
        jobs += [partial(feed, peer, ways["a number"])] if peer else []
        times = [seconds * 1e9 / VALUES for seconds in best_seconds(jobs)]
        cells = [f"{time:.0f}" + (f" ({times[-1] / time:.2f}x)" if peer else "") for time in times[: len(ways)]]
        theirs = f"{peer.__name__} {times[-1]:.0f}" if peer else "-"
        print(f"{name:<16}{theirs:>18}" + "".join(f"{cell:>18}" for cell in cells))
