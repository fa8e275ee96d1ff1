"""`series`: false alarms among like series, and how often one changed series is found."""

import sys
from pathlib import Path

import numpy as np

import anomaly

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from clean_data import CLEAN

SEED = 5000  # the tests use others
TICKS, TRIALS = np.arange(120), 20
COLLECTIONS = [(30, 0.01, 100), (200, 0.01, 30), (500, 0.01, 16), (3000, 0.001, 6)]
"""The series in each, alpha, and how many are drawn."""
CHANGES = {
    "a spike of 12 deviations": lambda y: y + 12 * y.std() * (TICKS == 60),
    "a shift of 5 deviations": lambda y: y + 5 * y.std() * (TICKS > 60),
    "ten times the scale": lambda y: y * 10,
    "a season": lambda y: y + 3 * y.std() * np.sin(TICKS * np.pi / 6),
    "zero for the last third": lambda y: y * (TICKS < 80),
}


def flags(kind: str, count: int, trial: int, change: str | None = None, **options: object) -> np.ndarray:
    """Of the series that are judged. The first is the changed one, and every other trial has a period."""
    values = CLEAN[kind](np.random.default_rng([SEED, trial]), (len(TICKS), count))
    if change:
        values[:, 0] = CHANGES[change](values[:, 0])
    try:
        return anomaly.series(values, period=12 * (trial % 2), **options).table["anomaly"].drop_nulls().to_numpy()
    except anomaly.InputError:  # too few series of rare ones have a one
        return np.empty(0, bool)


def main() -> None:
    print("Flagged, as a multiple of alpha.")
    print(f"{'series':<26}", *(f"{count:>7}" for count, _, _ in COLLECTIONS))
    for kind in (kind for kind in CLEAN if kind != "constant"):
        multiples = [
            np.concatenate([flags(kind, count, trial, alpha=alpha) for trial in range(trials)]).mean() / alpha
            for count, alpha, trials in COLLECTIONS
        ]
        print(f"{kind:<26}", *(f"{multiple:>7.2f}" for multiple in multiples), flush=True)
    kinds = ("gaussian", "ar1", "walk")
    print(f"\nFound among 200 in {TRIALS} trials, by auto and by kde, in {', '.join(kinds)}.")
    for change in CHANGES:
        found = [
            sum(flags(kind, 200, trial, change, method=method)[0] for trial in range(TRIALS))
            for kind in kinds
            for method in ("auto", "kde")
        ]
        print(f"{change:<26}", *(f"{count:>7}" for count in found), flush=True)


if __name__ == "__main__":
    main()
