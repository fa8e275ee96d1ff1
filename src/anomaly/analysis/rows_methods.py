"""The methods of `rows`: how far out each row of one table lies, alone in a column or in combination."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from anomaly.analysis.rows_auto import by_views
from anomaly.analysis.rows_columns import by_row
from anomaly.analysis.rows_density import by_density
from anomaly.analysis.rows_group import Group, Judgement
from anomaly.detectors.isolation.scores import score_rows
from anomaly.detectors.isolation.trees import grow_trees

_TREES, _SAMPLE, _SEED = 100, 256, 42


class Method(NamedTuple):
    judge: Callable[[Group], Judgement]
    cells_for_a_thread: int = 16_000
    """Smaller groups mostly hold the GIL."""


def _by_forest(group: Group) -> Judgement:
    """Scores run from about 0.35 to 0.8, so this is about the size of a normal deviation."""
    features = by_row(group.features())
    scores = score_rows(grow_trees(features[: group.n_fitted], _TREES, _SAMPLE, _SEED), features)
    np.abs(group.signed, out=group.signed)
    return Judgement(10 * np.maximum(scores - 0.3, 0.0))


def _by_density(group: Group) -> Judgement:
    np.abs(group.signed, out=group.signed)
    return Judgement(by_density(group.features(), group.n_fitted))


METHODS = {
    "auto": Method(by_views),
    "isolation_forest": Method(_by_forest, cells_for_a_thread=0),
    "kde": Method(_by_density),
}
