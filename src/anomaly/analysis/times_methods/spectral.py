"""The `spectral` method: what is left of a series once its own amplitude spectrum is divided out.

The published transform joins a series' end to its start, and lets a spike bend the spectrum that judges it.
Here the join, the holes and the spikes found so far are all bridged by forecasts, and the transform is repeated.
"""

import numpy as np

from anomaly.analysis.times_methods.fit import Fit, MethodOptions, Series
from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.bridging import bridge_rings

_FEWEST_VALUES = 8
_SHORTEST_JOIN, _LONGEST_JOIN = 16, 128
_BATCH_CELLS = 1 << 17
_AVERAGED_BINS = 7
_JUDGEMENT_WINDOW = 81
_MOST_ROUNDS = 8
_SPIKE = 4.5
_END_ROWS, _END_MARGIN, _END_ERROR = 8, 0.2, 0.02
_ROUNDING = 1e-13
_MEAN_TO_DEVIATION = float(np.sqrt(np.pi / 2))


def fit(series: Series, options: MethodOptions) -> Fit:
    """|value - expected| is the saliency, and `scale` the usual saliency nearby. Under 8 values are not judged."""
    import scipy.fft

    values = series.values
    seen = np.flatnonzero(~np.isnan(values))
    bounds = seen.searchsorted(series.edges)
    judged = np.diff(bounds) >= _FEWEST_VALUES
    starts = seen[bounds[:-1][judged]]
    lengths = seen[bounds[1:][judged] - 1] + 1 - starts
    needed, kinds = np.unique(lengths + np.clip(lengths // 3, _SHORTEST_JOIN, _LONGEST_JOIN), return_inverse=True)
    widths = np.array([scipy.fft.next_fast_len(int(size), real=True) for size in needed], np.int64)[kinds]

    expected, scale = np.full((2, len(values)), np.nan)
    periods = np.array(series.periods, np.int64)
    for width in np.unique(widths):
        alike = np.flatnonzero(widths == width)
        for batch in np.array_split(alike, min(len(alike), len(alike) * width // _BATCH_CELLS + 1)):
            inside = np.arange(width) < lengths[batch, None]
            positions = (starts[batch, None] + np.arange(width))[inside]
            rings = np.full(inside.shape, np.nan)
            rings[inside] = values[positions]
            expected[positions], scale[positions] = (
                part[inside] for part in _fit_rings(rings, lengths[batch], periods)
            )
    return Fit(expected, scale)


def _fit_rings(ordinary: Floats, lengths: Integers, periods: Integers) -> tuple[Floats, Floats]:
    """One series per row, padded with NaN. Spikes are blanked in `ordinary` as they are found."""
    expected, scale = np.empty((2, *ordinary.shape))
    active = np.arange(len(ordinary))
    for _ in range(_MOST_ROUNDS):
        known = ordinary[active]
        baseline, bridged = bridge_rings(known, lengths[active], periods)
        residuals = _flattened(bridged)
        allowance = _forgive_forecast_error(residuals, bridged, lengths[active])
        expected[active] = baseline + (bridged - residuals)
        usual, spiky = _scale_and_blank_spikes(known, residuals, lengths[active])
        scale[active] = usual + allowance
        ordinary[active] = known
        if not len(active := active[spiky]):
            break
    return expected, scale


def _flattened(rings: Floats) -> Floats:
    """The signed saliency. The filter weighs a value's own row by 1, so this is in the units of the data."""
    import scipy.fft

    spectra = scipy.fft.rfft(rings)
    return scipy.fft.irfft(spectra * _gains(np.abs(spectra)), rings.shape[1])


@kernel
def _gains(amplitudes: Floats) -> Floats:
    """One over the mean amplitude about each bin, with a mean of 1 in each row."""
    gains = np.ones(amplitudes.shape)
    bins = amplitudes.shape[1]
    for ring in range(len(amplitudes)):
        largest = total = 0.0
        for index in range(bins):
            largest = max(largest, amplitudes[ring, index])
        if largest == 0:
            continue
        for index in range(bins):
            first = min(max(index - _AVERAGED_BINS // 2, 0), bins - _AVERAGED_BINS)
            nearby = 0.0
            for other in range(first, first + _AVERAGED_BINS):
                nearby += amplitudes[ring, other]
            gains[ring, index] = 1 / (nearby / largest + _ROUNDING)
            total += gains[ring, index]
        for index in range(bins):
            gains[ring, index] *= bins / total
    return gains


@inlined
def _nearness_to_an_end(row: int, n: int) -> float:
    return _END_ROWS / (_END_ROWS + min(row, n - 1 - row))


@kernel
def _forgive_forecast_error(residuals: Floats, bridged: Floats, lengths: Integers) -> Floats:
    """Shrink residuals by what the join may be wrong, which on a noiseless curve is all of them. Gives the amounts."""
    allowance = np.zeros(residuals.shape)
    for ring in range(len(residuals)):
        n, step = lengths[ring], 0.0
        for row in range(1, n):
            step += abs(bridged[ring, row] - bridged[ring, row - 1]) / n
        for row in range(n):
            allowance[ring, row] = most = _END_ERROR * _nearness_to_an_end(row, n) * step
            residuals[ring, row] -= min(max(residuals[ring, row], -most), most)
    return allowance


@kernel
def _scale_and_blank_spikes(known: Floats, residuals: Floats, lengths: Integers) -> tuple[Floats, Integers]:
    """The usual residual about each row, half from its window and half from its series; and the rings with a spike."""
    scale = np.zeros(known.shape)
    spiky = np.zeros(len(known), np.bool_)
    totals, counts = np.zeros(known.shape[1] + 1), np.zeros(known.shape[1] + 1)
    for ring in range(len(known)):
        n = lengths[ring]
        largest = magnitude = 0.0
        for row in range(n):
            seen = not np.isnan(known[ring, row])
            size = abs(residuals[ring, row]) if seen else 0.0
            totals[row + 1], counts[row + 1] = totals[row] + size, counts[row] + seen
            largest, magnitude = max(largest, size), max(magnitude, abs(known[ring, row]) if seen else 0.0)
        if largest <= _ROUNDING * magnitude:
            continue
        usual, window = totals[n] / counts[n], min(_JUDGEMENT_WINDOW, n)
        for row in range(n):
            first = min(max(row - window // 2, 0), n - window)
            nearby = totals[first + window] - totals[first] + window * usual
            nearby /= counts[first + window] - counts[first] + window
            scale[ring, row] = _MEAN_TO_DEVIATION * nearby * (1 + _END_MARGIN * _nearness_to_an_end(row, n) ** 2)
        # Only the largest go in a round: the smaller ones may be their echoes.
        limit = max(_SPIKE * _MEAN_TO_DEVIATION * (totals[n] - largest) / (counts[n] - 1), largest / 2)
        for row in range(n):
            if largest > limit and abs(residuals[ring, row]) > limit:
                known[ring, row], spiky[ring] = np.nan, True
    return scale, np.flatnonzero(spiky)
