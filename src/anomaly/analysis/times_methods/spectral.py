"""The `spectral` method: what is left of a series once its own amplitude spectrum is divided out.

The published transform joins a series' end to its start, and lets a spike bend the spectrum that judges it.
Here the join, the holes and the spikes found so far are all bridged by forecasts, and the transform is repeated.
"""

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.times_methods.fit import Fit, MethodOptions, Series
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers, for_kernels
from anomaly.stats.bridging import bridge_ring
from anomaly.stats.lanes.aligned import aligned_rows
from anomaly.stats.lanes.formulas import add, count_known, fill, known
from anomaly.stats.lanes.sweeps import Lanes, Span, largest, summed
from anomaly.stats.means import centred_means

_FEWEST_VALUES = 8
_SHORTEST_JOIN, _LONGEST_JOIN = 16, 128
_BATCH_CELLS = 1 << 15
_AVERAGED_BINS = 7
_JUDGEMENT_WINDOW = 81
_MOST_ROUNDS = 8
_SPIKE = 4.5
_END_ROWS, _END_MARGIN, _END_ERROR = 8, 0.2, 0.02
_ROUNDING = 1e-13
_MEAN_TO_DEVIATION = float(np.sqrt(np.pi / 2))


def fit(series: Series, options: MethodOptions) -> Fit:
    """|value - expected| is the saliency, and `scale` the usual saliency nearby. Under 8 values are not judged."""
    ordinary, periods = np.array(series.values, float), np.array(series.periods, np.int64)
    expected, scale = np.full((2, len(ordinary)), np.nan)
    spans = _spans(ordinary, for_kernels(series.edges, np.int64))
    for width in set(spans[:, 2].tolist()) - {0}:
        alike, most, room = spans[spans[:, 2] == width], _BATCH_CELLS // width + 1, aligned_rows(4, 2 * width)
        for first in range(0, len(alike), most):
            active = alike[first : first + most]
            for _ in range(_MOST_ROUNDS):
                rings, units = np.empty((len(active), width)), np.empty(len(active))
                _bridge_each(ordinary, active, periods, expected, rings, units, room)
                spectra = np.fft.rfft(rings)
                _flatten(spectra, np.abs(spectra), room[0])
                spiky = _judge_each(ordinary, active, rings, np.fft.irfft(spectra, width), units, expected, scale, room)
                if not len(active := active[spiky]):
                    break
    return Fit(expected, scale)


@kernel
def _spans(values: Floats, edges: Integers) -> Integers:
    """For each series, where its known values start and stop, and the width of its ring, or 0 if they are too few."""
    spans = np.empty((len(edges) - 1, 3), np.int64)
    for series in range(len(spans)):
        start, stop, width = edges[series], edges[series + 1], 0
        if count_known(values, start, stop - start) >= _FEWEST_VALUES:
            while np.isnan(values[start]):
                start += 1
            while np.isnan(values[stop - 1]):
                stop -= 1
            width = _fast_length(stop - start + min(max((stop - start) // 3, _SHORTEST_JOIN), _LONGEST_JOIN))
        spans[series, 0], spans[series, 1], spans[series, 2] = start, stop, width
    return spans


@kernel
def _fast_length(least: int) -> int:
    """The next with no prime factor over 5."""
    best, fives = 2 * least, 1
    while fives < best:
        odd = fives
        while odd < best:
            length = odd
            while length < least:
                length *= 2
            best, odd = min(best, length), odd * 3
        fives *= 5
    return best


@kernel
def _bridge_each(
    values: Floats, spans: Integers, periods: Integers, baselines: Floats, rings: Floats, units: Floats, room: Floats
) -> None:
    for ring in range(len(spans)):
        start, stop = spans[ring, 0], spans[ring, 1]
        units[ring] = bridge_ring(values[start:stop], periods, baselines[start:stop], rings[ring], room)


@kernel
def _flatten(spectra: NDArray[np.complex128], amplitudes: Floats, gains: Floats) -> None:
    """Divide each bin by the mean amplitude about it, with gains whose mean is 1.

    The filter then weighs a value's own row by 1, so what is left, the signed saliency, is in the units of the ring.
    """
    bins, side = spectra.shape[1], _AVERAGED_BINS // 2
    for ring in range(len(spectra)):
        top = _size(amplitudes, ring * bins, bins)
        if top > 0:
            fill(gains, 0, _ROUNDING * top, bins)
            for other in range(_AVERAGED_BINS):
                add(gains, side, amplitudes, ring * bins + other, bins - 2 * side)
            fill(gains, 0, gains[side], side)
            fill(gains, bins - side, gains[bins - side - 1], side)
            share = bins / _invert(gains, 0, bins)
            for index in range(bins):
                value, gain = spectra[ring, index], gains[index] * share
                spectra[ring, index] = complex(value.real * gain, value.imag * gain)


@kernel
def _judge_each(
    ordinary: Floats,
    spans: Integers,
    rings: Floats,
    residuals: Floats,
    units: Floats,
    expected: Floats,
    scale: Floats,
    room: Floats,
) -> NDArray[np.bool_]:
    """Add to the baselines in `expected`, fill `scale`, and blank spikes in `ordinary`. Says which rings had one.

    The usual residual about a row is half from its window and half from its series.
    """
    spiky, sizes, seen, nearby, cover = np.empty(len(spans), np.bool_), room[0], room[1], room[2], room[3]
    for ring in range(len(spans)):
        start, n, at, unit = spans[ring, 0], spans[ring, 1] - spans[ring, 0], ring * rings.shape[1], units[ring]
        error = _END_ERROR * _steps(rings, at, rings, at + 1, n - 1) / n
        _forgive(rings, at, residuals, at, expected, start, scale, start, unit, error, n - 1, n)
        total, count = _measure(ordinary, start, residuals, at, sizes, 0, seen, 0, n)
        usual, top, spiky[ring] = total / count, _size(sizes, 0, n), False
        if top > _ROUNDING * _size(ordinary, start, n):
            centred_means(sizes, min(_JUDGEMENT_WINDOW, n), nearby[:n])
            centred_means(seen, min(_JUDGEMENT_WINDOW, n), cover[:n])
            # Only the largest go in a round: the smaller ones may be their echoes.
            limit = max(_SPIKE * _MEAN_TO_DEVIATION * (total - top) / (count - 1), top / 2)
            _scale_and_blank(scale, start, ordinary, start, sizes, 0, nearby, 0, cover, 0, usual, limit, n - 1, n)
            spiky[ring] = top > limit
    return spiky


def _nearness_to_an_end(row: Lanes, last: Lanes) -> Lanes:
    return _END_ROWS / (_END_ROWS + row.at_most(last - row))


@largest(1)
def _size(values: Span) -> Lanes:
    return abs(values)


@summed(1)
def _invert(values: Span) -> Lanes:
    return values.write(1 / values)


@summed(1)
def _steps(earlier: Span, later: Span) -> Lanes:
    return abs(later - earlier)


@summed(0)
def _forgive(ring: Span, residual: Span, expected: Span, scale: Span, unit: Lanes, error: Lanes, last: Lanes) -> None:
    """Shrink residuals by what the join may be wrong, which on a noiseless curve is all of them."""
    most = error * _nearness_to_an_end(ring.place, last)
    left = residual.write((residual - residual.at_least(-most).at_most(most)) * unit)
    expected.write(expected + (ring * unit - left))
    scale.write(most * unit)


@summed(2)
def _measure(values: Span, residuals: Span, sizes: Span, seen: Span) -> tuple[Lanes, ...]:
    return sizes.write(known(values).choose(abs(residuals))), seen.write(known(values).choose())


@summed(0)
def _scale_and_blank(
    scale: Span, values: Span, sizes: Span, nearby: Span, cover: Span, usual: Lanes, limit: Lanes, last: Lanes
) -> None:
    margin = 1 + _END_MARGIN * _nearness_to_an_end(scale.place, last).squared()
    scale.write(scale + _MEAN_TO_DEVIATION * (nearby + usual) / (cover + 1) * margin)
    values.write((sizes > limit).choose(np.nan, values))
