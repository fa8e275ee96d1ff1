"""The methods of `rows`: how far out each row of one table lies, alone in a column or in combination."""

from collections.abc import Callable

import numpy as np

from anomaly.analysis.rows_density import by_density
from anomaly.detectors.isolation_trees import grow_trees, score_rows
from anomaly.stats.arrays import Floats

_TREES, _SAMPLE, _SEED = 100, 256, 42
_LEAST_SPREAD = 0.1
_LEAST_FOREST_SPREAD = 0.04


def _forest_scores(features: Floats, n_fitted: int) -> Floats:
    return score_rows(grow_trees(features[:n_fitted], _TREES, _SAMPLE, _SEED), features)


def _by_forest(features: Floats, distances: Floats, n_fitted: int) -> Floats:
    """Scores run from about 0.35 to 0.8, so this is about the size of a normal deviation."""
    return 10 * np.maximum(_forest_scores(features, n_fitted) - 0.3, 0.0)


def _by_both(features: Floats, distances: Floats, n_fitted: int) -> Floats:
    """The largest distance of any column, or the forest's score put on that scale if it is larger."""
    scores = _forest_scores(features, n_fitted)
    usual, high = np.quantile(distances[:n_fitted], [0.5, 0.9], method="lower")
    # The forest's scores bunch under a ceiling, so they are spread by a higher quantile.
    usual_score, high_score = np.quantile(scores[:n_fitted], [0.5, 0.98], method="lower")
    rise = (scores - usual_score) / max(high_score - usual_score, _LEAST_FOREST_SPREAD)
    return np.asarray(np.maximum(distances, usual + rise * max(high - usual, _LEAST_SPREAD)))


# Each takes a table's features, each row's largest distance in any one column, and how many first rows to learn.
METHODS: dict[str, Callable[[Floats, Floats, int], Floats]] = {
    "auto": _by_both,
    "isolation_forest": _by_forest,
    "kde": by_density,
}
