"""The model behind the `auto` tail: Pareto tails averaged over a small grid, with a place for anomalies to go.

One fitted Pareto tail is fattened by the very anomalies that it should find, and gives probability 0
beyond its end point. Here each excess is either Pareto or, rarely, an outlier of any size; and every
shape keeps some weight, so a larger score always gets a smaller probability, never 0.

Likelihoods are tabulated at fixed sizes of excess, so fitting many series is one matrix product.
"""

import math
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.aligned import aligned_rows
from anomaly.stats.lanes.formulas import copy, fill
from anomaly.stats.lanes.hints import compile_small
from anomaly.stats.lanes.powers import exp2, log2
from anomaly.stats.lanes.sweeps import Lanes, Span, largest, summed
from anomaly.stats.products import product

# 1e-6 stands in for the exponential tail, so that one formula serves every shape.
_SHAPE_GRID = np.array([-0.65, -0.45, -0.3, -0.2, -0.1, 1e-6, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1.0])
_SCALE_GRID = np.linspace(-1.5, 1.5, 21)
_SHAPES = np.repeat(_SHAPE_GRID, len(_SCALE_GRID))
_SCALE_STEPS = np.tile(_SCALE_GRID, len(_SHAPE_GRID))
_LOG_PRIOR = -(_SHAPES**2) / 0.08
# Gives every shape the median of an exponential tail of scale 1.
_EQUAL_MEDIANS = math.log(2) * _SHAPES / (2**_SHAPES - 1)

NODES = np.concatenate([np.arange(0, 3, 0.03), np.arange(3, 8, 0.125), np.geomspace(8, 500, 20)])
"""Where curves are tabulated, as log(1 + excess / unit)."""
_PLACES = np.arange(len(NODES), dtype=np.float64)
_FIRST_FAR_NODE = 140
_STRETCHES = (0, 64, 96, len(NODES))  # of nodes: most series need only the first
_LOG_2 = math.log(2)

TINY = 1e-300
_OUTLIER_WEIGHT = 0.08
_TIE = 1e-6  # of the resolution: excesses that only rounding makes would all lie at 0, and choose the heaviest tail
_FEWEST_EXCESSES = 10
_LEAST_LOG_WEIGHT = -60.0


class Tails(NamedTuple):
    """One fitted tail a row."""

    threshold: Floats
    unit: Floats
    size: Integers
    """How many scores lie above the threshold."""
    log_survival: Floats
    """At each of `NODES`, the log of the share of the tail that lies beyond it."""

    def score_at(self, survival: Floats) -> Floats:
        """Per tail, the score that leaves this share of the tail beyond it."""
        level, rows = np.log(survival), np.arange(len(survival))
        node = (self.log_survival[:, 1:-1] >= level[:, None]).sum(axis=1)
        below, above = self.log_survival[rows, node], self.log_survival[rows, node + 1]
        fraction = np.minimum(np.maximum(below - level, 0.0) / np.maximum(below - above, 1e-12), 1.0)
        with np.errstate(over="ignore"):
            return np.asarray(self.threshold + self.unit * np.expm1(np.interp(node + fraction, _PLACES, NODES)))


def fit_tails(
    descending: Floats, counts: Integers, resolution: float, *, leave_out: bool, alpha: Floats | None = None
) -> Tails:
    """Each row of `descending` holds `counts` scores, largest first, and then minus infinity.

    Where the top scores are mostly ties, `resolution` is the smallest difference that means anything; 0 takes it
    from the data. With `leave_out` the curves are for the fitted scores, each without itself. Given `alpha`, they
    may level off once they are past those scores and under alpha.
    """
    rows = np.arange(len(counts))
    top = np.minimum(counts // 2, (5 * np.sqrt(counts)).astype(np.int64))
    threshold = np.where(counts > 0, descending[rows, top] + _TIE * resolution, np.inf)
    excesses = np.maximum(descending[:, : top.max() + 1] - threshold[:, None], 0.0)
    above = excesses > 0
    size = above.sum(axis=1)
    mostly_ties = 2 * (excesses[:, :-1] - excesses[:, 1:] > 1e-9).sum(axis=1) < top
    medians = excesses[rows, (size - 1) // 2] / 2 + excesses[rows, size // 2] / 2
    if len(few := (size < _FEWEST_EXCESSES).nonzero()[0]):
        medians[few] = _padded_medians(excesses[few], resolution or _smallest_steps(descending[few]))
    unit = np.maximum(medians / 0.7, np.where(mostly_ties, resolution + TINY, resolution / 100 + TINY))

    floors = np.full(len(rows), -np.inf) if alpha is None else np.log(alpha * np.maximum(counts, 1) / (size + 1))
    tails = Tails(threshold, unit, size, np.empty((len(rows), len(NODES))))
    size_classes = np.rint(2 * np.log2(np.maximum(size, 1)))
    for size_class in set(size_classes.tolist()):
        alike = (size_classes == size_class).nonzero()[0]
        _average(excesses, alike, unit, size, floors, *_tables(size_class, leave_out), tails.log_survival)
    return tails


@kernel
def _average(
    excesses: Floats,
    rows: Integers,
    unit: Floats,
    size: Integers,
    floors: Floats,
    log_likelihood: Floats,
    sides: tuple[Floats, ...],
    log_survival: Floats,
) -> None:
    """Fill the curves of these `rows`, which it overwrites, each until it is past its scores and under its floor."""
    compile_small()
    nodes, cells, going = len(NODES), len(_LOG_PRIOR), len(rows)
    histograms, places, reach = np.empty((going, nodes)), np.empty(excesses.shape[1]), np.empty(len(unit))
    fill(histograms, 0, 0.0, going * nodes)
    for at in range(going):
        row = rows[at]
        _place(excesses, row * excesses.shape[1], 0.0, unit[row], places, size[row] + 1)
        for one in range(size[row]):
            node = np.uint64(places[one])
            histograms[at, node] += node + 1 - places[one]
            histograms[at, node + np.uint64(1)] += places[one] - node
        reach[row] = places[0]
    weights = product(histograms, log_likelihood)
    for at in range(going):
        _weigh(weights, at * cells, _add_prior(weights, at * cells, _LOG_PRIOR, 0, cells), cells)
    for stretch in range(len(sides)):
        start, stop = _STRETCHES[stretch], _STRETCHES[stretch + 1]
        sums, going = product(weights[:going], sides[stretch]), 0
        for at in range(len(sums)):
            row, width = rows[at], stop - start
            _log_ratio(sums, 2 * at * width, sums, (2 * at + 1) * width, log_survival, row * nodes + start, width)
            lowest = log_survival[row, start - 1] if start else 0.0
            for place in range(np.uint64(start), np.uint64(stop)):
                own = log_survival[row, place]
                log_survival[row, place] = lowest = own if own < lowest else lowest
            fill(log_survival, row * nodes + stop, lowest, nodes - stop)
            if reach[row] >= stop - 1 or lowest >= floors[row]:
                copy(weights, at * cells, weights, going * cells, cells)
                rows[going], going = row, going + 1


@kernel
def survival(tails: Tails, row: int, scores: Floats, count: int, shares: Floats) -> None:
    """Fill `shares` with that of a tail beyond each of the first `count` in its row of `scores`, which descend."""
    _place(scores, row * scores.shape[1], tails.threshold[row], tails.unit[row], shares, count)
    curves = tails.log_survival
    for at in range(count):
        node = np.uint64(shares[at])
        shares[at] = curves[row, node] + (shares[at] - node) * (curves[row, node + np.uint64(1)] - curves[row, node])
    _exp(shares, 0, count)


@kernel
def _place(scores: Floats, first: int, threshold: float, unit: float, places: Floats, count: int) -> None:
    """Among the nodes, and short of the last. All but the farthest are evenly spaced, and need no search."""
    _among_even_nodes(scores, first, places, 0, threshold, unit, count)
    at, node = 0, len(NODES) - 2
    while at < count and places[at] > _FIRST_FAR_NODE:
        far = (places[at] - 76) / 8
        while NODES[node] > far:
            node -= 1
        fraction = (far - NODES[node]) / (NODES[node + 1] - NODES[node])
        places[at], at = node + (fraction if fraction < 1 - 1e-12 else 1 - 1e-12), at + 1


@summed(0)
def _among_even_nodes(scores: Span, places: Span, threshold: Lanes, unit: Lanes) -> None:
    nodes = _LOG_2 * log2(((scores - threshold) / unit + 1).at_most(1 / TINY))
    places.write((nodes * (1 / 0.03)).at_most(76 + 8 * nodes))


@largest(1)
def _add_prior(logs: Span, prior: Span) -> Lanes:
    return logs.write(logs + prior)


@summed(0)
def _weigh(logs: Span, most: Lanes) -> None:
    logs.write(exp2((logs - most).at_least(_LEAST_LOG_WEIGHT) * (1 / _LOG_2)))


@summed(0)
def _log_ratio(above: Span, below: Span, out: Span) -> None:
    out.write(_LOG_2 * log2(above / below))


@summed(0)
def _exp(logs: Span) -> None:
    logs.write(exp2(logs * (1 / _LOG_2)))


@lru_cache(maxsize=12)
def _tables(size_class: float, leave_out: bool) -> tuple[Floats, tuple[Floats, ...]]:
    """Log likelihoods by node and cell. Then for each stretch, by cell, what is averaged above and below the line."""
    size = 2 ** (size_class / 2)
    scales = np.exp(_SCALE_STEPS * min(1.0, 5 / math.sqrt(size + 1))) * _EQUAL_MEDIANS
    log_growth = np.log(np.maximum(1 + np.expm1(NODES)[:, None] * (_SHAPES / scales), TINY))
    # The floor keeps products clear of denormal numbers, which are slow.
    beyond = np.exp(np.maximum(log_growth / -_SHAPES, -600.0))
    # Both densities are times 1 + excess, which changes no weight and keeps them in range.
    pareto = np.exp(np.maximum(log_growth * (-1 - 1 / _SHAPES) + NODES[:, None], -600.0)) / scales
    likelihood = pareto + _OUTLIER_WEIGHT / size
    sides = np.array([beyond, np.ones_like(beyond)]) / (likelihood if leave_out else 1.0)
    stretches = (_aligned(np.vstack(sides[:, start:stop]).T) for start, stop in pairwise(_STRETCHES))
    return np.log(likelihood), tuple(stretches)


def _padded_medians(excesses: Floats, padding: Floats | float) -> Floats:
    """The median of each row's few excesses, made up to ten with `padding`."""
    few, first = np.empty((len(excesses), _FEWEST_EXCESSES)), excesses[:, :_FEWEST_EXCESSES]
    few.T[:] = padding
    np.copyto(few[:, : first.shape[1]], first, where=first > 0)
    few.sort()
    return np.asarray(few[:, _FEWEST_EXCESSES // 2 - 1] / 2 + few[:, _FEWEST_EXCESSES // 2] / 2)


def _smallest_steps(descending: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        steps = -np.diff(descending, axis=1)
    smallest = steps.min(axis=1, initial=np.inf, where=steps > 0)
    return np.where(np.isfinite(smallest), smallest, 1.0)


def _aligned(table: Floats) -> Floats:
    """A copy from which a product loads faster."""
    copy = aligned_rows(1, table.size)[0, : table.size].reshape(table.shape)
    copy[:] = table
    return copy
