"""From the deviations of rows to their probabilities, under any of the four tails."""

import math
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.options import FEWEST_ROWS, Criteria
from anomaly.analysis.pooling import Scores, pool
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.batch_tails import Calibrated, calibrate
from anomaly.stats.pareto_tail import ParetoTail
from anomaly.stats.tails import TailName
from anomaly.tables.whole import whole

RESOLUTION = 0.35
_HAIR = 1e-9
_LEAST_SURPRISAL = math.log(2 * math.pi) / 2


class Calibration(NamedTuple):
    surprisal: Floats
    probability: Floats
    alpha: Floats
    """Per series."""
    critical: Floats
    """Per series, the deviation that parts the rows under alpha from the rest."""

    def flags(self, edges: Integers) -> NDArray[np.bool_]:
        """The rows under alpha."""
        return self.probability < by_row(self.alpha, edges)


def calibrate_series(
    deviations: Floats,
    edges: Integers,
    criteria: Criteria,
    *,
    n_columns: int = 1,
    pooled: bool = False,
    apart: NDArray[np.bool_] | None = None,
) -> Calibration:
    """`deviations` are in standard deviations, the largest of `n_columns`. `pooled` fits one tail to all series.

    A series with too few rows to calibrate gets NaN. Rows marked `apart` do not shape a series' own `auto` tail;
    without that mask, those of a far heap do not.
    """
    lengths = edges[1:] - edges[:-1]
    baseline = None if criteria.baseline is None else first_rows(edges, criteria.baseline)
    too_short = (
        count_known(deviations if baseline is None else np.where(baseline, deviations, np.nan), edges) < FEWEST_ROWS
    )
    if too_short.any():
        deviations = np.where(by_row(too_short, edges), np.nan, deviations)
    surprisal = deviations * deviations
    surprisal *= 0.5
    surprisal += _LEAST_SURPRISAL
    deviations = surprisal - _LEAST_SURPRISAL  # and back, so that equal surprisals are ties to the last bit
    np.sqrt(np.add(deviations, deviations, out=deviations), out=deviations)
    alpha = criteria.alphas(lengths)
    level = np.array([whole().agreed(lambda alphas: min(alphas), float(alpha.min()))]) if pooled else alpha
    if criteria.tail == "assumed":
        probability, estimate = _normal_tail(deviations, level, n_columns)
    elif pooled:
        one_tail = partial(pool, partial(_fitted_tails, criteria.tail, level, None), criteria.tail != "gpd")
        probability, estimate = whole().shared_out(one_tail, Scores(deviations, baseline))
    elif apart is not None and criteria.tail == "auto" and apart.any():
        tails, others = partial(_fitted_tails, "auto", level, edges), ~apart if baseline is None else baseline & ~apart
        probability, estimate = tails(Scores(np.where(apart, np.nan, deviations), baseline), seek_heaps=False)
        probability[apart] = tails(Scores(deviations, others)).probabilities[apart]
    else:
        scores = Scores(deviations, baseline)
        probability, estimate = _fitted_tails(criteria.tail, level, edges, scores, seek_heaps=apart is None)
    critical = between_flags(estimate, deviations, probability < by_row(alpha, edges), edges)
    return Calibration(surprisal, probability, alpha, critical)


def _fitted_tails(
    tail: TailName, alpha: Floats, edges: Integers | None, scores: Scores, under: int = 0, *, seek_heaps: bool = True
) -> Calibrated:
    """With no `edges`, there is one series."""
    deviations, baseline = scores
    edges = np.array([0, len(deviations)]) if edges is None else edges
    if tail == "gpd":
        fitted = deviations if baseline is None else np.where(baseline, deviations, np.nan)
        return _pareto_tails(deviations, fitted, edges, alpha)
    ranks = tail == "empirical"
    return calibrate(
        deviations,
        edges,
        alpha,
        empirical=ranks,
        resolution=RESOLUTION,
        baseline=baseline,
        under=under,
        seek_heaps=seek_heaps,
    )


def between_flags(estimate: Floats, deviations: Floats, flagged: np.ndarray, edges: Integers) -> Floats:
    """Per series, `estimate` moved to lie above the deviations that are not flagged, and below those that are."""
    rows, critical = flagged.nonzero()[0], np.fmax(estimate, above_unflagged(deviations, flagged, edges))
    np.fmin.at(critical, edges.searchsorted(rows, "right") - 1, deviations[rows] * (1 - _HAIR))
    return critical


def above_unflagged(deviations: Floats, flagged: np.ndarray, edges: Integers) -> Floats:
    """Per series, a hair more than the largest deviation that is not flagged."""
    passed = deviations.copy()
    passed[flagged] = np.nan
    return per_series(np.fmax, passed, edges, 0.0) * (1 + _HAIR)


def by_row(each: np.ndarray, edges: Integers) -> np.ndarray:
    """From one value for each series to what broadcasts against the rows."""
    return each if len(each) == 1 else each.repeat(edges[1:] - edges[:-1])


def count_known(values: Floats, edges: Integers) -> Integers:
    """Per series, the values that are not NaN."""
    before = edges - np.isnan(values).nonzero()[0].searchsorted(edges)
    return np.asarray(before[1:] - before[:-1])


def first_rows(edges: Integers, count: int) -> NDArray[np.bool_]:
    """Marks the first `count` rows of each series."""
    return np.asarray(np.arange(edges[-1]) - np.repeat(edges[:-1], np.diff(edges)) < min(count, int(edges[-1])))


def per_series(operation: np.ufunc, values: np.ndarray, edges: Integers, if_empty: float) -> Floats:
    filled = edges[1:] > edges[:-1]
    if filled.all():
        return np.asarray(operation.reduceat(values, edges[:-1], dtype=np.float64))
    result = np.full(len(filled), if_empty, np.float64)
    if filled.any():
        result[filled] = operation.reduceat(values, edges[:-1][filled], dtype=np.float64)
    return result


def normal_reach(alpha: Floats, n_columns: int = 1) -> Floats:
    """The deviation that the largest of `n_columns` normal values passes with probability alpha."""
    from scipy.special import ndtri

    return np.asarray(-ndtri(-np.expm1(np.log1p(-alpha) / n_columns) / 2))


def _normal_tail(deviations: Floats, alpha: Floats, n_columns: int) -> Calibrated:
    from scipy.special import ndtr

    with np.errstate(divide="ignore"):
        probability = -np.expm1(n_columns * np.log1p(-2 * ndtr(-deviations)))
    return Calibrated(probability, normal_reach(alpha, n_columns))


def _pareto_tails(deviations: Floats, fitted: Floats, edges: Integers, alpha: Floats) -> Calibrated:
    probability, critical = np.full(len(deviations), np.nan), np.full(len(alpha), np.nan)
    for series, (start, stop) in enumerate(pairwise(edges.tolist())):
        sample = fitted[start:stop]
        if len(sample := sample[~np.isnan(sample)]):
            tail = ParetoTail(sample**2 / 2)
            probability[start:stop] = tail.probabilities(deviations[start:stop] ** 2 / 2)
            critical[series] = math.sqrt(2 * tail.critical(float(alpha[series])))
    return Calibrated(np.where(np.isnan(deviations), np.nan, probability), critical)
