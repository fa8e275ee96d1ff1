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

from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.aligned import aligned_rows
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
_STRETCHES = tuple(pairwise((0, 64, 96, len(NODES))))  # of nodes: most series need only the first

TINY = 1e-300
_OUTLIER_WEIGHT = 0.08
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
    places: Floats | None = None
    """Those of the top scores among the nodes, if the curves are for them."""

    def survival(self, descending: Floats) -> Floats:
        """For the scores of each row that are in its tail, and perhaps some more."""
        if (places := self.places) is None:
            width = (descending > self.threshold[:, None]).sum(axis=1).max() + 1
            places = _places(np.maximum(descending[:, :width] - self.threshold[:, None], 0.0), self.unit)
        cells, fraction = _cells(places, len(NODES))
        curves = self.log_survival.ravel()
        below = curves.take(cells)
        return np.asarray(np.exp(below + fraction * (curves[1:].take(cells) - below)))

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
    threshold = np.where(counts > 0, descending[rows, top], np.inf)
    excesses = np.maximum(descending[:, : top.max() + 1] - threshold[:, None], 0.0)
    above = excesses > 0
    size = above.sum(axis=1)
    mostly_ties = 2 * (excesses[:, :-1] - excesses[:, 1:] > 1e-9).sum(axis=1) < top
    medians = excesses[rows, (size - 1) // 2] / 2 + excesses[rows, size // 2] / 2
    if len(few := (size < _FEWEST_EXCESSES).nonzero()[0]):
        medians[few] = _padded_medians(excesses[few], resolution or _smallest_steps(descending[few]))
    unit = np.maximum(medians / 0.7, np.where(mostly_ties, resolution + TINY, resolution / 100 + TINY))

    places = _places(excesses, unit)
    width = int(places[:, 0].max()) + 2
    cells, fraction = _cells(places, width)
    histogram = np.bincount(cells.ravel(), (above - fraction).ravel(), len(rows) * width)
    histogram[1:] += np.bincount(cells.ravel(), fraction.ravel(), len(histogram))[:-1]
    floors = np.full(len(rows), -np.inf) if alpha is None else np.log(alpha * np.maximum(counts, 1) / (size + 1))
    log_survival, size_classes = np.empty((len(rows), len(NODES))), np.rint(2 * np.log2(np.maximum(size, 1)))
    for size_class in set(size_classes.tolist()):
        alike = (size_classes == size_class).nonzero()[0]
        log_likelihood, *stretches = _tables(size_class, leave_out)
        weights, lowest = _weights(product(histogram.reshape(-1, width)[alike], log_likelihood)), np.zeros((1, 1))
        for (start, stop), sides in zip(_STRETCHES, stretches, strict=True):
            sums = product(weights, sides)
            curves = np.minimum(np.log(sums[:, : stop - start] / sums[:, stop - start :]), lowest)
            log_survival[alike, start:stop] = np.minimum.accumulate(curves, axis=1, out=curves)
            log_survival[alike, stop:] = curves[:, -1:]
            going = ((places[alike, 0] >= stop - 1) | (curves[:, -1] >= floors[alike])).nonzero()[0]
            if not len(going):
                break
            alike, weights, lowest = alike[going], weights[going], curves[going, -1:]
    return Tails(threshold, unit, size, log_survival, places if leave_out else None)


def _weights(logs: Floats) -> Floats:
    """Of the grid's cells. Overwrites their log likelihoods."""
    logs += _LOG_PRIOR
    logs -= logs.max(axis=1, keepdims=True)
    return np.asarray(np.exp(np.maximum(logs, _LEAST_LOG_WEIGHT, out=logs), out=logs))


@lru_cache(maxsize=12)
def _tables(size_class: float, leave_out: bool) -> list[Floats]:
    """Log likelihoods by node and cell. Then for each stretch, by cell, what is averaged above and below the line."""
    size = 2 ** (size_class / 2)
    scales = np.exp(_SCALE_STEPS * min(1.0, 5 / math.sqrt(size + 1))) * _EQUAL_MEDIANS
    log_growth = np.log(np.maximum(1 + np.expm1(NODES)[:, None] * (_SHAPES / scales), TINY))
    # The floor keeps products clear of denormal numbers, which are slow.
    survival = np.exp(np.maximum(log_growth / -_SHAPES, -600.0))
    # Both densities are times 1 + excess, which changes no weight and keeps them in range.
    pareto = np.exp(np.maximum(log_growth * (-1 - 1 / _SHAPES) + NODES[:, None], -600.0)) / scales
    likelihood = pareto + _OUTLIER_WEIGHT / size
    sides = np.array([survival, np.ones_like(survival)]) / (likelihood if leave_out else 1.0)
    return [np.log(likelihood), *(_aligned(np.vstack(sides[:, start:stop]).T) for start, stop in _STRETCHES)]


def _places(excesses: Floats, unit: Floats) -> Floats:
    """Among the nodes, and short of the last. All but the farthest are evenly spaced, and need no search."""
    with np.errstate(over="ignore"):
        nodes = np.log1p(excesses / unit[:, None])
    places = np.minimum(nodes / 0.03, 76 + 8 * nodes)
    if places[:, 0].max() > _FIRST_FAR_NODE:
        far = places > _FIRST_FAR_NODE
        places[far] = np.minimum(np.interp(nodes[far], NODES, _PLACES), len(NODES) - 1 - 1e-12)
    return np.asarray(places)


def _cells(places: Floats, width: int) -> tuple[Integers, Floats]:
    """In rows of `width` nodes, the one at or below each place; and the fraction of the way to the next."""
    nodes = np.floor(places)
    return (nodes + np.arange(0.0, len(places) * width, width)[:, None]).astype(np.int64), places - nodes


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
