"""How far values lie from what was expected, in units that mean something even for flat data."""

from typing import NamedTuple

import numpy as np
import polars as pl

from anomaly.analysis.calibration import per_series
from anomaly.stats.arrays import Floats, Integers

LARGEST_VALUE = 1e150
_LARGEST_DEVIATION = 1e100
_ROUNDING = 1e-13
_MOST_INHERITED_ROUNDING = 1e-9
_FEWEST_STEPS = 6


class Deviations(NamedTuple):
    """One column, by row. NaN where a value was not judged."""

    expected: Floats
    scale: Floats
    deviation: Floats
    """0 or more."""


def standardise(values: Floats, expected: Floats, scale: Floats, edges: Integers) -> Deviations:
    """Where `scale` is 0, the series' usual step stands in or, if it hardly ever steps, a small one."""
    gaps = np.abs(values - expected)
    rounding = _ROUNDING * np.abs(expected)
    # A value near 0 is computed from larger ones. The cap keeps a stretch of absurd values from blinding the rest.
    inherited = np.minimum(per_series(np.fmax, rounding, edges, 0.0) / 10, _MOST_INHERITED_ROUNDING)
    np.maximum(rounding, np.repeat(inherited, np.diff(edges)), out=rounding)
    gaps[gaps <= rounding] = 0.0
    if len(flat := np.flatnonzero(scale <= rounding)):
        series = edges.searchsorted(flat, "right") - 1
        step, first_step = (
            _usual_steps(gaps, edges)[series],
            _first_steps(expected[flat], np.diff(edges)[series]),
        )
        scale = scale.copy()
        scale[flat] = np.where(step > 0, step, first_step)
    with np.errstate(over="ignore"):
        gaps /= scale
    return Deviations(expected, scale, np.minimum(gaps, _LARGEST_DEVIATION, out=gaps))


def _first_steps(expected: Floats, lengths: Integers) -> Floats:
    """A step from 0 or 1, as of a count or a flag, is the stranger the longer its series. Others go by their size."""
    counts = np.minimum(np.abs(expected), np.abs(expected - 1)) < 1e-9
    return np.where(counts, 1 / (2 + lengths / 50), 1e-3 * np.abs(expected))


def _usual_steps(gaps: Floats, edges: Integers) -> Floats:
    stepping = np.flatnonzero(gaps > 0)
    steps = pl.DataFrame({"series": edges.searchsorted(stepping, "right") - 1, "gap": gaps[stepping]})
    usual = steps.group_by("series").agg(pl.col("gap").median(), pl.len())
    lengths = np.diff(edges)[usual["series"].to_numpy()]
    usual = usual.filter(usual["len"].to_numpy() >= np.clip(lengths / _FEWEST_STEPS, 2, _FEWEST_STEPS))
    result = np.zeros(len(edges) - 1)
    result[usual["series"].to_numpy()] = usual["gap"].to_numpy()
    return result
