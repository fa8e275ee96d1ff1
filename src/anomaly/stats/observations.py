"""What a caller gives a density, as an array of the right shape."""

import numpy as np
from numpy.typing import ArrayLike

from anomaly.errors import InputError
from anomaly.stats.arrays import Floats


def as_floats(y: ArrayLike, name: str) -> Floats:
    """What is masked becomes NaN."""
    try:
        return np.ma.filled(y.astype(float), np.nan) if isinstance(y, np.ma.MaskedArray) else np.asarray(y, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None


def as_rows(values: Floats, width: int | None) -> Floats:
    """With one observation along the last axis."""
    rows = values[..., None] if width == 1 and (values.ndim < 2 or values.shape[-1] > 1) else np.atleast_1d(values)
    if width not in (None, rows.shape[-1]):
        raise InputError(f"each row must hold {width} values")
    return rows
