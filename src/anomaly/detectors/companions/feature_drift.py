"""Drift of a whole distribution, between a reference window and the latest values."""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.companions.monitor import LONGEST, Monitor, are_counts, squarable
from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.lanes.hints import borrowed
from anomaly.stats.selection import select
from anomaly.stats.settings import FLAG, positive, whole

# A feature's cells: a count, the bins, then the values of the reference, whose room the window takes over.
_SEEN, _FIRST = range(2)
_EDGE, _EXPECTED, _COUNT, _LOG_RATIO, _BIN = range(5)
_PRIOR = 0.5  # added to each bin's count, so that an empty bin has a logarithm


class DriftResult(NamedTuple):
    psi: Floats  # the population stability index
    kl: Floats  # the Kullback-Leibler divergence of the window from the reference, in nats
    alarm: NDArray[np.bool_]


class FeatureDrift(Monitor):
    """Compares a sliding window with the values that came first, in bins at the quantiles of those.

    It sees changes of spread and shape as well as of level. Results are NaN until both windows are full.

    Args:
        reference: Values in the reference.
        window: Values in the sliding window.
        bins: The number of bins. A value that fills several gets one to itself.
        threshold: The PSI above which it alarms. With no drift, PSI is about (bins - 1) (1/reference + 1/window).
        adapt: Whether an alarm starts a new reference, and so a new warm-up. If not, the first is kept for good.

    Example:
        >>> values = np.random.default_rng(0).normal(size=3000) * np.repeat([1, 3], 1500)
        >>> (alarm,) = np.flatnonzero(FeatureDrift().update(values).alarm)
        >>> bool(1500 < alarm < 1700)
        True
    """

    _KIND = "FeatureDrift"
    _RULES: ClassVar = {"bins": whole(3, 1000), "threshold": positive(1e6), "adapt": FLAG}

    def __init__(
        self, reference: int = 500, window: int = 200, bins: int = 10, threshold: float = 0.25, adapt: bool = True
    ) -> None:
        self.reference = reference
        self.window = window
        self.bins = bins
        self.threshold = threshold
        self.adapt = adapt

    def update(self, X: Any) -> DriftResult:
        """Judge the window that ends at each row. Results are [n, d]; a first 1-D input is one column."""
        return self._update(_run, DriftResult, X)

    def _check_settings(self) -> None:
        super()._check_settings()
        for name in ("reference", "window"):
            whole(self.bins, LONGEST).check(name, getattr(self, name))

    def _cells(self) -> int:
        return _FIRST + _BIN * int(self.bins) + int(max(self.reference, self.window))

    def _is_sound(self, memory: Floats) -> bool:
        bins = memory[:, _FIRST : _FIRST + _BIN * int(self.bins)]
        return are_counts(memory[:, _SEEN]) and are_counts(bins[:, _COUNT::_BIN])


@kernel
def _run(settings: Floats, memory: Floats, rows: Floats, psis: Floats, kls: Floats, alarms: NDArray[np.bool_]) -> None:
    memory = borrowed(memory)
    reference, window, bins, threshold = int(settings[0]), int(settings[1]), int(settings[2]), settings[3]
    adapt, values, share = settings[4], _FIRST + _BIN * bins, 1 / (window + _PRIOR * bins)
    for row in range(len(rows)):
        for feature in range(len(memory)):
            cells, value = memory[feature], rows[row, feature]
            psis[row, feature], kls[row, feature], alarms[row, feature] = math.nan, math.nan, False
            if math.isnan(value):
                continue
            value, seen = squarable(value), int(cells[_SEEN])
            cells[_SEEN] += 1
            if seen < reference:
                cells[values + seen] = value
                if seen + 1 == reference:
                    _lay_bins(cells, cells[values : values + reference], bins, share)
                continue
            slot = values + (seen - reference) % window
            if seen >= reference + window:
                _add(cells, _bin_of(cells, values, cells[slot]), -1, share)
            cells[slot] = value
            _add(cells, _bin_of(cells, values, value), 1, share)
            if seen + 1 >= reference + window:
                psi = kl = 0.0
                for at in range(_FIRST, values, _BIN):
                    actual = (cells[at + _COUNT] + _PRIOR) * share
                    psi += (actual - cells[at + _EXPECTED]) * cells[at + _LOG_RATIO]
                    kl += actual * cells[at + _LOG_RATIO]
                psis[row, feature], kls[row, feature], alarms[row, feature] = psi, kl, psi > threshold
                if adapt and psi > threshold:
                    cells[_SEEN] = 0


@inlined
def _bin_of(cells: Floats, end: int, value: float) -> int:
    at = _FIRST
    for later in range(_FIRST + _BIN, end, _BIN):
        at += _BIN * (value >= cells[later + _EDGE])
    return at


@inlined
def _add(cells: Floats, at: int, change: int, share: float) -> None:
    cells[at + _COUNT] += change
    cells[at + _LOG_RATIO] = math.log((cells[at + _COUNT] + _PRIOR) * share / cells[at + _EXPECTED])


@kernel
def _lay_bins(cells: Floats, reference: Floats, bins: int, share: float) -> None:
    end, previous = _FIRST + _BIN * bins, -math.inf
    cells[_FIRST:end] = 0.0
    for index in range(1, bins):
        edge = select(reference, index * len(reference) // bins)
        cells[_FIRST + _BIN * index + _EDGE] = np.nextafter(edge, math.inf) if edge == previous else edge
        previous = edge
    for value in reference:
        cells[_bin_of(cells, end, value) + _EXPECTED] += 1
    for at in range(_FIRST, end, _BIN):
        cells[at + _EXPECTED] = (cells[at + _EXPECTED] + _PRIOR) / (len(reference) + _PRIOR * bins)
        _add(cells, at, 0, share)
