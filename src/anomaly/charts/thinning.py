"""Which of many points to draw, so that the picture looks the same and loses no extreme."""

import numpy as np

from anomaly.stats.arrays import Floats, Integers


def stretch_extremes(values: Floats, length: int) -> Integers:
    """The places of the lowest and the highest of each `length` consecutive values, none of them NaN.

    >>> stretch_extremes(np.array([5.0, 9.0, 7.0, 3.0, 2.0, 1.0, 4.0]), 3)
    array([0, 1, 3, 5, 6])
    """
    stretches = np.pad(values, (0, -len(values) % length), mode="edge").reshape(-1, length)
    starts = np.arange(0, len(values), length)
    return np.union1d(starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1))


def cloud_outline(x: Floats, y: Floats, most: int, cells: int) -> Integers:
    """Above `most` points: one from each occupied cell of a square grid, the extremes, and a sample for density."""
    if len(x) <= most:
        return np.arange(len(x))
    column, row = (((each - each.min()) / (np.ptp(each) or 1.0) * (cells - 1)).astype(np.int64) for each in (x, y))
    occupant = np.full(cells * cells, -1)
    occupant[column * cells + row] = np.arange(len(x))
    extremes = [x.argmin(), x.argmax(), y.argmin(), y.argmax()]
    sample = np.random.default_rng(0).integers(len(x), size=most // 2)
    return np.unique(np.concatenate([occupant[occupant >= 0], extremes, sample]))
