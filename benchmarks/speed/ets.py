"""Automatic ETS beside statsforecast on monthly series: one thread, the same 15 models."""

import numpy as np
from statsforecast.models import AutoETS
from timing import best_seconds

from anomaly import fit_ets
from anomaly.stats.ets import rolling_forecasts

PERIOD, LENGTH, MIN_HISTORY, SERIES = 12, 204, 36, 4
PEER_SAMPLE = range(MIN_HISTORY + 21, LENGTH, 42)
"""The peer is too slow to roll in full, so it forecasts these evenly spread places."""


def monthly_series(seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    level = 100 * np.exp(np.cumsum(rng.normal(0.002, 0.01 * seed, LENGTH)))
    return level * np.resize(rng.uniform(0.8, 1.2, PERIOD), LENGTH) * rng.normal(1, 0.04, LENGTH)


def peer_fit(values: np.ndarray) -> AutoETS:
    return AutoETS(season_length=PERIOD).fit(values)


def report(task: str, ours: float, peer: float, note: str = "") -> None:
    print(f"{task:<26}{ours * 1e3:>10.2f}{peer * 1e3:>10.1f}{peer / ours:>8.0f}x  {note}")


def compare_fits(series: list[np.ndarray]) -> None:
    ours, peer = best_seconds([lambda: [fit_ets(y, PERIOD) for y in series], lambda: [peer_fit(y) for y in series]])
    gap = np.mean([fit_ets(y, PERIOD).aicc - peer_fit(y).model_["aicc"] for y in series])
    report(f"one fit, n = {len(series[0])}", ours / len(series), peer / len(series), f"our AICc {gap:+.1f}")


def compare_rolling(series: list[np.ndarray]) -> None:
    ours, peer = best_seconds(
        [
            lambda: [rolling_forecasts(y, None, PERIOD, min_history=MIN_HISTORY, refit_every=1) for y in series],
            lambda: [peer_fit(y[:place]).predict(1, level=[95]) for y in series for place in PEER_SAMPLE],
        ]
    )
    report("rolling, per forecast", ours / len(series) / (LENGTH - MIN_HISTORY), peer / len(series) / len(PEER_SAMPLE))


def main() -> None:
    print("Automatic ETS beside statsforecast. CPU milliseconds.")
    print(f"{'task':<26}{'ours':>10}{'peer':>10}{'ratio':>9}")
    series = [monthly_series(seed) for seed in range(SERIES)]
    for length in (36, 120, LENGTH):
        compare_fits([y[:length] for y in series])
    compare_rolling(series)
