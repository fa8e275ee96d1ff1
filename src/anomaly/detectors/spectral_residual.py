"""The spectral residual detector for one evenly spaced series."""

import math
from itertools import pairwise
from statistics import NormalDist
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.arrays import read_only, training_matrix
from anomaly.detectors.estimator import Estimator, State
from anomaly.detectors.saliency import saliency_and_score
from anomaly.errors import InputError
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.settings import Rule, exactly, non_negative, positive, whole

MIN_OBSERVATIONS = 12
_LARGEST = 1e150
_MAD_TO_DEVIATION = 1.4826
_PERCENT = positive(100)


class SpectralAnalysis(NamedTuple):
    """Arrays of shape [n]. The band from `lower` to `upper` is for charts, and decides nothing."""

    saliency: Floats
    score: Floats
    expected: Floats
    lower: Floats
    upper: Floats
    is_anomaly: NDArray[np.bool_]


class SpectralResidual(Estimator):
    """Finds what a series' own spectrum does not explain (Hou and Zhang, 2007; Ren et al., 2019).

    Flattening the amplitude spectrum removes regular structure, and leaves spikes, steps and dropouts
    salient. There is nothing to fit, and no period to give. Input is at least 12 finite values, evenly spaced.

    The weak spots: the transform joins the end of the series to its start, so a trend makes both ends salient;
    the first rows of a batch have too short a window to score high; and `threshold` promises nothing about
    false alarms. `anomaly.times(method="spectral")` has none of these, and takes missing values.

    Args:
        averaging_window: The number of bins over which the log amplitude is averaged.
        judgement_window: The number of recent points that a point is compared with.
        threshold: The score above which a point is flagged.
        min_zscore: A flagged point must also lie this many standard deviations from the mean of the window
            before it. 0 turns that off.
        sensitivity: The percentage of ordinary points that the band should cover.
        batch_size: Analyse this many points at a time, or None for all. The last batch takes the remainder too.

    Example:
        >>> y = np.sin(np.arange(200) / 4) + np.random.default_rng(0).normal(0, 0.1, 200)
        >>> y[120] += 4
        >>> np.flatnonzero(SpectralResidual().analyze(y).is_anomaly).tolist()
        [120]
    """

    _KIND = "SpectralResidual"
    _RULES: ClassVar = {
        "averaging_window": whole(1),
        "judgement_window": whole(1),
        "threshold": positive(),
        "min_zscore": non_negative(),
        "sensitivity": Rule(lambda value: _PERCENT.accepts(value) and value < 100, "above 0 and below 100"),
        "batch_size": whole(MIN_OBSERVATIONS) | exactly(None),
    }
    _FORMAT_VERSION = 1

    def __init__(
        self,
        averaging_window: int = 3,
        judgement_window: int = 40,
        threshold: float = 3.0,
        min_zscore: float = 1.5,
        sensitivity: float = 70.0,
        batch_size: int | None = None,
    ) -> None:
        self.averaging_window = averaging_window
        self.judgement_window = judgement_window
        self.threshold = threshold
        self.min_zscore = min_zscore
        self.sensitivity = sensitivity
        self.batch_size = batch_size

    def analyze(self, y: Any) -> SpectralAnalysis:
        """Score and flag each value of `y`, and give it an expected value and a band."""
        return SpectralAnalysis._make(map(np.concatenate, zip(*map(self._analysis, self._batches(y)), strict=True)))

    def anomaly_score(self, y: Any) -> Floats:
        """The `score` of `analyze` alone, at less cost: 0 or more, and higher is stranger."""
        scores = [self._saliency_and_score(batch)[1] for batch in self._batches(y)]
        return scores[0] if len(scores) == 1 else np.concatenate(scores)

    def _batches(self, y: Any) -> list[Floats]:
        self._check_settings()
        values = _checked_series(y)
        size = int(self.batch_size or len(values))
        starts = range(0, max(len(values) - size, 0) + 1, size)
        return [values[start:stop] for start, stop in pairwise([*starts, len(values)])]

    def _saliency_and_score(self, values: Floats) -> tuple[Floats, Floats]:
        return saliency_and_score(values, int(self.averaging_window), int(self.judgement_window))

    def _analysis(self, values: Floats) -> SpectralAnalysis:
        saliency, score = self._saliency_and_score(values)
        flagged = score > self.threshold
        if self.min_zscore:
            _unflag_small_departures(
                flagged, values, min(int(self.judgement_window), len(values)), float(self.min_zscore)
            )
        expected = _low_pass(_bridged(values, flagged))
        spread = _MAD_TO_DEVIATION * np.median(np.abs(values - expected)[~flagged])
        margin = -NormalDist().inv_cdf((100 - float(self.sensitivity)) / 200) * spread
        return SpectralAnalysis(saliency, score, expected, expected - margin, expected + margin, flagged)

    def _state(self) -> State:
        return {}

    def _restore(self, state: State) -> None:
        """Nothing is learned, so the settings are all there is."""


def _checked_series(y: Any) -> Floats:
    rows, _ = training_matrix(y, search_large=False)
    if rows.shape[1] != 1:
        raise InputError(f"expected one series, got {rows.shape[1]} columns")
    if len(rows) < MIN_OBSERVATIONS:
        raise InputError(f"the series needs at least {MIN_OBSERVATIONS} values, and has {len(rows)}")
    values = read_only(rows[:, 0].astype(np.float64, copy=False)).view(np.float64)
    if (row := _first_unusable(values)) >= 0:
        raise InputError(f"row {row} is {values[row]}; every value must be present, and at most {_LARGEST} in size")
    return values


@kernel
def _first_unusable(values: Floats) -> int:
    for row in range(len(values)):
        if not abs(values[row]) <= _LARGEST:
            return row
    return -1


@kernel
def _unflag_small_departures(flagged: NDArray[np.bool_], values: Floats, window: int, min_zscore: float) -> None:
    for row in range(1, len(values)):
        if flagged[row]:
            # Measured from the previous value, so that a flat window has exactly no spread.
            start, origin = max(row - window, 0), values[row - 1]
            mean = squares = 0.0
            for earlier in range(start, row):
                mean += (values[earlier] - origin) / (row - start)
            for earlier in range(start, row):
                squares += (values[earlier] - origin - mean) ** 2
            departure = abs(values[row] - origin - mean)
            flagged[row] = departure > 0 and departure >= min_zscore * math.sqrt(squares / (row - start))


def _bridged(values: Floats, flagged: NDArray[np.bool_]) -> Floats:
    """Each flagged value gives way to the mean of the nearest others. The first row scores 0, so there is one."""
    kept, dropped = np.flatnonzero(~flagged), np.flatnonzero(flagged)
    after = kept.searchsorted(dropped)
    bridged = values.copy()
    bridged[dropped] = (values[kept[after - 1]] + values[kept.take(after, mode="clip")]) / 2
    return bridged


def _low_pass(values: Floats) -> Floats:
    """The real part of what is left without the bins strictly between 3/8 and 5/8 of the length."""
    n = len(values)
    kept = np.ones(n + 1)
    kept[n * 3 // 8 + 1 : n * 5 // 8] = 0
    return np.fft.irfft(np.fft.rfft(values) * (kept + kept[::-1])[: n // 2 + 1] / 2, n)
