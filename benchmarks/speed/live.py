"""Points a second through `Model.ingest`, one call a point, retraining included."""

import tempfile
import time

import numpy as np
from coniferest.isoforest import IsolationForest as PeerForest
from streams import points

from anomaly import Store

POINTS = 500
ROUNDS = 4
PEER_FORESTS = [(180, 200), (1440, 300), (10_080, 350), (20_000, 400), (100, 200)]


def ingest_rates(cases: list[tuple[str, str, int, int]]) -> list[float]:
    """The rate over all rounds of each (store, preset, columns, history). Cases take turns, against noise."""
    models, seconds = [], [0.0] * len(cases)
    for number, (path, preset, columns, history) in enumerate(cases):
        models.append(Store(path).model(f"model_{number}", preset=preset))
        models[-1].load_history(points(history, 0, columns))
    for turn in range(ROUNDS):
        for number, (_, _, columns, history) in enumerate(cases):
            new = points(POINTS, history + turn * POINTS, columns)
            start = time.perf_counter()
            for point in new:
                models[number].ingest(point)
            seconds[number] += time.perf_counter() - start
    return [ROUNDS * POINTS / total for total in seconds]


def peer_rate() -> float:
    """The five bare forests kept in coniferest, with no calibration and no store."""
    rows = np.random.default_rng(0).normal(size=(20_000 + POINTS, 8)).astype(np.float32)
    start = time.perf_counter()
    for at in range(20_000, len(rows)):
        if at % 50 == 0:
            forests = [
                PeerForest(n_trees=trees, n_subsamples=min(256, window), n_jobs=1).fit(rows[at - window : at])
                for window, trees in PEER_FORESTS
            ]
        for forest in forests:
            forest.score_samples(rows[at : at + 1])
    return POINTS / (time.perf_counter() - start)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        cases = [
            *((":memory:", "default", 8, history) for history in (19_000, 147_900, 150_000)),
            (":memory:", "default", 1, 19_000),
            (":memory:", "default", 50, 19_000),
            (":memory:", "light", 1, 19_000),
            (folder, "default", 8, 19_000),
        ]
        rates = ingest_rates(cases)
    peer = max(peer_rate() for _ in range(ROUNDS))
    print(f"Live ingest. Five bare forests of 8 columns in coniferest: {peer:,.0f} points a second.")
    print(f"{'store':<8}{'preset':<9}{'columns':>8}{'from point':>12}{'points/s':>10}{'ratio':>8}")
    for (path, preset, columns, history), rate in zip(cases, rates, strict=True):
        ratio = f"{rate / peer:.1f}x" if columns == 8 and history < 150_000 else ""
        store = "memory" if path == ":memory:" else "disk"
        print(f"{store:<8}{preset:<9}{columns:>8}{history:>12,}{rate:>10,.0f}{ratio:>8}")
