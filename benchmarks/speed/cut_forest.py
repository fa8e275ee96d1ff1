"""The random cut forest beside rcf3 and rrcf: one thread each, through the public classes, and its memory."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rcf3
import rrcf
from numpy.lib.stride_tricks import sliding_window_view
from timing import ROUNDS, best_seconds

from anomaly.detectors.cut_forest import RandomCutForest

TREES, SAMPLES, LAGS = 100, 256, 32
DECAY = 0.1 / SAMPLES  # given to both, so that a row enters a tree equally often
WARM_ROWS, TIMED_ROWS, RRCF_ROWS = 8_000, 1_000, 5
UPDATES, BLOCK, SMALL_FOREST = 10_000_000, 10_000, 4

Job = Callable[[], object]


def daily_series(length: int, seed: int) -> np.ndarray:
    """A cycle of 48 rows, with noise."""
    return 100 + 10 * np.sin(np.arange(length) * 2 * np.pi / 48) + np.random.default_rng(seed).normal(0, 2, length)


def each(call: Any, rows: Any) -> None:
    for row in rows:
        call(row)


def rcf3_forest(**settings: Any) -> Any:
    return rcf3.Forest(1, shingle_size=LAGS, num_trees=TREES, capacity=SAMPLES, time_decay=DECAY, seed=0, **settings)


def rrcf_codisp(trees: list[Any], point: np.ndarray) -> None:
    for tree in trees:
        tree.insert_point(point, index="probe")
        tree.codisp("probe")
        tree.forget_point("probe")


def report(task: str, ours: Job, peer_name: str, peer: Job, peer_rows: int = TIMED_ROWS) -> None:
    own, other = best_seconds([ours, peer])
    own, other = own / TIMED_ROWS * 1e6, other / peer_rows * 1e6
    print(f"  {task:<28} ours {own:6.1f}   {peer_name} {other:8.1f}   {other / own:7.1f} x")


def compare_frozen(series: np.ndarray) -> None:
    """All get whole shingles: given one value, rcf3 would score the same 31 lags again, from a warm cache."""
    shingles = np.ascontiguousarray(sliding_window_view(series, LAGS))
    warm, timed = shingles[:WARM_ROWS], shingles[WARM_ROWS:][:TIMED_ROWS]
    ours, peer = RandomCutForest(TREES, SAMPLES, 1, DECAY).partial_fit(warm), rcf3_forest(internal_shingling=False)
    each(peer.update, warm.tolist())
    draws = np.random.default_rng(0)
    trees = [rrcf.RCTree(draws.choice(warm, SAMPLES, replace=False), random_state=seed) for seed in range(TREES)]

    # The peers have no call for many rows.
    scores, parts = partial(each, peer.score, timed.tolist()), partial(each, peer.attribution, timed.tolist())
    probes = partial(each, partial(rrcf_codisp, trees), timed[:: TIMED_ROWS // RRCF_ROWS])
    report("score, in bulk", partial(ours.anomaly_score, timed), "rcf3", scores)
    report("score, row by row", partial(each, ours.anomaly_score, timed), "rcf3", scores)
    report("attribution, in bulk", partial(ours.attribution, timed), "rcf3", parts)
    report("codisp, in bulk", partial(ours.codisp, timed), "rrcf", probes, RRCF_ROWS)
    report("codisp, row by row", partial(each, ours.codisp, timed), "rrcf", probes, RRCF_ROWS)


def compare_streaming(series: np.ndarray) -> None:
    warm, rounds = series[:WARM_ROWS, None], series[WARM_ROWS:].reshape(ROUNDS, TIMED_ROWS, 1)
    ours, peer = RandomCutForest(TREES, SAMPLES, LAGS, DECAY).partial_fit(warm), rcf3_forest(internal_shingling=True)
    each(peer.update, warm.tolist())
    own_rows, peer_rows = iter(rounds), iter(rounds.tolist())  # new rows in each round, since both learn them
    report(
        "score and learn, row by row",
        lambda: each(ours.update, next(own_rows)),
        "rcf3",
        lambda: each(peer.update_and_score, next(peer_rows)),
    )


def resident_megabytes() -> float:
    """Linux only."""
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def watch_memory() -> None:
    forest, start = RandomCutForest(SMALL_FOREST, SAMPLES, LAGS), time.process_time()
    print(f"resident memory of the process, {SMALL_FOREST} trees x {SAMPLES} samples, {LAGS} lags")
    for block in range(UPDATES // BLOCK):
        forest.update(daily_series(BLOCK, block))
        if (seen := forest.n_samples_seen_) in (UPDATES // 100, UPDATES // 10, UPDATES // 2, UPDATES):
            print(f"  after {seen:>10,} updates {resident_megabytes():8.2f} MiB   {time.process_time() - start:5.1f} s")


def main() -> None:
    length = WARM_ROWS + ROUNDS * TIMED_ROWS
    kinds = {"a noisy cycle": daily_series(length, 0), "heavy tails": np.random.default_rng(0).standard_t(3, length)}
    for name, series in kinds.items():
        print(f"{name}: {TREES} trees x {SAMPLES} samples, {LAGS} lags; microseconds a row")
        compare_streaming(series)
        compare_frozen(series)
    if Path("/proc/self/status").exists():
        watch_memory()
