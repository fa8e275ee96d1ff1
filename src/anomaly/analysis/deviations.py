"""How far values lie from what was expected, in units that mean something even for flat data."""

import math
import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers, for_kernels
from anomaly.stats.quantiles import medians_between

_KNEE = 1e147
_LARGEST_LOG = math.log(sys.float_info.max / _KNEE) - 1e-9
LARGEST_DEVIATION = 1e100
_ROUNDING = 1e-13
_MOST_INHERITED_ROUNDING = 1e-9
FEWEST_STEPS = 6


class Deviations(NamedTuple):
    """One column, by row. NaN where a value was not judged."""

    expected: Floats
    scale: Floats
    deviation: Floats
    """0 or more."""

    def widen(self, cells: tuple[int, Integers | slice], factors: Floats | float) -> None:
        """In place, where these are by column and row: the scale grows, and the deviation shrinks with it."""
        self.deviation[cells] /= factors
        with np.errstate(over="ignore"):
            self.scale[cells] *= factors


def bounded(values: Floats, *, copy: bool = True) -> Floats:
    """Values whose squares are finite: absurd ones go on a logarithmic scale, which ends under 1e150."""
    absurd = _any_absurd(values)
    values = np.array(values, float, copy=copy or absurd or None)
    if absurd:
        far = np.abs(values) > _KNEE
        values[far] = np.copysign(_KNEE * (1 + np.log(np.abs(values[far]) / _KNEE)), values[far])
    return values


def unbounded(value: float) -> float:
    """The inverse of `bounded`."""
    if not abs(value) > _KNEE:
        return value
    return math.copysign(_KNEE * math.exp(min(abs(value) / _KNEE - 1, _LARGEST_LOG)), value)


def in_own_units(expected: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Of a fit to `bounded` values."""
    if not _any_absurd(expected):
        return expected, scale
    far, expected, scale = np.abs(expected) > _KNEE, expected.copy(), scale.copy()
    expected[far] = [unbounded(value) for value in expected[far].tolist()]
    scale[far] = np.minimum(scale[far] / _KNEE, 1.0) * np.abs(expected[far])
    return expected, scale


def _any_absurd(values: Floats) -> bool:
    return bool(max(np.fmax.reduce(values, None, initial=0.0), -np.fmin.reduce(values, None, initial=0.0)) > _KNEE)


def standardise(values: Floats, expected: Floats, scale: Floats, edges: Integers) -> Deviations:
    """From `bounded` values and their fit, to the units of the data.

    Where `scale` is 0, the series' usual step stands in or, if it hardly ever steps, a small one.
    """
    gaps, is_flat = np.empty(len(values)), np.empty(len(values), np.bool_)
    values, expected, scale = (for_kernels(each) for each in (values, expected, scale))
    largest = _measure_gaps(values, expected, scale, for_kernels(edges, np.int64), gaps, is_flat)
    if len(flat := is_flat.nonzero()[0]):
        series = edges.searchsorted(flat, "right") - 1
        step, scale = _usual_steps(gaps, edges)[series], scale.copy()
        scale[flat] = np.where(step > 0, step, _first_steps(expected[flat], np.diff(edges)[series]))
    with np.errstate(over="ignore"):
        gaps /= scale
    gaps[gaps > LARGEST_DEVIATION] = LARGEST_DEVIATION
    return Deviations(*in_own_units(expected, scale), gaps) if largest > _KNEE else Deviations(expected, scale, gaps)


@kernel
def _measure_gaps(
    values: Floats, expected: Floats, scale: Floats, edges: Integers, gaps: Floats, flat: NDArray[np.bool_]
) -> float:
    """A gap or a scale that rounding explains counts as none. Returns the largest size of an expected value."""
    largest = 0.0
    for series in range(len(edges) - 1):
        start, stop, most = np.uint64(edges[series]), np.uint64(edges[series + 1]), np.int64(0)
        for row in range(start, stop):
            bits = np.float64(abs(expected[row]) if expected[row] == expected[row] else 0.0).view(np.int64)
            most = bits if bits > most else most  # whole numbers, whose maximum runs in lanes
        size = np.int64(most).view(np.float64)
        # A value near 0 is computed from larger ones. The cap keeps a stretch of absurd values from blinding the rest.
        inherited, largest = min(_ROUNDING * size / 10, _MOST_INHERITED_ROUNDING), max(largest, size)
        for row in range(start, stop):
            gap, own = abs(values[row] - expected[row]), _ROUNDING * abs(expected[row])
            rounding = inherited if inherited > own else own
            gaps[row], flat[row] = 0.0 if gap <= rounding else gap, scale[row] <= rounding
    return largest


def _first_steps(expected: Floats, lengths: Integers) -> Floats:
    """A step from 0 or 1, as of a count or a flag, is the stranger the longer its series. Others go by their size."""
    counts = np.minimum(np.abs(expected), np.abs(expected - 1)) < 1e-9
    return np.where(counts, 1 / (2 + lengths / 50), 1e-3 * np.abs(expected))


def _usual_steps(gaps: Floats, edges: Integers) -> Floats:
    stepping = np.flatnonzero(gaps > 0)
    bounds = stepping.searchsorted(edges)
    enough = np.diff(bounds) >= (np.diff(edges) / FEWEST_STEPS).clip(2, FEWEST_STEPS)
    return np.where(enough, medians_between(gaps[stepping], bounds), 0.0)
