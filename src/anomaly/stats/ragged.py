"""Many series end to end in one array: series i is `values[edges[i]:edges[i + 1]]`."""

import sys

import numpy as np
from numpy.typing import ArrayLike

from anomaly.errors import InputError
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.observations import as_floats


def as_ragged(
    values: ArrayLike, edges: ArrayLike | None, largest: float = sys.float_info.max
) -> tuple[Floats, Integers]:
    """Checked copies, of the one type that kernels are compiled for. Without `edges` there is one series."""
    numbers = np.array(as_floats(values, "values"))
    if numbers.ndim != 1:
        raise InputError(f"values must have one dimension; got shape {numbers.shape}")
    if np.count_nonzero(beyond := np.abs(numbers) > largest):
        row = beyond.argmax()
        if np.isinf(numbers[row]):
            raise InputError(f"values must be finite or NaN; row {row} is infinite")
        raise InputError(f"values must be within {largest:g} of 0; row {row} is {numbers[row]:g}")
    if edges is None:
        return numbers, np.array([0, len(numbers)], dtype=np.int64)
    bounds = np.asarray(edges)
    whole = bounds.ndim == 1 and len(bounds) and bounds.dtype.kind in "iu"
    if not whole or bounds[0] != 0 or bounds[-1] != len(numbers) or (bounds[1:] < bounds[:-1]).any():
        raise InputError(f"edges must be whole numbers that rise from 0 to the number of values, {len(numbers)}")
    return numbers, bounds.astype(np.int64)
