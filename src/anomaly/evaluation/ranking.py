"""The areas under the ROC and precision-recall curves. Tied scores cross a threshold together."""

import numpy as np
from numpy.typing import ArrayLike

from anomaly.evaluation.inputs import labels_and_scores
from anomaly.stats.arrays import Integers


def roc_auc(labels: ArrayLike, scores: ArrayLike) -> float:
    """The chance that an anomaly outscores a normal row, a tie counting half.

    >>> roc_auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    hits, reaching, passing, n_rows = _counts(labels, scores)
    # The Mann-Whitney count, from the mean rank of each anomaly among all rows.
    n_anomalies = int(hits.sum())
    outscored = hits @ (n_rows - (reaching + passing) / 2) - n_anomalies**2 / 2
    return float(outscored / (n_anomalies * (n_rows - n_anomalies)))


def auc_pr(labels: ArrayLike, scores: ArrayLike) -> float:
    """Average precision: the mean, over anomalies, of the precision at that anomaly's score. Nothing is interpolated.

    >>> auc_pr([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4]) == (1 + 2 / 3) / 2
    True
    """
    hits, reaching, _, _ = _counts(labels, scores)
    return float(hits @ (hits.cumsum() / reaching) / hits.sum())


def _counts(labels: ArrayLike, scores: ArrayLike) -> tuple[Integers, Integers, Integers, int]:
    """At each anomalous score, from the top: the anomalies there, and the rows that reach and pass it. And all rows."""
    truth, values = labels_and_scores(labels, scores)
    descending = np.sort(-values)
    thresholds, hits = np.unique(-values[truth], return_counts=True)
    return hits, descending.searchsorted(thresholds, "right"), descending.searchsorted(thresholds), len(values)
