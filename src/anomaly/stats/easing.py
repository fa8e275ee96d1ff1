"""Skewed or heavy-tailed columns of too few rows for `tame`, which needs to see a tail, put on a normal scale.

A column is taken to be normal, or normal after an inverse hyperbolic sine (Johnson's SU). One that starts at the
median makes both tails heavy; one that starts at the least or the largest value is about a shifted logarithm.
"""

import math
from functools import partial

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.lanes.code import on_floats
from anomaly.stats.lanes.hints import compile_small
from anomaly.stats.lanes.powers import log2
from anomaly.stats.lanes.sweeps import Lanes, Span, summed

_ENOUGH_TO_TAME, _FEWEST_SIZES = 600, 5
# The first shape is so wide that it is straight. Each other width comes with each of the three starts.
_WIDTHS = np.append(1e3, np.repeat([0.03, 0.1, 0.3, 0.8, 2.0], 3))
_NORMAL_SHARE = 0.85
_PRIOR = np.append(_NORMAL_SHARE, np.full(len(_WIDTHS) - 1, (1 - _NORMAL_SHARE) / (len(_WIDTHS) - 1)))
# Beyond `_FAR`, up to a tenth of the values may be outliers. Each makes another likelier.
_FAR, _OUTLIER_DENSITY = 5.0, 0.004
# In deviations: what a shape pays for being e times less likely than the best.
_PRICE = 1.25
# The tail that is fitted later is cautious with few rows, so a column may stay a little heavier than normal.
_GAIN = 1.2
_FARTHEST = 1e100
_NORMAL_SPAN = math.sqrt(2 * math.pi * math.e)
_LIKELIHOOD, _START, _WIDTH, _MEAN, _SPREAD = range(5)


def ease(signed: Floats, n_fitted: int) -> Floats:
    """By column and row. Each deviation becomes the least that any shape makes of it, after that shape's price.

    Both sides are bent like the longer one, so that the order of the distances stays.
    """
    if n_fitted >= _ENOUGH_TO_TAME:
        return signed
    shapes = _fit(signed[np.arange(len(signed))[:, None], np.abs(signed[:, :n_fitted]).argsort()])
    logs, prior = shapes[_LIKELIHOOD] - shapes[_LIKELIHOOD].max(axis=1, keepdims=True), _PRIOR
    likelihoods, fitted = np.exp(logs), shapes[_WIDTH] > 0
    for _ in range(2):  # the columns of one table tend to be alike
        weights = likelihoods * prior
        weights *= fitted / weights.sum(axis=1, keepdims=True)
        prior = _PRIOR + (weights.sum(axis=0) - weights)
    logs += np.log(prior)
    _shrink(signed, shapes, _PRICE * (logs.max(axis=1, keepdims=True) - logs), eased := signed.copy())
    return eased


@kernel
def _fit(outward: Floats) -> Floats:
    """By field, column and shape, of values in order of size. A column of few levels gets only zeros.

    The farthest value is left out, so that it is judged by the others.
    """
    compile_small()
    shapes = np.zeros((5, len(outward), len(_WIDTHS)))
    for column in range(len(outward)):
        values, known, ties, near, sizes = outward[column], 0, 0, 0, 0
        low = high = last = step = 0.0
        for value in values:
            size = abs(value)
            if size < _FARTHEST:
                known, ties, near, sizes = known + 1, ties + (size == 0), near + (size < _FAR), sizes + (size > last)
                low, high, last, step = min(low, value), max(high, value), size, step + size * (step == 0)
        first = ties if 4 * ties > known else 0  # a heap at the median says nothing of the tail
        soonest = max(known - 1 - max((known - 1 - first) // 10, 2), min(near, known - 1))
        for shape in range(len(_WIDTHS) if sizes >= _FEWEST_SIZES else 0):
            # A bend narrower than a step would gain by ties alone.
            start, width, best = (0.0, low, high)[shape % 3], max(_WIDTHS[shape], step), -np.inf
            shapes[_START, column, shape], shapes[_WIDTH, column, shape] = abs(start), width
            done, total, squares, logs = first, 0.0, 0.0, 0.0
            for end in range(soonest, known):  # where the outliers begin
                more = _sums(values, done, start, 1 / width, end - done)
                done, total, squares, logs = end, total + more[0], squares + more[1], logs + more[2]
                count = end - first
                spread = math.sqrt(max(squares - total * total / count, 1e-20) / (count - 1))
                likelihood = logs - count * math.log(_NORMAL_SPAN * spread * width)
                if likelihood > best:
                    best = shapes[_LIKELIHOOD, column, shape] = likelihood
                    shapes[_MEAN, column, shape], shapes[_SPREAD, column, shape] = abs(total) / count, spread
                logs -= math.log(_OUTLIER_DENSITY * (known - 1 - end) / abs(values[end]))
    return shapes


def _arsinh(values: Lanes) -> tuple[Lanes, Lanes]:
    """And the log of its slope."""
    root = values.apply(partial(on_floats, "sqrt"), values.squared() + 1)
    size = log2(abs(values) + root) * math.log(2)
    return (values < 0).choose(-size, size), log2(root) * -math.log(2)


@summed(3)
def _sums(values: Span, start: Lanes, narrowing: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    bent, slope = _arsinh((values - start) * narrowing)
    return bent, bent.squared(), slope


@kernel
def _shrink(signed: Floats, shapes: Floats, prices: Floats, eased: Floats) -> None:
    compile_small()
    length = signed.shape[1]
    for column in range(len(signed)):
        for shape in range(1, len(_WIDTHS)):
            start, width = shapes[_START, column, shape], shapes[_WIDTH, column, shape]
            gain, at = _GAIN / shapes[_SPREAD, column, shape], column * length
            shift = prices[column, shape] - gain * shapes[_MEAN, column, shape]
            _shrink_by(signed, at, start, 1 / width, gain, shift, eased, at, length if width else 0)


@summed(0)
def _shrink_by(values: Span, start: Lanes, narrowing: Lanes, gain: Lanes, shift: Lanes, eased: Span) -> None:
    size = (_arsinh((abs(values).at_most(_FARTHEST) + start) * narrowing)[0] * gain + shift).at_least(1.0)
    eased.write((size < abs(eased)).choose((values < 0).choose(-size, size), eased))
