"""F1 over events."""

import numpy as np
from numpy.typing import ArrayLike

from anomaly.errors import InputError
from anomaly.evaluation.inputs import as_flags, as_labels, check_rows, runs, within_reach

TOLERANCE = 3


def event_f1(labels: ArrayLike, flags: ArrayLike, tolerance: int = TOLERANCE) -> float:
    """The harmonic mean of two shares: of labelled runs with a flag near, and of flags with a labelled row near.

    Near is within `tolerance` rows. Each flag counts once, so a long run gives no more credit than a short one.

    >>> event_f1([0, 1, 1, 0, 0, 0, 1, 0], [0, 0, 1, 0, 1, 0, 0, 0], tolerance=0)
    0.5
    """
    check_rows("tolerance", tolerance)
    truth = as_labels(labels)
    flagged = as_flags(flags, len(truth))
    if not truth.any():
        raise InputError("event F1 needs an anomaly, and no label is 1")
    right = within_reach(truth, tolerance)[flagged]
    if not right.any():
        return 0.0
    recall = np.logical_or.reduceat(within_reach(flagged, tolerance) & truth, runs(truth)[0]).mean()
    return float(2 / (1 / right.mean() + 1 / recall))
