"""A fit without the far spells, which would echo in the season, and whose edges would fatten the tail."""

from collections.abc import Callable
from itertools import pairwise
from typing import cast

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.times_methods.fit import Adjusted, Fit, Series
from anomaly.detectors.changes import Change


def fit_without(spells: list[Change], series: Series, fit: Callable[[Series], Fit], fitted: Fit) -> Fit:
    """In place of `fitted`. The `spells` become outlying, with no level. A counter keeps what was expected of it."""
    adjusted, far = cast(Adjusted, fitted.adjusted), np.zeros(len(series.values), np.bool_)
    for spell in spells:
        far[spell.start : spell.stop] = True
    chosen = np.zeros(len(series.edges) - 1, np.bool_)
    chosen[series.edges.searchsorted([spell.start for spell in spells], "right") - 1] = True
    own, rows = series._replace(values=adjusted.values).only(chosen)
    own.values[far[rows]] = np.nan
    again = fit(own)
    for start, stop in pairwise(own.edges.tolist()):
        _fill(again, slice(start, stop), far[rows[start:stop]])
    plain = ~adjusted.counted[rows]
    fitted.expected[rows[plain]], fitted.scale[rows[plain]] = again.expected[plain], again.scale[plain]
    merged = Adjusted._make(field.copy() for field in adjusted)
    for name in ("expected", "level", "season", "unit", "outlying"):
        getattr(merged, name)[rows] = getattr(again.adjusted, name)
    merged.outlying[far] = True
    return fitted._replace(adjusted=merged, far=far)


def _fill(fitted: Fit, own: slice, gaps: NDArray[np.bool_]) -> None:
    """Across the `gaps` in one series, a straight line that is bent by the season."""
    adjusted, places = cast(Adjusted, fitted.adjusted), own.start + np.flatnonzero(gaps)
    known = own.start + np.flatnonzero(~np.isnan(fitted.expected[own] + fitted.scale[own]))
    fields = fitted.expected, fitted.scale, adjusted.season, adjusted.unit
    line, fitted.scale[places], season, unit = (np.interp(places, known, field[known]) for field in fields)
    expected = line + np.nan_to_num((adjusted.season[places] - season) * unit)
    expected = expected.clip(fitted.expected[known].min(), fitted.expected[known].max())
    fitted.expected[places] = adjusted.expected[places] = expected
