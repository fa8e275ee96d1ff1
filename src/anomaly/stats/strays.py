"""Values that are no part of their column's tail: a few beyond a wide gap, or of the wrong sign.

Left in, they would pass for a heavy tail, and hide both themselves and lesser faults.
`signed` has a row of deviations from the median for each column, and `zeros` has where 0 lies on each one's scale.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.far_heaps import LARGEST_SHARE, heaped
from anomaly.stats.lanes.formulas import extremes
from anomaly.stats.lanes.hints import compile_small
from anomaly.stats.selection import SLACK, keep_between
from anomaly.stats.telltales import look_faulty
from anomaly.threads import run_in_slices

_MOST_APART, _MOST_NEGATIVE, _FEWEST_FOR_GAP = 0.05, 0.005, 100
# A gap starts past nine tenths of the values, and spans a factor. Values from a menu come in heaps, and in wide steps.
_BULK, _WIDE, _WIDE_TOWARDS_ZERO, _WIDE_AFTER_HEAP, _HEAP = 1.6, 3.0, 10.0, 20.0, 5
# So many values before a gap show how the tail thins out. It is taken for no lighter than these Pareto shapes.
_WITNESSES, _LEAST_SHAPE, _LEAST_SHAPE_AT_ZERO = 20, 0.25, 0.005
_CHANCE_OF_GAP, _CHANCE_OF_SIGN, _CHANCE_OF_SIGN_PER_ROW = 1e-3, 0.05, 2.5e-4
_LEAST_GAP = 2.0  # about the least count times log of the factor that `_past_gap` accepts
_STEEPEST_STEP = 100  # how many times commoner than the next a whole number may be
_LAST_WITNESS, _FOR_THE_SIGN, _FARTHEST = 2.5, 4.0, 1e100  # in normal deviations
_FEWEST_OF_A_KIND, _SHARE_OF_A_KIND, _LONGEST_MENU = 3, 0.25, 12
_FEWEST_DRAWN_IN, _ALWAYS_RARE = 10, 30
_MOST_IN_BASELINE = 5  # more are what it calls normal
_CELLS_FOR_A_THREAD = 1 << 18
_ABOVE, _BELOW, _TOWARDS_ZERO, _NEGATIVE = range(4)


class Strays(NamedTuple):
    """By cell."""

    columns: Integers
    rows: Integers
    deviations: Floats

    def only(self, chosen: NDArray[np.bool_]) -> "Strays":
        return Strays(self.columns[chosen], self.rows[chosen], self.deviations[chosen])


_NONE = Strays(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


def find_strays(
    signed: Floats, zeros: Floats, n_fitted: int, given: Callable[[], list[Floats]]
) -> tuple[Strays, Strays]:
    """By what the first `n_fitted` rows show; and apart, those of a kind. A column whose zero is NaN has none.

    `given` gives the columns in their own units.
    """
    edges, found, given = np.empty((len(signed), 4)), [], cache(given)

    def look(columns: slice) -> None:
        edges[columns] = _edges(signed[columns], zeros[columns], n_fitted)

    run_in_slices(look, len(signed), _CELLS_FOR_A_THREAD // signed.shape[1], None)
    for at, side in zip(*edges.nonzero(), strict=True):
        column, zero = signed[at], zeros[at]
        if side == _NEGATIVE:
            rows, deviations = _of_wrong_sign(column, zero, n_fitted, len(signed))
        else:
            if side == _TOWARDS_ZERO:
                column = np.divide(zero, zero - column, out=np.zeros(len(column)), where=column > zero)
            rows, deviations = _past_gap(-column if side == _BELOW else column, edges[at, side], n_fitted, len(signed))
        if len(rows):
            found.append(Strays(np.full(len(rows), at), rows, deviations))
    if not found:
        return _NONE, _NONE
    strays, kinds = _parted(Strays(*map(np.concatenate, zip(*found, strict=True))), signed, n_fitted)
    for at in set(strays.columns.tolist()):
        own = strays.columns == at
        if _are_common(strays.rows[own], n_fitted) and not look_faulty(given()[at], strays.rows[own]):
            strays = strays.only(~own)
    return strays, kinds


def stray_errors(errors: Floats, target: int, signed: Floats, n_fitted: int) -> Strays:
    """Among the sizes of a relation's errors in the column `target`."""
    if not (edge := _edge(errors, n_fitted, _BULK, np.inf, 0.0)):
        return _NONE
    rows, deviations = _past_gap(errors, edge, n_fitted, len(signed))
    strays = _parted(Strays(np.full(len(rows), target), rows, deviations), signed, n_fitted)[0]
    return _NONE if _are_common(strays.rows, n_fitted) else strays


def stray_heap(scores: Floats, sizes: Floats, resolution: float) -> Integers:
    """The rows of a far heap of `scores`, less those that are a kind of their own, or far by a step of a menu.

    `sizes` says how far out each value is.
    """
    if not len(rows := heaped(scores, resolution)):
        return rows
    farthest = np.nanargmax(sizes[:, rows], axis=0)
    menus = [at for at in set(farthest.tolist()) if _is_menu(sizes[at])]
    return _parted(Strays(farthest, rows, scores[rows]).only(~np.isin(farthest, menus)), sizes, len(scores))[0].rows


def draw_in(values: Floats, rows: Integers) -> None:
    """Shrink the values of a kind with many rows, so that only one that is far for its kind stays far."""
    for side in (rows[values[rows] > 0], rows[values[rows] < 0]):
        if len(side) >= _FEWEST_DRAWN_IN:
            values[side] /= max(float(np.median(np.abs(values[side]))) / _BULK, 1.0)


def _are_common(rows: Integers, n_fitted: int) -> bool:
    """Then they may well be the way of the table, as a price tier or a discount is."""
    return bool(np.count_nonzero(rows < n_fitted) > max(LARGEST_SHARE * n_fitted, _ALWAYS_RARE))


def _is_menu(values: Floats) -> bool:
    """The first few values mostly show that it is none."""
    return all(len(set(some[some == some].tolist())) <= _LONGEST_MENU for some in (values[: 4 * _LONGEST_MENU], values))


@kernel
def _edges(signed: Floats, zeros: Floats, n_fitted: int) -> Floats:
    """A quick first look. By column and side: the `_edge`, or 1 for a few negative values; else 0."""
    compile_small()
    edges, length, negatives = np.zeros((len(signed), 4)), signed.shape[1], np.empty(n_fitted + SLACK)
    for at in range(len(signed)):
        column, zero = signed[at], zeros[at]
        if zero != zero:
            continue
        high, low = extremes(signed, at * length, length)
        if high > _WIDE * _BULK:
            edges[at, _ABOVE] = _edge(column, n_fitted, _BULK, np.inf, 0.0)
        if low > _WIDE * _BULK:
            edges[at, _BELOW] = _edge(column, n_fitted, -np.inf, -_BULK, 0.0)
        if zero <= 0 and -low < zero * (1 - 1 / (_WIDE_TOWARDS_ZERO * _BULK)):
            count = keep_between(column, n_fitted, -np.inf, zero, negatives) if -low < zero else 0
            placeholder = count <= _MOST_APART * n_fitted and extremes(negatives, 0, count)[0] == -low
            if placeholder or count <= 1 + _MOST_NEGATIVE * n_fitted:
                edges[at, _TOWARDS_ZERO] = _edge(column, n_fitted, zero, zero * (1 - 1 / _BULK), zero)
                edges[at, _NEGATIVE] = -low < zero
    return edges


@kernel
def _edge(column: Floats, n_fitted: int, low: float, high: float, zero: float) -> float:
    """Of the values between `low` and `high`, the last distance before a wide gap with few beyond it; else 0.

    Given a `zero`, a distance is how many times smaller than the median a value is.
    """
    compile_small()
    top = np.empty(n_fitted + SLACK)
    count, edge, in_heap = keep_between(column, n_fitted, low, high, top), max(low, _BULK), False
    spare = np.empty(count + SLACK)
    for at in range(count):
        top[at] = zero / (zero - top[at]) if zero else abs(top[at])
    while count and n_fitted >= _FEWEST_FOR_GAP:
        wide = _WIDE_TOWARDS_ZERO if zero else _WIDE_AFTER_HEAP if in_heap else _WIDE
        beyond = keep_between(top, count, wide * edge, np.inf, spare)
        if not beyond:
            break
        nearest = -extremes(spare, 0, beyond)[1]
        if beyond == count <= _MOST_APART * n_fitted and count * np.log(nearest / edge) > _LEAST_GAP:
            return edge
        near = keep_between(top, count, 0.0, nearest, spare)
        edge = extremes(spare, 0, near)[0] if near else nearest
        in_heap = keep_between(top, count, edge * (1 - 1e-15), edge * (1 + 1e-15), spare) >= _HEAP
        count = keep_between(top, count, edge, np.inf, top)
    return 0.0


def _past_gap(distances: Floats, edge: float, n_fitted: int, n_columns: int) -> tuple[Integers, Floats]:
    """Rows and deviations, past the first gap from `edge` on that is far wider than the tail before it would leave."""
    fitted, rows = np.abs(distances[:n_fitted]), np.flatnonzero(distances > _WIDE * edge)
    inner, count = fitted[(fitted > 0) & (fitted <= edge)], int(rows.searchsorted(n_fitted))
    nearest = distances[rows[:count]].min()
    few = count <= _MOST_APART * np.count_nonzero(fitted >= 0) and not _vouched_for(count, n_fitted, len(distances))
    if few and len(inner) > max(_WITNESSES, 3 * count):
        last = _largest(inner)
        shape = max(_thinning(np.log(last), int(np.count_nonzero(fitted > edge))), _LEAST_SHAPE)
        if count * np.log(nearest / edge) / shape > _least_gap(_CHANCE_OF_GAP / n_columns, count):
            return rows, np.minimum(distances[rows], _FARTHEST * last[-1]) / last[-1] * _LAST_WITNESS
    edge = _edge(distances, n_fitted, nearest / 2, np.inf, 0.0)
    return _past_gap(distances, edge, n_fitted, n_columns) if edge else _NONE[1:]


def _of_wrong_sign(column: Floats, zero: float, n_fitted: int, n_columns: int) -> tuple[Integers, Floats]:
    """Rows and deviations. None if the lowest of the other values trail off through 0."""
    fitted, rows = column[:n_fitted], np.flatnonzero(column < zero)
    if len(inner := -fitted[fitted >= zero]) < 2 * _WITNESSES:
        return _NONE[1:]
    last, count, distances = np.maximum(_largest(inner), 0.0), int(rows.searchsorted(n_fitted)), -column[rows]
    edge = last[0]
    if np.count_nonzero(inner == edge) < _STEEPEST_STEP * count:  # whole numbers may well go one step further
        edge += edge - inner[inner < edge].max(initial=-np.inf)
    shape = max(_thinning(np.log1p(last), count), _LEAST_SHAPE_AT_ZERO)
    gaps = max(count, 1) * (np.log1p(distances) - np.log1p(edge)) / shape
    far = gaps > _least_gap(min(_CHANCE_OF_SIGN, _CHANCE_OF_SIGN_PER_ROW * n_fitted / n_columns), max(count, 1))
    far &= far[:count].all() and not _vouched_for(count, n_fitted, len(column))
    return rows[far], np.maximum(distances[far], _FOR_THE_SIGN + np.sqrt(2 * gaps[far]))


def _vouched_for(count: int, n_fitted: int, n_rows: int) -> bool:
    return n_fitted < n_rows and count > _MOST_IN_BASELINE


def _largest(values: Floats) -> Floats:
    return np.sort(np.partition(values, -_WITNESSES - 1)[-_WITNESSES - 1 :])[::-1]


def _thinning(descending: Floats, n_beyond: int) -> float:
    """The scale of an exponential tail, in which the gap under the k-th largest value is about that over k."""
    return float(((descending[:-1] - descending[1:]) * (n_beyond + np.arange(1, _WITNESSES + 1))).mean())


def _least_gap(chance: float, count: int) -> float:
    """In units of such a gap, whose scale is only an estimate. A mistake about more rows must be rarer."""
    return float(_WITNESSES * ((count**2 / chance) ** (1 / _WITNESSES) - 1))


def _parted(strays: Strays, signed: Floats, n_fitted: int) -> tuple[Strays, Strays]:
    """The rest, and the rows of a kind of their own: many that share their value in another column have a stray too.

    Most values of that column must repeat, or a second placeholder in the same rows would excuse the first.
    """
    rows, places = np.unique(strays.rows, return_inverse=True)
    count, of_a_kind = int(rows.searchsorted(n_fitted)), np.zeros(len(rows), np.bool_)
    theirs = signed[:, rows]
    theirs[strays.columns, places] = np.nan
    ordered, skip = np.sort(theirs[:, :count]), _FEWEST_OF_A_KIND - 1
    repeated = ordered[:, skip:] == ordered[:, :-skip]
    for at in np.flatnonzero(repeated.any(axis=1)).tolist():
        column = np.sort(signed[at, :n_fitted])
        if 2 * np.count_nonzero(column[1:] == column[:-1]) > np.count_nonzero(column == column):
            own, every = (_copies(theirs[at], among) for among in (ordered[at], column))
            of_a_kind |= (own >= _FEWEST_OF_A_KIND) & (own > (_SHARE_OF_A_KIND + count / n_fitted) * every)
    return strays.only(~of_a_kind[places]), strays.only(of_a_kind[places])


def _copies(values: Floats, ordered: Floats) -> Integers:
    return np.where(np.isnan(values), 0, ordered.searchsorted(values, "right") - ordered.searchsorted(values))
