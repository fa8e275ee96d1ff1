"""How far values lie from what was expected, in units that mean something even for flat data."""

from typing import NamedTuple

import numpy as np
import polars as pl

from anomaly.stats.arrays import Floats, Integers

LARGEST_VALUE = 1e150
_LARGEST_DEVIATION = 1e100
_ROUNDING = 1e-13
_FEWEST_STEPS = 6


class Deviations(NamedTuple):
    """One column, by row. NaN where a value was not judged."""

    expected: Floats
    scale: Floats
    deviation: Floats
    """0 or more."""


def standardise(values: Floats, expected: Floats, scale: Floats, edges: Integers) -> Deviations:
    """Where `scale` is 0, the series' usual step stands in; or, if it hardly ever steps, the size of its level."""
    gaps = np.abs(values - expected)
    rounding = _ROUNDING * np.abs(expected)
    gaps[gaps <= rounding] = 0.0
    if len(flat := np.flatnonzero(scale <= rounding)):
        step = _usual_steps(gaps, edges)[edges.searchsorted(flat, "right") - 1]
        level = np.abs(expected[flat])
        scale = scale.copy()
        scale[flat] = np.where(step > 0, step, np.where(level > 1e-200, 1e-3 * level, 1e-6))
    with np.errstate(over="ignore"):
        gaps /= scale
    return Deviations(expected, scale, np.minimum(gaps, _LARGEST_DEVIATION, out=gaps))


def _usual_steps(gaps: Floats, edges: Integers) -> Floats:
    stepping = np.flatnonzero(gaps > 0)
    steps = pl.DataFrame({"series": edges.searchsorted(stepping, "right") - 1, "gap": gaps[stepping]})
    usual = steps.group_by("series").agg(pl.col("gap").median(), pl.len())
    lengths = np.diff(edges)[usual["series"].to_numpy()]
    usual = usual.filter(usual["len"].to_numpy() >= np.clip(lengths / _FEWEST_STEPS, 2, _FEWEST_STEPS))
    result = np.zeros(len(edges) - 1)
    result[usual["series"].to_numpy()] = usual["gap"].to_numpy()
    return result
