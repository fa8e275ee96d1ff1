"""What other columns of a table expect of a number: by a line, by a curve, or by a category.

`columns` has a row for each column, centred and scaled, with NaN for a hole. Only relations that stand well clear of
chance are returned, so unrelated columns add no noise.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.gram import gram
from anomaly.stats.lanes.aligned import aligned_zeros
from anomaly.stats.lanes.code import LANES
from anomaly.stats.lanes.folds import marked, sum_of
from anomaly.stats.lanes.hints import compile_small
from anomaly.stats.lanes.runs import load_until, store_until, zeros
from anomaly.stats.lanes.vectors import filled, greater, lane, lesser, load, root, size_of, store, where
from anomaly.stats.products import invert
from anomaly.stats.sampling import at_most
from anomaly.stats.selection import SLACK, middle_and_reach, select

_SCREENED_ROWS, _FITTED_ROWS = 2048, 1 << 15
_BULK, _NORMAL_Q90, _NORMAL_MAD = 6.0, 1.645, 0.6745
_LEAST_SCALE = 1e-3
# A term must cut the variance by a tenth, and twice the log-likelihood must rise by this much.
_EVIDENCE, _LEAST_GAIN, _MOST_TERMS = 12.0, 0.1, 6
# As shares of a column's variance. Loose curves are many, and rank worse than none.
_MOST_LEFT, _MOST_LEFT_BY_CURVE = 0.7, 0.3
_LEFT_BY_COPY = 0.02  # so tight a line is a copy or a sum, which says nothing against a curve
_ROWS_PER_BIN, _FEWEST_BINS, _MOST_BINS = 25, 4, 32
_FEWEST_IN_CELL, _PRIOR_ROWS = 5, 10
_TARGETS = 16


class Expectation(NamedTuple):
    target: int
    given: tuple[int, ...]
    fit: Callable[[], tuple[Floats, Floats]]
    """For each row, the expected value and the scale."""
    linear: bool = False


def expectations(
    columns: Floats, numbers: Integers, codes: dict[int, Integers], n_fitted: int
) -> Iterator[Expectation]:
    """For the columns `numbers`. `codes` has the categorical ones, counting from 0, with -1 for a hole."""
    screened, fitted = at_most(_SCREENED_ROWS, n_fitted), at_most(_FITTED_ROWS, n_fitted)
    sample = columns if len(screened) == columns.shape[1] else columns.take(screened, axis=1)
    sample = sample if len(numbers) == len(columns) else sample[numbers]
    correlation, counts = _correlations(sample)
    chosen, left_by_lines = _chosen_terms(correlation, counts)
    yield from _by_lines(columns, numbers, chosen, fitted)
    clipped = np.clip(sample, -_BULK, _BULK)
    if codes:
        left = _shares_left(clipped, np.stack([column[screened] for column in codes.values()]))
        for at in np.flatnonzero(left.min(axis=1) < _MOST_LEFT).tolist():
            target, given = int(numbers[at]), list(codes)[left[at].argmin()]
            yield Expectation(target, (given,), partial(_by_category, columns[target], codes[given], fitted))
    if len(numbers) > 1 and (n_bins := min(len(screened) // _ROWS_PER_BIN, _MOST_BINS)) >= _FEWEST_BINS:
        cuts = _cuts(sample, n_bins)
        left = _shares_left(clipped, _bins(sample, cuts))
        # A curve that a line about matches shows part of the picture, and blames rows for the columns it leaves out.
        rival = np.minimum(1 - correlation**2, np.where(left_by_lines > _LEFT_BY_COPY, left_by_lines, 1.0)[:, None])
        left[left >= _MOST_LEFT * rival] = 1.0
        np.fill_diagonal(left, 1.0)
        for at in np.flatnonzero(left.min(axis=1) < _MOST_LEFT_BY_CURVE).tolist():
            target, given = int(numbers[at]), int(numbers[best := left[at].argmin()])
            yield Expectation(target, (given,), partial(_by_curve, columns[target], columns[given], cuts[best], fitted))


def bulk_moments(columns: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """For each pair, over the rows that have both in the bulk: how many, the first's sum and squares, the products."""
    values, totals, broken = _in_bulk(np.ascontiguousarray(columns))
    products, width = gram(values, values), len(columns)
    # A whole row counts alike for every pair, so only the others need products of their own.
    lost = gram(broken[: 3 * width], broken[3 * width :]).reshape(3, width, width)
    counts, sums, squares = totals[:, :, None] - lost
    return counts, sums, squares, products


@kernel
def _in_bulk(columns: Floats) -> tuple[Floats, Floats, Floats]:
    """The values, with 0 for those out of the bulk; and by column the sums of their powers 0, 1 and 2.

    Then for the rows with such a 0, each of those powers by column, and lastly a 1 where the value is left out.
    """
    compile_small()
    width, length = columns.shape
    values, totals, missing = np.empty(columns.shape), np.empty((3, width)), np.zeros(length + LANES)
    for column in range(width):
        start, count, total, squares = column * length, zeros(), zeros(), zeros()
        for row in range(0, length, LANES):
            some = load_until(columns, start + row, start + length)
            seen = where(size_of(some) < _BULK, 1.0, 0.0)
            some = where(seen > 0.0, some, 0.0)
            store_until(values, start + row, start + length, some)
            store(missing, row, load(missing, row, LANES) + 1.0 - seen)
            count, total, squares = count + seen, total + some, squares + some * some
        totals[0, column], totals[1, column], totals[2, column] = sum_of(count), sum_of(total), sum_of(squares)
    rows, n_broken = np.empty(length, np.int64), 0
    for row in range(length):
        rows[n_broken] = row
        n_broken += missing[row] > 0
    broken = np.empty((4 * width, n_broken))
    for column in range(width):
        for at in range(n_broken):
            value, kept = values[column, rows[at]], abs(columns[column, rows[at]]) < _BULK
            broken[column, at], broken[width + column, at] = kept, value
            broken[2 * width + column, at], broken[3 * width + column, at] = value * value, not kept
    return values, totals, broken


def _correlations(columns: Floats) -> tuple[Floats, Floats]:
    """And the number of rows that each is of."""
    counts, sums, squares, products = bulk_moments(columns)
    counts = np.maximum(counts, 1)
    squares = np.maximum(squares - sums**2 / counts, 1e-9)
    return np.clip((products - sums * sums.T / counts) / np.sqrt(squares * squares.T), -1, 1), counts


@kernel
def _chosen_terms(correlation: Floats, counts: Floats) -> tuple[Integers, Floats]:
    """For each column, the others that forward selection takes to predict it, then -1; and the variance left."""
    compile_small()
    width = len(correlation)
    terms, left = np.full((width, _MOST_TERMS), -1), np.empty(width)
    factors, variance, covariance = np.empty((_MOST_TERMS, width)), np.empty(width), np.empty(width)
    for target in range(width):
        for column in range(width):
            variance[column], covariance[column] = 1.0, correlation[target, column]
        for step in range(_MOST_TERMS):
            best, most = -1, _LEAST_GAIN
            for column in range(width):
                if column != target and min(variance[column], variance[target]) > _LEAST_SCALE**2:
                    gain = min(covariance[column] ** 2 / (variance[column] * variance[target]), 1 - 1e-9)
                    freedom = counts[target, column] - step - 3
                    if gain > most and -freedom * math.log(1 - gain) > _EVIDENCE + 2 * math.log(width):
                        best, most = column, gain
            if best < 0:
                break
            terms[target, step], pivot = best, math.sqrt(variance[best])
            explained = covariance[best] / pivot
            for column in range(width):
                rest = correlation[best, column]
                for earlier in range(step):
                    rest -= factors[earlier, best] * factors[earlier, column]
                factors[step, column] = rest / pivot
                variance[column] -= factors[step, column] ** 2
                covariance[column] -= factors[step, column] * explained
        left[target] = variance[target]
    return terms, left


def _by_lines(columns: Floats, numbers: Integers, chosen: Integers, fitted: Integers) -> Iterator[Expectation]:
    if not len(related := np.flatnonzero(chosen[:, 0] >= 0).tolist()):
        return
    sample = columns if fitted[-1] < len(fitted) else columns.take(fitted, axis=1)
    involved, counts = np.column_stack([numbers, numbers[chosen]]), (chosen >= 0).sum(axis=1).tolist()

    def fit(line: Integers) -> tuple[Floats, Floats]:
        expected, scale = np.empty(columns.shape[1]), np.empty(columns.shape[1])
        _fit_line(columns, sample, len(fitted), line, expected, scale)
        return expected, scale

    for line in (involved[at, : counts[at] + 1] for at in related):
        target, *given = line.tolist()
        yield Expectation(target, tuple(given), partial(fit, line), linear=True)


@kernel
def _fit_line(columns: Floats, sample: Floats, count: int, line: Integers, expected: Floats, scales: Floats) -> None:
    """Least squares of the column `line[0]` on the rest, and again without the rows that it fits worst.

    The fit is to the bulk of the first `count` rows of `sample`. In `moments` the constant comes last.
    """
    compile_small()
    size, length, scale = len(line) + 1, sample.shape[1], -1.0
    errors, terms, moments = np.zeros(count + SLACK), np.empty((size, LANES)), np.empty((size, size))
    sums = aligned_zeros(size * size * LANES, np.float64)
    for sign in (1.0, -1.0):  # every row is added, and then the worst are taken away
        for row in range(0, count, LANES):
            taken = size_of(load_until(errors, row, count)) > 3 * scale
            if not marked(taken):
                continue
            store(terms, (size - 1) * LANES, where(taken, 1.0, 0.0))
            for at in range(size - 1):
                term = load_until(sample, line[at] * length + row, sample.size)
                store(terms, at * LANES, term)
                taken = taken & (size_of(term) < _BULK)
            for one in range(size):
                term = load(terms, one * LANES, LANES) * sign
                for other in range(one + 1):
                    at, product = (one * size + other) * LANES, term * load(terms, other * LANES, LANES)
                    store(sums, at, load(sums, at, LANES) + where(taken, product, 0.0))
        for one in range(size):
            for other in range(one + 1):
                total = sum_of(load(sums, (one * size + other) * LANES, LANES))
                moments[one, other] = moments[other, one] = total + 1e-9 * (one == other)
        invert(moments, 1)  # which leaves the slopes in the first column
        for row in range(0, count, LANES):
            error = load_until(sample, line[0] * length + row, sample.size) - moments[size - 1, 0]
            for at in range(1, size - 1):
                error = error - load_until(sample, line[at] * length + row, sample.size) * moments[at, 0]
            store(errors, row, error)
        scale = _spread(errors[:count])
    scale *= 1 + _PRIOR_ROWS / count  # a line chosen and fitted on few rows fits them too well
    length = columns.shape[1]
    for first in range(0, length, LANES):
        row = min(first, length - LANES)
        mean = filled(load(terms, 0, LANES), moments[size - 1, 0])
        leverage = filled(mean, moments[size - 1, size - 1])
        for one in range(1, size - 1):
            term = load(columns, line[one] * length + row, LANES)
            pull = term * moments[one, one] + 2 * moments[one, size - 1]
            for other in range(1, one):
                pull = pull + load(columns, line[other] * length + row, LANES) * (2 * moments[one, other])
            mean, leverage = mean + term * moments[one, 0], leverage + term * pull
        store(expected, row, mean)
        store(scales, row, root(size_of(leverage) + 1.0) * scale)


@inlined
def _spread(errors: Floats) -> float:
    _, reach, _, differing = middle_and_reach(errors, 0.5)
    return max(reach / _NORMAL_Q90 * (differing > 2), _LEAST_SCALE)


def _shares_left(targets: Floats, cells: Integers) -> Floats:
    """For each target and each way to part the rows, the share of variance left in the cells; 1 if by chance."""
    blocks = np.full((-(-len(targets) // _TARGETS), targets.shape[1], _TARGETS), np.nan)
    places = np.arange(len(targets))
    blocks[places // _TARGETS, :, places % _TARGETS] = targets
    return _shares_of_blocks(blocks, cells, int(cells.max()) + 1)[: len(targets)]


@kernel
def _shares_of_blocks(blocks: Floats, cells: Integers, n_cells: int) -> Floats:
    """`blocks` has a target in each lane."""
    compile_small()
    left, moments = np.empty((len(blocks) * _TARGETS, len(cells))), aligned_zeros(n_cells * 2 * _TARGETS, np.float64)
    for block in range(len(blocks)):
        targets = blocks[block]
        for way in range(len(cells)):
            moments[:] = 0.0
            squares = filled(load(targets, 0, _TARGETS), 0.0)
            for row in range(cells.shape[1]):
                at = 2 * _TARGETS * cells[way, row]
                if at >= 0:
                    values = load(targets, row * _TARGETS, _TARGETS)
                    known = size_of(values) < np.inf
                    values = where(known, values, 0.0)
                    store(moments, at, load(moments, at, _TARGETS) + where(known, 1.0, 0.0))
                    store(moments, at + _TARGETS, load(moments, at + _TARGETS, _TARGETS) + values)
                    squares = squares + values * values
            count = total = between = used = filled(squares, 0.0)
            for at in range(0, moments.size, 2 * _TARGETS):
                counts, sums = load(moments, at, _TARGETS), load(moments, at + _TARGETS, _TARGETS)
                count, total, used = count + counts, total + sums, used + lesser(counts, 1.0)
                between = between + sums * sums / greater(counts, 1.0)
            share = (squares - between) / (count - used) / ((squares - total * total / count) / (count - 1.0))
            clear = (count > used) & (used > 1.0) & ((count - used) * (1.0 - share) > _EVIDENCE)
            for target in range(_TARGETS):
                left[block * _TARGETS + target, way] = lane(where(clear, share, 1.0), target)
    return left


def _cuts(columns: Floats, n_bins: int) -> Floats:
    ranks = np.arange(1, n_bins) * (~np.isnan(columns)).sum(axis=1, keepdims=True) // n_bins
    return np.take_along_axis(np.sort(columns, axis=1), ranks, axis=1)


@kernel
def _bins(columns: Floats, cuts: Floats) -> Integers:
    """Counting a few cuts is faster than searching them."""
    bins = np.empty(columns.shape, np.int64)
    for column in range(len(columns)):
        for row in range(columns.shape[1]):
            bins[column, row] = -1 if math.isnan(columns[column, row]) else 0
        for cut in cuts[column]:
            for row in range(columns.shape[1]):
                bins[column, row] += columns[column, row] >= cut
    return bins


def _by_category(values: Floats, codes: Integers, fitted: Integers) -> tuple[Floats, Floats]:
    expected = _medians(values, codes, fitted, codes.max() + 1)[0][codes]
    return expected, _scales(values - expected, codes, fitted)


def _by_curve(values: Floats, given: Floats, cuts: Floats, fitted: Integers) -> tuple[Floats, Floats]:
    """Straight lines through the medians of the bins. Past the outer ones the curve is ever less certain."""
    bins = _bins(given[None], cuts[None])[0]
    known = np.where(np.isnan(values), -1, bins)
    x, y = (_medians(column, known, fitted, len(cuts) + 1)[0] for column in (given, values))
    x, y = x[~np.isnan(x)], y[~np.isnan(x)]
    if len(x) < 2:
        return np.full(len(values), np.nan), np.ones(len(values))
    slopes = np.diff(y) / np.diff(x)
    passed = _bins(given[None], x[None])[0]  # `interp` would search for each row
    knots = np.maximum(passed - 1, 0)
    rise = np.append(slopes, slopes[-1]).take(knots) * (given - x.take(knots))
    expected, outside = y.take(knots) + rise, (passed < 1) | (passed == len(x))
    return expected, _scales(values - expected, bins, fitted) + np.abs(rise) / 2 * outside


@kernel
def _medians(values: Floats, cells: Integers, fitted: Integers, n_cells: int) -> tuple[Floats, Integers]:
    """Of the `fitted` rows, and the counts. NaN for a cell with few, and for the extra last one, where -1 points."""
    compile_small()
    counts, ends = np.zeros(n_cells + 1, np.int64), np.zeros(n_cells + 1, np.int64)
    for row in fitted:
        counts[cells[row]] += cells[row] >= 0 and not math.isnan(values[row])
    for cell in range(n_cells):
        ends[cell + 1] = ends[cell] + counts[cell]
    by_cell, medians = np.empty(len(fitted)), np.empty(n_cells + 1)
    for row in fitted:
        if cells[row] >= 0 and not math.isnan(values[row]):
            by_cell[ends[cells[row]]] = values[row]
            ends[cells[row]] += 1
    for cell in range(n_cells + 1):
        own = by_cell[ends[cell] - counts[cell] : ends[cell]]
        medians[cell] = select(own, len(own) // 2) if len(own) >= _FEWEST_IN_CELL else np.nan
    return medians, counts


def _scales(errors: Floats, cells: Integers, fitted: Integers) -> Floats:
    """Each cell's own, drawn towards that of all rows as far as it has few. Where most errors are 0, the latter."""
    pooled = _spread(errors[fitted])
    own, counts = _medians(np.abs(errors), cells, fitted, cells.max() + 1)
    ratio = np.where(own > _LEAST_SCALE, own / _NORMAL_MAD / pooled, 1.0)
    return np.asarray(pooled * ratio ** (counts / (counts + _PRIOR_ROWS)))[cells]
