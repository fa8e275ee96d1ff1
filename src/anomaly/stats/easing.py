"""Skewed or heavy-tailed columns of too few rows for `tame`, which needs to see a tail, put on a normal scale.

A column is taken to be normal after one of several bends. An inverse hyperbolic sine (Johnson's SU) that starts at
the median makes both tails heavy, and one that starts at the short end is about a shifted logarithm. A cube root
from there suits the likes of gamma (Wilson and Hilferty).
"""

import math
from functools import partial

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.lanes.code import on_floats
from anomaly.stats.lanes.formulas import extremes
from anomaly.stats.lanes.hints import compile_small
from anomaly.stats.lanes.powers import exp2, log2
from anomaly.stats.lanes.sweeps import Lanes, Span, summed

_ENOUGH_TO_TAME, _FEWEST_LEVELS = 600, 5
_MEDIAN, _END = 0.0, 1.0  # as shares of the way to the short end
_LOGARITHM = 1e-3  # a power that stands in for it, so that one formula serves every shape
# Each is where it starts, how wide its straight part is, and its power. The first is so wide that it is the normal.
_SHAPES = np.array(
    [(_MEDIAN, 100.0, _LOGARITHM)]
    + [(start, width, _LOGARITHM) for start in (_MEDIAN, _END) for width in (0.03, 0.1, 0.3, 0.8, 2.0)]
    + [(_END, width, 1 / 3) for width in (0.03, 0.2)]
)
_NORMAL_SHARE = 0.85
_PRIOR = np.append(_NORMAL_SHARE, np.full(len(_SHAPES) - 1, (1 - _NORMAL_SHARE) / (len(_SHAPES) - 1)))
# Beyond `_FAR`, up to a tenth of the values may be outliers. Each makes another likelier.
_FAR, _OUTLIER_DENSITY = 5.0, 0.004
# The mean excess of the farthest fifth of normal values, and how many values that guess is worth.
_NORMAL_EXCESS, _DOUBT = 0.5, 5.0
# In deviations: what a shape pays for being e times less likely than the best.
_PRICE = 1.25
# The tail that is fitted later is cautious with few rows, so a column may stay a little heavier than normal.
_GAIN = 1.2
_FARTHEST, _NORMAL_SPAN = 1e100, math.sqrt(2 * math.pi * math.e)
_LIKELIHOOD, _START, _NARROWING, _CENTRE, _SPREAD = range(5)


def ease(signed: Floats, n_fitted: int) -> Floats:
    """By column and row. Each deviation becomes the least that any shape makes of it, after that shape's price.

    Both sides are bent like the longer one, so that the order of the distances stays.
    """
    if n_fitted >= _ENOUGH_TO_TAME:
        return signed
    outward = signed[np.arange(len(signed))[:, None], np.abs(signed[:, :n_fitted]).argsort()]
    fits = _fit(outward, np.abs(outward))
    logs, prior = fits[_LIKELIHOOD] - fits[_LIKELIHOOD].max(axis=1, keepdims=True), _PRIOR
    likelihoods, fitted = np.exp(logs), fits[_NARROWING] > 0
    for _ in range(2):  # the columns of one table tend to be alike
        weights = likelihoods * prior
        weights *= fitted / weights.sum(axis=1, keepdims=True)
        prior = _PRIOR + (weights.sum(axis=0) - weights)
    logs += np.log(prior)
    _shrink(signed, fits, _PRICE * (logs.max(axis=1, keepdims=True) - logs), eased := signed.copy())
    return eased


@kernel
def _fit(outward: Floats, sizes: Floats) -> Floats:
    """By field, column and shape, of values in order of size. A column of few distinct sizes gets only zeros.

    The farthest value is left out, so that it is judged by the others.
    """
    compile_small()
    fits = np.zeros((5, len(outward), len(_SHAPES)))
    for column in range(len(outward)):
        values, size_of, known, ties, near, levels = outward[column], sizes[column], 0, 0, 0, 0
        low = high = last = step = lean = 0.0
        while known < len(values) and size_of[known] < _FARTHEST:
            value, size = values[known], size_of[known]
            low, high, lean = min(low, last), max(high, last), lean + min(max(value, -_FAR), _FAR)
            ties, near, levels = ties + (size == 0), near + (size < _FAR), levels + (size > abs(last))
            known, last, step = known + 1, value, step + size * (step == 0)
        first = ties if 2 * ties > known else 0  # a heap at the median says nothing of the tail
        soonest = max(known - 1 - max((known - 1 - first) // 10, 2), min(near, known - 1), first + 3)
        for shape in range(len(_SHAPES) if levels >= _FEWEST_LEVELS else 0):
            start, power = (low if lean > 0 else high) * _SHAPES[shape, 0], _SHAPES[shape, 2]
            narrowing = 1 / max(_SHAPES[shape, 1], step)  # a bend narrower than a step would gain by ties alone
            done, total, squares, logs, best = first, 0.0, 0.0, 0.0, (-np.inf, soonest, 0.0, 1.0)
            for end in range(soonest, known):  # where the outliers begin
                more, count = _sums(values, done, start, narrowing, power, end - done), end - first
                done, total, squares, logs = end, total + more[0], squares + more[1], logs + more[2]
                spread = math.sqrt(max(squares - total * total / count, 1e-20) / (count - 1))
                likelihood = logs - count * math.log(_NORMAL_SPAN * spread / narrowing)
                if likelihood > best[0]:
                    best = likelihood, end, abs(total) / count, spread
                logs -= math.log(_OUTLIER_DENSITY * (known - 1 - end) / size_of[end])
            # A shape may win by the bulk alone, as with two clusters, so its farthest values set its scale out there.
            likelihood, end, mean, spread = best
            count = max((end - first) // 5, 1)
            edge = _sums(size_of, end - count - 1, -abs(start), narrowing, power, 1)[0]
            excesses = _sums(size_of, end - count, -abs(start), narrowing, power, count)[0] - count * edge
            stretch = (excesses / spread / _NORMAL_EXCESS + _DOUBT) / (count + _DOUBT)
            fit = fits[:, column, shape]
            fit[_LIKELIHOOD], fit[_START], fit[_NARROWING] = likelihood, abs(start), narrowing
            fit[_CENTRE], fit[_SPREAD] = edge - (edge - mean) * stretch, spread * stretch
    return fits


def _bent(values: Lanes, power: Lanes) -> tuple[Lanes, Lanes]:
    """Box and Cox's power, of what an inverse hyperbolic sine is the logarithm of; and the log of its slope."""
    root = values.apply(partial(on_floats, "sqrt"), values.squared() + 1)
    exponent = log2(abs(values) + root) * power
    size = (exp2(exponent) - 1) / power
    return (values < 0).choose(-size, size), (exponent - log2(root)) * math.log(2)


@summed(3)
def _sums(values: Span, start: Lanes, narrowing: Lanes, power: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    bent, slope = _bent((values - start) * narrowing, power)
    return bent, bent.squared(), slope


@kernel
def _shrink(signed: Floats, fits: Floats, prices: Floats, eased: Floats) -> None:
    compile_small()
    for column in range(len(signed)):
        largest = max(extremes(signed, column * signed.shape[1], signed.shape[1]))
        for shape in range(1, len(_SHAPES)):
            fit, at = fits[:, column, shape], column * signed.shape[1]
            gain, price = _GAIN / fit[_SPREAD], prices[column, shape]
            shift, length = price - gain * fit[_CENTRE], signed.shape[1] if fit[_NARROWING] and price < largest else 0
            _shrink_by(eased, at, fit[_START], fit[_NARROWING], _SHAPES[shape, 2], gain, shift, signed, at, length)


@summed(0)
def _shrink_by(
    eased: Span, start: Lanes, narrowing: Lanes, power: Lanes, gain: Lanes, shift: Lanes, given: Span
) -> None:
    size = (_bent((abs(given).at_most(_FARTHEST) + start) * narrowing, power)[0] * gain + shift).at_least(1.0)
    eased.write((size < abs(eased)).choose((given < 0).choose(-size, size), eased))
