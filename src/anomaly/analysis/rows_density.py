"""The `kde` method of `rows`: how thinly the other rows lie around each one."""

import math

import numpy as np

from anomaly.analysis.rows_columns import standardised
from anomaly.analysis.rows_group import CELLS_AT_ONCE
from anomaly.errors import LimitError
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.column_relations import bulk_moments
from anomaly.stats.density.bandwidths import normal_factor
from anomaly.stats.density.gauss_singles import rough_log_sums
from anomaly.stats.density.gauss_sums import log_sums
from anomaly.stats.lanes.hints import compile_small
from anomaly.stats.likeliest import fill_likeliest
from anomaly.stats.sampling import MOST_RELATED
from anomaly.stats.scatter import whitening
from anomaly.stats.selection import SLACK, nth_largest
from anomaly.threads import in_threads

_NORMAL_Q99 = 2.576
_FARTHEST, _NO_SQUARES, _SINGLE_ROUNDING = 1e50, 1e-9, 1e-3
_LEAST_VARIANCE, _SPARSE = 1e-3, 0.8
# The normal rule suits the middle of a density; its tails need wider kernels.
_WIDENING, _MOST_STRETCH = 2.0, 2.5
# Past two columns a sum costs a term for each kernel, so only so many rows get one.
_MOST_KERNELS = 2000
_DONORS, _LEAST_ROWS = 256, 32
_MOST_FOR_ONE_THREAD = 200_000  # a larger product wakes the threads of BLAS


def by_density(given: list[Floats], n_fitted: int) -> Floats:
    """The root of a row's surprisal over the least, which for normal data grows as its distance from the centre."""
    if len(given) > MOST_RELATED:
        raise LimitError(f"kde takes at most {MOST_RELATED:,} columns, and got {len(given):,}: use the method auto")
    if not len(columns := _standardised(given, n_fitted)):
        return np.zeros(columns.shape[1])
    # Equal rows must tie. So must the rows of a table of rare flags that differ only in which flags they have.
    digits = 1 if np.count_nonzero(columns == 0) / columns.size > _SPARSE else 6
    correlation = _correlation(columns[:, :n_fitted])
    if np.isnan(columns).any():
        columns = _without_holes(columns, _shuffled(n_fitted), np.asarray(np.linalg.inv(correlation), float))
    every = len(columns) <= 2 or n_fitted <= _MOST_KERNELS
    kernels = np.arange(n_fitted) if every else np.sort(_shuffled(n_fitted)[:_MOST_KERNELS])
    factor = _WIDENING * normal_factor(len(kernels), len(columns))
    logs = _log_means(columns, whitening(_stretch(columns, n_fitted) ** 2 * factor * correlation), kernels)
    # Where each row has copies and no other neighbour, all are as dense, and the root would make a tail of rounding.
    drops = logs[:n_fitted].max() - logs
    return np.asarray(np.sqrt(np.where(drops < _SINGLE_ROUNDING, 0.0, drops)).round(digits))


def _shuffled(n_rows: int) -> Integers:
    return np.random.default_rng(0).permutation(n_rows)


def _standardised(columns: list[Floats], n_fitted: int) -> Floats:
    """Those of the columns that vary."""
    signed, edges = np.empty((len(columns), n_rows := len(columns[0]))), np.array([0, n_rows])
    varies, step = np.empty(len(columns), np.bool_), CELLS_AT_ONCE // n_rows + 1

    def scale(start: int) -> None:
        part = slice(start, start + step)
        varies[part] = standardised(np.array(columns[part]), edges, n_fitted, signed[part], smooth=True)[2]
        for at in start + np.flatnonzero(~varies[part]):
            varies[at] = (np.abs(np.clip(signed[at], -_FARTHEST, _FARTHEST, out=signed[at])) > 0).any()

    in_threads(scale, range(0, len(columns), step))
    return signed if varies.all() else signed[varies]


def _correlation(columns: Floats) -> Floats:
    """Of the values in the bulk, pair by pair, and shrunk towards none by as much of it as could be chance."""
    shrunk = _shrunk(*bulk_moments(columns))
    if np.linalg.eigvalsh(shrunk)[0] >= _LEAST_VARIANCE:
        return shrunk
    variances, axes = np.linalg.eigh(shrunk)
    return np.asarray(axes * np.maximum(variances, max(_LEAST_VARIANCE, -2 * variances[0])) @ axes.T)


@kernel
def _shrunk(counts: Floats, sums: Floats, squares: Floats, products: Floats) -> Floats:
    compile_small()
    pairs, chance, total = np.empty(counts.shape), 0.0, 0.0
    for one in range(len(pairs)):
        mean = sums[one, one] / max(counts[one, one], 1.0)
        for two in range(one):
            count, other = counts[one, two], sums[two, two] / max(counts[two, two], 1.0)
            product = products[one, two] - mean * sums[two, one] - other * (sums[one, two] - mean * count)
            first = max(squares[one, two] - mean * (2 * sums[one, two] - mean * count), _NO_SQUARES)
            second = max(squares[two, one] - other * (2 * sums[two, one] - other * count), _NO_SQUARES)
            pairs[one, two] = pair = product / math.sqrt(first * second)
            chance, total = chance + (1 - pair**2) ** 2 / max(count, 1.0), total + pair**2
    kept = max(1 - chance / max(total, 1e-100), 0.0)
    for one in range(len(pairs)):
        pairs[one, one] = 1.0
        for two in range(one):
            pairs[one, two] = pairs[two, one] = kept * pairs[one, two]
    return pairs


@kernel
def _stretch(columns: Floats, n_fitted: int) -> float:
    """Kernels widen with heavy tails, or so many rows there would stand alone that too many were flagged."""
    place, sizes, logs = n_fitted - int(0.99 * (n_fitted - 1)), np.empty(n_fitted + SLACK), 0.0
    for column in range(len(columns)):
        for row in range(n_fitted):
            sizes[row] = abs(columns[column, row])
        logs += math.log(min(max(nth_largest(sizes, n_fitted, place, sizes) / _NORMAL_Q99, 1.0), _MOST_STRETCH))
    return math.exp(logs / len(columns))


def _log_means(columns: Floats, to_units: Floats, kernels: Integers) -> Floats:
    """Of the kernels on those rows, at each row, without its own."""
    is_kernel = np.zeros(columns.shape[1], np.bool_)
    is_kernel[kernels] = True
    rough = len(kernels) <= _MOST_KERNELS
    logs = rough_log_sums(columns, to_units, kernels) if rough else np.full(len(is_kernel), np.nan)
    if (left := np.isnan(logs)).any():
        sources = columns[:, kernels].T @ to_units.T
        if left[kernels].any():
            logs[kernels] = log_sums(sources)
        if len(others := np.flatnonzero(left & ~is_kernel)):
            logs[others] = log_sums(sources, columns[:, others].T @ to_units.T)
    return np.asarray(logs - np.where(is_kernel, math.log(len(kernels) - 1), math.log(len(kernels))))


def _without_holes(columns: Floats, fitted: Integers, precision: Floats) -> Floats:
    """Bring each row with holes as near as it can come to the row most like it, so that a hole is never a surprise."""
    holes = np.isnan(columns)
    known, counts = np.where(holes, 0.0, columns), holes.sum(axis=0)
    donors, holed = fitted[np.argsort(counts[fitted], kind="stable")[:_DONORS]], np.flatnonzero(counts)
    terms = np.vstack([known[:, donors] ** 2, -2 * known[:, donors]])
    sides, nearest = np.vstack([~holes[:, holed], known[:, holed]]).T, np.empty(len(holed), np.int64)
    own = np.full(len(counts), len(donors))
    own[donors] = np.arange(len(donors))
    for start in range(0, len(holed), step := max(_MOST_FOR_ONE_THREAD // terms.size, _LEAST_ROWS)):
        squares, places = sides[start : start + step] @ terms, own[holed[start : start + step]]
        squares[places < len(donors), places[places < len(donors)]] = np.inf
        nearest[start : start + step] = squares.argmin(axis=1)
    likest = known[:, donors[nearest]]
    gaps = np.ascontiguousarray(columns[:, holed] - likest)
    fill_likeliest(gaps, np.arange(len(holed)), np.zeros(len(columns)), precision)
    known[:, holed] += holes[:, holed] * (likest + gaps)
    return known
