"""The exact Hampel filter beside the fastest plain NumPy form, which sorts every window twice."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from timing import best_seconds

from anomaly.detectors.hampel import hampel

POINTS = 1_000_000
CHUNK = 8_192


def sorted_windows(values: np.ndarray, half: int) -> tuple[np.ndarray, np.ndarray]:
    windows = sliding_window_view(values, 2 * half + 1)
    median, mad = np.empty(len(windows)), np.empty(len(windows))
    for start in range(0, len(windows), CHUNK):
        rows = slice(start, start + CHUNK)
        ordered = np.sort(windows[rows], axis=1)
        median[rows] = ordered[:, half]
        ordered -= median[rows, None]
        np.abs(ordered, out=ordered).sort(axis=1)
        mad[rows] = ordered[:, half]
    return median, mad


def main() -> None:
    values = np.random.default_rng(0).normal(size=POINTS)
    print(f"Hampel filter, {POINTS:,} points. CPU milliseconds; only ours also flags, and judges the ends.")
    print(f"{'window':<8}{'ours':>8}{'NumPy':>8}{'ratio':>8}")
    for half in (5, 50):
        ours, peer = best_seconds([partial(hampel, values, half), partial(sorted_windows, values, half)])
        print(f"{2 * half + 1:<8}{ours * 1e3:>8.1f}{peer * 1e3:>8.1f}{peer / ours:>7.1f}x")
