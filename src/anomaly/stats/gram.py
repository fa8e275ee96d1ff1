"""The products of a table's columns with each other, on the calling thread."""

import numpy as np

from anomaly.stats.arrays import Floats

MOST_FOR_ONE_THREAD, _LEAST_STEP = 200_000, 16


def gram(left: Floats, right: Floats) -> Floats:
    """`left @ right.T`, in pieces too small for BLAS to wake its threads, unless the table is very wide.

    Once woken they spin for far longer than the product takes, on the cores that our own threads need.
    """
    step = MOST_FOR_ONE_THREAD // max(len(left) * len(right), 1)
    if step < _LEAST_STEP:
        return left @ right.T
    total = np.zeros((len(left), len(right)))
    for at in range(0, left.shape[1], step):
        total += left[:, at : at + step] @ right[:, at : at + step].T
    return total
