"""NumPy's default quantile, in kernels, of values that stay as they are."""

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.packed_vectors import least_of
from anomaly.stats.ranking import largest
from anomaly.stats.vector_code import LANES
from anomaly.stats.vector_moves import load_until, marked
from anomaly.stats.vectors import filled, lesser, load, where


@kernel
def quantile(values: Floats, share: float, spare: Floats) -> float:
    """Of finite values; NaN if there are none. `spare` is as for `largest`."""
    count, place = len(values), share * (len(values) - 1)
    below, fraction = largest(values, count, count - int(place), spare), place - int(place)
    higher, nearest = 0, filled(load(spare, 0, LANES), np.inf)
    for at in range(0, count if fraction else 0, LANES):
        some = load_until(values, at, count)
        higher, nearest = higher + marked(some > below), lesser(where(some > below, some, np.inf), nearest)
    above = least_of(nearest) if fraction and higher == count - int(place) - 1 else below
    return float(above - (above - below) * (1 - fraction) if fraction >= 0.5 else below + (above - below) * fraction)
