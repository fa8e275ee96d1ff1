"""Why a series lacks some features, in words."""

import numpy as np

from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.features.names import FEATURE_NAMES, FEATURE_WORDS, SEASONAL_FEATURES

_FEWEST_VALUES = 4


def undefined_reasons(values: Floats, edges: Integers, period: int | None, matrix: Floats) -> list[str | None]:
    """For each row of `feature_matrix`, None if it has all the features that `period` allows, or else the cause."""
    steps = period if period and period > 1 else 0
    lacking = np.isnan(matrix) & (bool(steps) | ~np.isin(FEATURE_NAMES, SEASONAL_FEATURES))
    reasons: list[str | None] = [None] * len(matrix)
    for series in np.flatnonzero(lacking.any(axis=1)):
        names = [FEATURE_NAMES[column] for column in np.flatnonzero(lacking[series])]
        reasons[series] = _reason(np.asarray(values[edges[series] : edges[series + 1]], np.float64), steps, names)
    return reasons


def _reason(values: Floats, period: int, lacking: list[str]) -> str:
    places = np.flatnonzero(~np.isnan(values))
    if not len(places):
        return "no values"
    known, span, needed = values[places], places[-1] - places[0] + 1, max(2 * period, _FEWEST_VALUES)
    causes = {
        "all zeros": not known.any(),
        f"too short: {span} of the {needed} steps needed": span < needed,
        "constant": known.min() == known.max(),
        "only one value is not zero": np.count_nonzero(known) == 1,
        "an exact straight line": "diff1_acf1" in lacking,
        "an exact pattern, with no noise": not {"diff2_acf1", "stl_e_acf1", "pp_stat"}.isdisjoint(lacking),
    }
    return next((cause for cause, holds in causes.items() if holds), f"undefined: {FEATURE_WORDS[lacking[0]]}")
