"""Spectral residual scores against alibi-detect's, on one thread.

The peer needs none of its heavy dependencies here: pip install --no-deps alibi-detect==0.13.0 typing_extensions
"""

import importlib
import importlib.util
import sys
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
from timing import best_seconds

from anomaly.detectors.spectral_residual import SpectralResidual


def peer_detector():
    """The packages' `__init__` files import every framework that alibi-detect supports, so they are skipped."""
    root = Path(importlib.util.find_spec("alibi_detect").submodule_search_locations[0])
    for folder in ("", "od", "utils"):
        package = ModuleType(f"alibi_detect.{folder}".rstrip("."))
        package.__path__ = [str(root / folder)]
        sys.modules[package.__name__] = package
    peer = importlib.import_module("alibi_detect.od.sr").SpectralResidual
    return peer(threshold=3, window_amp=3, window_local=40, n_est_points=5)


def repeat(score, values, calls):
    for _ in range(calls):
        score(values)


def main() -> None:
    scorers = [SpectralResidual().anomaly_score, peer_detector().score]
    for n, calls in [(1440, 500), (1_000_000, 1)]:
        values = np.sin(np.arange(n) / 20) + np.random.default_rng(0).normal(0, 0.1, n)
        ours, theirs = np.divide(best_seconds([partial(repeat, score, values, calls) for score in scorers]), calls)
        print(f"spectral, {n:,} points: {ours * 1e3:.3f} ms; alibi-detect {theirs * 1e3:.3f} ms; {theirs / ours:.1f} x")


if __name__ == "__main__":
    main()
