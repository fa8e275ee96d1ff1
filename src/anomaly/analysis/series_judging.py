"""From the features of series to their surprisals and probabilities."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from anomaly.analysis.calibration import calibrate_series
from anomaly.analysis.options import FEWEST_ROWS, Criteria
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.components import Components, weighted_sums
from anomaly.stats.density.gauss_grid import MOST_AXES
from anomaly.stats.density.kernel_density import KernelDensity
from anomaly.tables.roles import number_series

MOST_KERNELS = 10_000
_MOST_COPIES = 5
_OFF_MAP_SHARE = 0.05
"""Of alpha, spent on what the components do not show."""
_OFF_MAP_BELOW = 0.01
_FEWEST_GIANTS, _GIANT_SHARE = 3, 0.01
_LEAST_TAIL = 0.5
"""Of the logarithms of ranges: however alike most series are, one twice as wide is never over four times as rare."""


class Verdicts(NamedTuple):
    surprisal: Floats
    probability: Floats


def judge_series(
    found: Components,
    kernel: str | Floats,
    criteria: Criteria,
    off_map: Floats | None,
    sparse: NDArray[np.bool_],
    ranges: Floats,
) -> Verdicts:
    """By the density on the map and, if they are given, by the distances from it and by the `ranges`.

    The features of a few events fall in clumps, with gaps that no tail foresees, so `sparse` series go by their rank.
    """
    real, count = found.variances > 0, len(found.scores)
    if not real.any():
        return Verdicts(np.zeros(count), np.ones(count))
    kept, places = _without_copies(found.scores)
    points = found.scores[kept][:, real] if isinstance(kernel, str) else found.scores[kept]
    if is_sampled(*points.shape):
        sample = points[np.random.default_rng(0).choice(len(points), MOST_KERNELS, replace=False)]
        surprisals = KernelDensity(sample, kernel).surprisals(points)
    else:
        surprisals = KernelDensity(points, kernel).surprisals()
    deviations = np.sqrt(2 * (surprisals - surprisals.min()))
    if criteria.tail == "auto":  # the gaps around lone points have a heavier tail than any noise has
        deviations = 3 * np.sqrt(deviations)
    probabilities = _probabilities(deviations, criteria)
    if off_map is not None:
        away = np.minimum(_probabilities(off_map[kept], criteria), _range_probabilities(ranges[:, kept]))
        away /= _OFF_MAP_SHARE
        hidden = away < np.minimum(probabilities, _OFF_MAP_BELOW)
        surprisals[hidden] = _surprisals_at(away[hidden], surprisals, probabilities)
        probabilities[hidden] = away[hidden]
    surprisals, probabilities = surprisals[places], probabilities[places]
    if criteria.tail == "auto" and sparse.any():
        shares = np.sort(-surprisals).searchsorted(-surprisals[sparse], "right") / count
        probabilities[sparse] = np.maximum(probabilities[sparse], shares)
    return Verdicts(surprisals, probabilities)


def is_sampled(count: int, components: int) -> bool:
    """Past three axes a sum costs a term for each kernel, so only so many series get one."""
    return components > MOST_AXES and count > MOST_KERNELS


def off_map_distances(standard: Floats, ordered: Floats, found: Components, counted: NDArray[np.bool_]) -> Floats:
    """The length of what the components leave of each row, in the `counted` features that are not mostly ties.

    In a feature that nearly all series share, such as a count of zeros, the least difference is many deviations.
    Each row's largest part is left out, because a lone ratio can be huge by chance. `ordered` is `standard`
    with each column sorted.
    """
    quarter = (len(ordered) - 1) // 4
    graded = counted & (ordered[-1 - quarter] > ordered[quarter])
    largest, squares = np.zeros((2, len(standard)))
    rest = standard[:, graded] - weighted_sums(found.scores, found.loadings[graded].T)
    for square in np.square(rest, out=rest).T:
        squares += np.minimum(square, largest)
        np.maximum(square, largest, out=largest)
    return np.asarray(np.sqrt(squares).round(9))


def _range_probabilities(ranges: Floats) -> Floats:
    """Of a range so far beyond the few widest, in any column, under a cautious Pareto tail.

    Standardising hides how huge a series is: two of 44 are never 5 deviations out, and only five features have a unit.
    """
    count = ranges.shape[1]
    logs, beyond = np.log(np.maximum(ranges, np.finfo(float).tiny)), _FEWEST_GIANTS + int(_GIANT_SHARE * count)
    lower, upper, edge = np.sort(logs)[:, [count // 4, -1 - count // 4, -1 - beyond], None].swapaxes(0, 1)
    excess = ((logs - edge) / np.maximum(upper - lower, _LEAST_TAIL)).max(axis=0).clip(0, 600)
    return np.where(excess > 0, len(ranges) * (beyond + 1) / count * np.exp(-excess), 1.0)


def _without_copies(points: Floats) -> tuple[Integers, Integers]:
    """The rows to keep, and each row's place among them. A few copies count once, or each would vouch for the rest."""
    rows = np.arange(len(points))
    if np.diff(np.sort(points[:, 0])).all():
        return rows, rows
    kinds = number_series(pl.DataFrame(points, orient="row"))
    _, firsts, copies = np.unique(kinds, return_index=True, return_counts=True)
    kept, places = np.unique(np.where(copies[kinds] > _MOST_COPIES, rows, firsts[kinds]), return_inverse=True)
    return (kept, places) if len(kept) >= FEWEST_ROWS else (rows, rows)


def _probabilities(deviations: Floats, criteria: Criteria) -> Floats:
    return calibrate_series(deviations, np.array([0, len(deviations)]), criteria).probability


def _surprisals_at(wanted: Floats, surprisals: Floats, probabilities: Floats) -> Floats:
    """The surprisals that have the `wanted` probabilities on the map, so that one ranking serves for both."""
    order = np.argsort(surprisals)
    rarities, sought = -np.log(probabilities[order]), -np.log(wanted)
    return np.asarray(np.interp(sought, rarities, surprisals[order]) + np.maximum(sought - rarities[-1], 0))
