"""The spectral residual transform of Ren et al. (2019), and its score.

Its length is the series' and five, whatever factors that has. So each transform is a convolution with a chirp
(Bluestein's way). The chirps that would end the first and start the second cancel, and no magnitude sees the last.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.convolution import Filter, convolve, even_filter, room_for
from anomaly.stats.lanes.sweeps import Lanes, Span, largest, summed
from anomaly.stats.means import moving_means

_EXTENSION = 5
_EPSILON = 1e-8
_FINE_BITS = 8
_LONGEST_KEPT = 1 << 20  # a plan takes about 50 bytes a point


def saliency_and_score(values: Floats, averaging_window: int, judgement_window: int) -> tuple[Floats, Floats]:
    """Each point's saliency, and its relative excess over the window that ends at the point."""
    length = len(values) + _EXTENSION
    chirp, by = (_kept_plan if length <= _LONGEST_KEPT else _plan)(length)
    signal, room, window = np.empty((2, length)), room_for(by), min(averaging_window, length)
    unit = _start(values, chirp, signal)
    convolve(signal, by, room)
    signal[0, 0] += length * (values[0] / unit)
    amplitudes = np.empty(length // 2 + 1)
    _magnitudes(signal, unit, amplitudes)
    # The mean of log amplitudes is the log of a product of roots, so no bin needs a log or an exp.
    _flatten(signal, amplitudes, (amplitudes + _EPSILON) ** (1 / window), chirp, unit, window)
    convolve(signal, by, room)
    saliency = np.empty(len(values))
    _magnitudes(signal, 1 / length, saliency)
    return saliency, _scores(saliency, min(judgement_window, len(values)))


def _plan(length: int) -> tuple[Floats, Filter]:
    fine, coarse = np.arange(1 << _FINE_BITS), np.arange(0, 2 * length, 1 << _FINE_BITS)
    chirp = _chirp(np.exp(1j * math.pi / length * fine), np.exp(1j * math.pi / length * coarse), length)
    return chirp, even_filter(chirp)


_kept_plan = lru_cache(maxsize=2)(_plan)  # batches have two lengths


@kernel
def _chirp(fine: NDArray[np.complex128], coarse: NDArray[np.complex128], length: int) -> Floats:
    """exp(i pi k^2 / length), as a signal."""
    chirp, square = np.empty((2, length)), 0
    for index in range(length):
        turn = fine[square & (len(fine) - 1)] * coarse[square >> _FINE_BITS]
        chirp[0, index], chirp[1, index] = turn.real, turn.imag
        square += 2 * index + 1
        square -= 2 * length * (square >= 2 * length)
    return chirp


@kernel
def _start(values: Floats, chirp: Floats, signal: Floats) -> float:
    """The values, then copies of a guess from their last slopes to soften the edge, against the chirp.

    They are measured from the first, so that a constant has no rounding, and in the unit that is returned.
    """
    n, length = len(values), signal.shape[1]
    guess = values[n - 1 - _EXTENSION]
    for lag in range(1, _EXTENSION + 1):
        guess += (values[n - 1] - values[n - 1 - lag]) / lag
    unit = max(_size(values, 0, n), 1.0)
    _chirped(values, 0, chirp, 0, chirp, length, signal, 0, signal, length, values[0], 1 / unit, n)
    for row in range(n, length):
        value = (guess - values[0]) / unit
        signal[0, row], signal[1, row] = value * chirp[0, row], -value * chirp[1, row]
    return float(unit)


@kernel
def _flatten(signal: Floats, amplitudes: Floats, roots: Floats, chirp: Floats, unit: float, window: int) -> None:
    """Put each bin over the geometric mean of the window that ends at it, and conjugate it for the way back."""
    length, product, share = signal.shape[1], 1.0, 1 / unit
    for index in range(length):
        mirror = np.uint64(min(index, length - index))
        if index < window:
            product *= roots[mirror]
            mean = math.pow(product, window / (index + 1))
        else:
            product *= roots[mirror] / roots[np.uint64(min(index - window, length - index + window))]
            mean = product
        amplitude = amplitudes[mirror]
        if amplitude > 1e-100:
            gain = (amplitude + _EPSILON) / (mean * (amplitude * share))
            signal[0, index], signal[1, index] = signal[0, index] * gain, signal[1, index] * -gain
        else:
            signal[0, index], signal[1, index] = _EPSILON / mean * chirp[0, index], -_EPSILON / mean * chirp[1, index]


@kernel
def _magnitudes(signal: Floats, unit: float, out: Floats) -> None:
    real, imaginary = signal[0], signal[1]
    for at in range(len(out)):
        out[at] = math.sqrt(real[at] * real[at] + imaginary[at] * imaginary[at]) * unit


@kernel
def _scores(saliency: Floats, window: int) -> Floats:
    scores, total = np.empty(len(saliency)), 0.0
    for row in range(window - 1):
        total += saliency[row]
        scores[row] = total / (row + 1)
    moving_means(saliency, window, scores[window - 1 :])
    _excess(scores, 0, saliency, 0, len(scores))
    return scores


@largest(1)
def _size(values: Span) -> Lanes:
    return abs(values)


@summed(0)
def _chirped(values: Span, cos: Span, sin: Span, real: Span, imaginary: Span, origin: Lanes, share: Lanes) -> None:
    real.write((values - origin) * share * cos)
    imaginary.write((origin - values) * share * sin)


@summed(0)
def _excess(means: Span, saliency: Span) -> None:
    means.write((saliency / means.at_least(_EPSILON) - 1).at_least(0.0))
