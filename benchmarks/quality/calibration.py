"""The two promises, measured: the share of clean points flagged, and the share of spikes found."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import anomaly
from anomaly.analysis.judging import METHODS

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from clean_data import CLEAN, CONTINUOUS
from feeding import verdicts_on

FIRST_SEED = 5000  # the tests use others
SERIES, TRIALS = 12, 200
FAR_KINDS = CLEAN | {
    "poisson_of_1": lambda rng, shape: rng.poisson(1, shape).astype(float),
    "sparse_amounts": lambda rng, shape: rng.lognormal(size=shape) * (rng.random(shape) < 0.1),
    "rare_amounts": lambda rng, shape: rng.lognormal(size=shape) * (rng.random(shape) < 0.02),
}
Judge = Callable[[np.ndarray], np.ndarray]


def live(preset: str, rows: np.ndarray) -> np.ndarray:
    return np.array([verdict.probability for verdict in verdicts_on(rows, preset=preset)], float)


def of_file(analyse: Callable[..., anomaly.Result], method: str, rows: np.ndarray) -> np.ndarray:
    return analyse(rows, method=method).table["probability"].to_numpy()


JUDGES: dict[str, Judge] = {
    "live, default": partial(live, "default"),
    "live, light": partial(live, "light"),
    **{f"times, {name}": partial(of_file, anomaly.times, name) for name in METHODS},
    **{f"rows, {name}": partial(of_file, anomaly.rows, name) for name in ("auto", "isolation_forest", "kde")},
}


def false_alarms(judge: Judge, widths: tuple[int, ...], length: int, alpha: float) -> str:
    """The range over the kinds of data and the widths; the low end is that of continuous data."""
    multiples = {}
    for kind, make in CLEAN.items():
        for columns in widths:
            seeds = range(FIRST_SEED, FIRST_SEED + SERIES)
            found = np.concatenate([judge(make(np.random.default_rng(seed), (length, columns))) for seed in seeds])
            multiples[kind, columns] = (found[~np.isnan(found)] < alpha).mean() / alpha
    lowest = min((case for case in multiples if case[0] in CONTINUOUS), key=multiples.__getitem__)
    highest = max(multiples, key=multiples.__getitem__)
    return f"{multiples[lowest]:.2f} {lowest} to {multiples[highest]:.2f} {highest}"


def spikes_found(judge: Judge, length: int, columns: int, places: list[int], alpha: float) -> float:
    """The share of trials in which every spike is flagged and no neighbour is."""
    found = 0
    for seed in range(FIRST_SEED, FIRST_SEED + TRIALS):
        rows = np.random.default_rng(seed).normal(size=(length, columns))
        rows[places, 0] += 12
        flags = judge(rows) < alpha
        found += all(flags[at] and not flags[at - 1] and not flags[at + 1] for at in places)
    return found / TRIALS


def at_the_live_default(name: str, length: int, n_series: int) -> str:
    seeds = range(FIRST_SEED, FIRST_SEED + n_series)
    found = np.array([live("light", FAR_KINDS[name](np.random.default_rng(seed), (length, 1))) for seed in seeds])
    return f"{name} {(found < 1e-4).mean() / 1e-4:.1f}"


def main() -> None:
    if "far" in (sys.argv[1:] or ["far"]):
        for length, n_series in ((3000, 50), (150_000, 1)):
            multiples = (at_the_live_default(kind, length, n_series) for kind in FAR_KINDS)
            print(f"light, x alpha 0.0001, {length:,} points:", *multiples)
    for name, judge in JUDGES.items():
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        length, place, alpha = (151, 149, 1e-4) if name.startswith("live") else (50, 25, 1e-3)
        cases = [(length, 1, [place]), (length, 50, [place]), (500, 1, [149, 230, 310, 390, 470])]
        widths = (1, 8) if "cut_forest" in name else (1, 8, 50)  # a forest per column is slow
        print(name)
        print("  flagged, x alpha 0.01, 500 points:    ", false_alarms(judge, widths, 500, 0.01))
        print("  flagged, x alpha 0.001, 3,000 points: ", false_alarms(judge, widths, 3000, 0.001))
        found = ", ".join(f"{spikes_found(judge, *case, alpha):.1%}" for case in cases)
        print("  one spike, one in 50 columns, five:   ", found, flush=True)


if __name__ == "__main__":
    main()
