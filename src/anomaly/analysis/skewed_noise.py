"""Positive values whose noise rivals their level can stray only upwards, and far. A short series hardly shows that."""

from collections.abc import Callable

import numpy as np

from anomaly.analysis.calibration import Calibration, by_row, per_series
from anomaly.analysis.deviations import Deviations
from anomaly.stats.arrays import Floats, Integers

_EVEN_NOISE = 0.25  # of the level: normal noise of this size stays above 0
_SHAPE_PER_NOISE, _LONG_ENOUGH = 0.5, 140


def with_longer_tail(
    calibrate: Callable[[Floats], Calibration], values: Floats, judged: Deviations, edges: Integers, deviations: Floats
) -> Calibration:
    """The `auto` tail leans to the exponential one. Bending the deviations makes that a Pareto tail of this shape."""
    doubt = 1 - np.diff(edges) / _LONG_ENOUGH
    if not (doubt > 0).any() or not (doubt := doubt * (per_series(np.fmin, values, edges, 0.0) > 0)).max() > 0:
        return calibrate(deviations)
    with np.errstate(all="ignore"):
        scale, level = (per_series(np.add, np.fmax(one, 0.0), edges, 0.0) for one in (judged.scale, judged.expected))
        shape = _SHAPE_PER_NOISE * np.fmax(doubt, 0.0) * np.clip(scale / level - _EVEN_NOISE, 0.0, 1.0)
    if not (skewed := shape > 0).any():
        return calibrate(deviations)
    bend, bent = by_row(shape, edges), deviations.copy()
    points = calibrate(np.divide(np.log1p(bend * bent), bend, out=bent, where=bend > 0))
    np.divide(np.expm1(np.minimum(shape * points.critical, 700)), shape, out=points.critical, where=skewed)
    return points
