"""The streaming companions at their defaults: false alarms on clean data, delay after a change, quantile error."""

import sys
from pathlib import Path

import numpy as np

from anomaly.detectors.companions.adwin import Adwin
from anomaly.detectors.companions.cusum import Cusum
from anomaly.detectors.companions.ewma import Ewma
from anomaly.detectors.companions.feature_drift import FeatureDrift
from anomaly.detectors.companions.online_stats import OnlineStats

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from clean_data import CLEAN

SEED = 5000  # the tests use others
DETECTORS = (Ewma, Cusum, Adwin, FeatureDrift)
CLEAN_SHAPE = (10_000, 100)
BEFORE, AFTER, TRIALS = 2000, 1000, 500
CHANGES = {f"shift of {size:g}": (size, 1) for size in (0.25, 0.5, 1, 2, 4)}
CHANGES |= {"spread x 2": (0, 2), "spread x 0.5": (0, 0.5), "none": (0, 1)}


def show(label: str, cells: list[str]) -> None:
    print(f"{label:<18}" + "".join(f"{cell:>15}" for cell in cells))


def false_alarms(kind: type, rows: np.ndarray) -> str:
    found = kind().update(rows)
    return f"{1e5 * found.alarm.sum() / np.isfinite(rows).sum():,.1f}"


def delay(kind: type, rows: np.ndarray) -> str:
    alarms = kind().update(rows).alarm[BEFORE:]
    median = np.median(np.where(alarms.any(axis=0), alarms.argmax(axis=0) + 1, np.inf))
    return f"{f'{median:.0f}' if median < np.inf else '-'} ({alarms.any(axis=0).mean():.0%})"


def rank_error(parts: list[np.ndarray]) -> float:
    merged, shares = OnlineStats(), np.linspace(0, 1, 1001)
    for part in parts:
        stats = OnlineStats()
        stats.update(part)
        merged.merge(stats)
    ordered = np.sort(np.concatenate(parts))
    return np.abs(np.searchsorted(ordered, merged.quantile(shares)[:, 0]) / len(ordered) - shares).max()


def main() -> None:
    rng = np.random.default_rng(SEED)
    names = [kind.__name__ for kind in DETECTORS]
    print(f"Alarms per 100,000 clean values, on {CLEAN_SHAPE[1]} streams of {CLEAN_SHAPE[0]:,}.")
    show("data", names)
    for name, make in CLEAN.items():
        rows = make(rng, CLEAN_SHAPE)
        show(name, [false_alarms(kind, rows) for kind in DETECTORS])
    print(f"\nMedian values to the first alarm (share of {TRIALS} Gaussian streams that alarm within {AFTER:,}).")
    show("change", names)
    for name, (shift, spread) in CHANGES.items():
        rows = rng.normal(size=(BEFORE + AFTER, TRIALS))
        rows[BEFORE:] = rows[BEFORE:] * spread + shift
        show(name, [delay(kind, rows) for kind in DETECTORS])
    print("\nOnlineStats: the worst error in rank over 1,001 quantiles of a million lognormal values.")
    values = rng.lognormal(size=1_000_000)
    for name, parts in {"as drawn": [values], "sorted": [np.sort(values)], "100 merged": np.split(values, 100)}.items():
        show(name, [f"{rank_error(parts):.2%}"])


if __name__ == "__main__":
    main()
