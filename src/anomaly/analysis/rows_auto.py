"""The `auto` method of `rows`: the row as a whole, each of its values, and each relation between its columns.

Every view is put on the scale of a normal deviation by its own tail, so that none drowns the others.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from threading import Lock
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.rows_group import CELLS_AT_ONCE, NORMAL_Q90, Breach, Group, Judgement
from anomaly.detectors.neighbour_distance import neighbour_distances
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.column_relations import Expectation, expectations
from anomaly.stats.core_distance import core_distances
from anomaly.stats.easing import ease
from anomaly.stats.lanes.powers import lane_log
from anomaly.stats.lanes.sweeps import Lanes, Span, summed
from anomaly.stats.rarity import category_rarity, dependence, pair_rarity
from anomaly.stats.sampling import at_most, related_blocks
from anomaly.stats.selection import SLACK, nth_largest
from anomaly.stats.strays import Strays, draw_in, find_strays, stray_errors
from anomaly.stats.taming import logarithmic, straightened, tame
from anomaly.threads import in_threads, run_in_slices

_NORMAL_MEDIAN = 0.6745
_LINEAR_RANGE, _FEW_ROWS = 2.0, 15
_LEAST_DISTANCE, _LEAST_SPREAD = 0.05, 0.1
# The neighbours alone speak for a row between clusters, which the core finds ordinary.
_NEIGHBOURS_LAG = 0.3
# The whole row ranks best. A value or relation overrules it only where far less likely, and then must stand clear.
_ODDS, _GAIN = 300.0, 1.15
# A scale from the reach of nine tenths is as sure as a standard deviation from this share of the rows.
_FREEDOM_PER_ROW, _ODDS_OF_SCALES = 0.64, 50.0
# A relation that many rows break flags none of them, but still ranks them high: up to a ceiling, by their strain.
_CEILING, _LEAST_STRAIN = 4.0, 2.5
_FEWEST_FOR_RELATIONS, _FEWEST_FOR_PAIRS = 20, 100
_SCREENED_ROWS, _LEAST_DEPENDENCE = 2048, 6.0
_NOTABLE, _FARTHEST, _MOST_HARMLESS = 3.0, 1e100, 3


class _Relation(NamedTuple):
    """The fields of a `Breach`, for all rows."""

    target: int
    given: tuple[int, ...]
    deviation: Floats
    expected: Floats
    strain: Floats | None
    """The deviation before taming; None for a line, which the distance from the core already sees."""


def by_views(group: Group) -> Judgement:
    """Strays are judged first. Where they are enough to bend a tail, they are holes to the views."""
    (columns, rows, deviations), kinds = find_strays(group.signed, group.zeros, group.n_fitted, group.features)
    if not len(rows):
        return _by_all_views(group, kinds)
    many = np.bincount(columns)[columns] > _MOST_HARMLESS
    group.signed[columns[many], rows[many]] = np.nan
    found = _by_all_views(group, kinds)
    np.fmax.at(group.signed, (columns, rows), deviations)
    np.fmax.at(found.deviation, rows, deviations)
    return found._replace(apart=[*found.apart, rows])


def _by_all_views(group: Group, kinds: Strays) -> Judgement:
    signed, n_fitted = group.signed, group.n_fitted
    eased = ease(signed, n_fitted)
    if len(kinds.rows):
        eased = eased.copy()
        for at in set(kinds.columns.tolist()):
            draw_in(eased[at], kinds.rows[kinds.columns == at])
    if len(signed) == 1 and not group.codes:
        tame(distances := np.abs(eased[0]), n_fitted)
        np.abs(signed, out=signed)
        return Judgement(distances)
    codes = {at: _renumbered(column) for at, column in group.codes.items()}
    numbers = np.array([at for at in range(len(signed)) if at not in codes], np.int64)
    compressed, breaches = np.empty(signed.shape, np.float32), list[Breach]()
    apart = list[Integers]()
    values, cells = eased.ravel(), compressed.ravel()
    run_in_slices(lambda part: _compress(values[part], cells[part]), len(cells), 2 * CELLS_AT_ONCE, None)
    views: list[Callable[[], tuple[Floats, ...]]] = [
        lambda: (_by_parts(signed, eased, numbers, codes, n_fitted, breaches, apart),),
        lambda: (_by_core(compressed, numbers, n_fitted),),
        partial(_by_neighbours, compressed, n_fitted),  # last, since it is the easiest to share
    ]
    (parts,), (core,), (near, lone) = in_threads(lambda view: view(), views, worthwhile=signed.size > CELLS_AT_ONCE)
    # The whole row goes by the geometric mean of two distances.
    whole = _as_deviations(np.sqrt(np.multiply(near, core, out=core), out=core) if len(numbers) else near, n_fitted)
    np.maximum(whole, lone, out=whole)
    return Judgement(straightened(np.fmax(whole, parts, out=whole), n_fitted), tuple(breaches), apart)


@kernel
def _compress(signed: Floats, out: NDArray[np.float32]) -> None:
    """By the inverse hyperbolic sine."""
    for at in range(len(out)):
        size = abs(signed[at]) / _LINEAR_RANGE
        bent = math.copysign(_LINEAR_RANGE * lane_log(size + math.sqrt(size * size + 1)), signed[at])
        out[at] = bent if size > 0 else size


def _by_parts(
    signed: Floats,
    eased: Floats,
    numbers: Integers,
    codes: dict[int, Integers],
    n_fitted: int,
    breaches: list[Breach],
    apart: list[Integers],
) -> Floats:
    """By each row's oddest value or relation. Adds to `breaches` and `apart`."""
    worst, strain = np.full(signed.shape[1], np.nan), np.full(signed.shape[1], _LEAST_STRAIN)
    merging, long = Lock(), len(worst) > CELLS_AT_ONCE // 8

    def judge_relation(relate: Callable[[], _Relation]) -> Breach:
        relation = relate()
        with merging:
            np.fmax(worst, notable := relation.deviation, out=worst)
            if relation.strain is not None:
                np.fmax(strain, relation.strain, out=strain)
                notable = np.fmax(notable, relation.strain)
        rows = (notable > _NOTABLE).nonzero()[0]
        return Breach(*relation[:2], rows, relation.deviation[rows], relation.expected[rows])

    def judge_column(at: int) -> None:
        if at in codes:
            alone[at] = category_rarity(codes[at], n_fitted).deviation
        else:
            tame(alone[at], n_fitted)

    found = in_threads(
        judge_relation, list(_relations(signed, eased, numbers, codes, n_fitted, apart)), worthwhile=long
    )
    breaches += [breach for breach in found if len(breach.rows)]
    alone = np.abs(eased, out=signed)
    in_threads(judge_column, range(len(alone)), worthwhile=long)
    np.fmax(worst, np.fmax.reduce(alone), out=worst)
    return np.asarray(np.fmax(discounted(worst, len(signed), n_fitted), _CEILING * (1 - _LEAST_STRAIN / strain)))


def discounted(worst: Floats, n_columns: int, n_rows: int | Integers) -> Floats:
    """The largest deviation of any value or relation, on the scale of the whole row's.

    Among many columns of few rows, some get too small a scale by chance, and their deviations follow Student's t.
    """
    freedom = _FREEDOM_PER_ROW * n_rows
    by_scales = freedom * np.expm1(2 * math.log(_ODDS_OF_SCALES * n_columns) / freedom)
    chance = np.maximum(2 * math.log(_ODDS * n_columns), by_scales)
    return np.asarray(_GAIN * np.sqrt(np.maximum(worst**2 - chance, 0.0)))


def _renumbered(codes: Integers) -> Integers:
    seen, places = np.zeros(codes.max() + 2, np.bool_), np.empty(codes.max() + 2, np.int64)
    seen[codes] = True
    present = np.flatnonzero(seen[:-1])
    places[present], places[-1] = np.arange(len(present)), -1
    return places[codes]


def _by_neighbours(columns: NDArray[np.float32], n_fitted: int) -> tuple[Floats, Floats]:
    """A distance that follows clusters, and the deviation that it gives alone."""
    near = neighbour_distances(columns, n_fitted) + _LEAST_DISTANCE
    return near, _as_deviations(near, n_fitted) - _NEIGHBOURS_LAG


def _by_core(columns: NDArray[np.float32], numbers: Integers, n_fitted: int) -> Floats:
    """The distance from the correlated core."""
    if not len(numbers):
        return np.empty(0)
    blocks = [columns[at] if len(at) < len(columns) else columns for at in related_blocks(numbers)]
    found = [core_distances(block, n_fitted) for block in blocks]
    return (found[0] if len(found) == 1 else np.sqrt(np.mean(np.square(found), axis=0))) + _LEAST_DISTANCE


def _as_deviations(distances: Floats, n_fitted: int) -> Floats:
    spare = np.empty(n_fitted + SLACK)
    usual = nth_largest(distances, n_fitted, n_fitted - n_fitted // 2, spare)
    high = nth_largest(distances, n_fitted, n_fitted - 9 * (n_fitted - 1) // 10, spare)
    tame(deviations := _as_if_normal(distances, usual, high, n_fitted), n_fitted)
    return deviations


@kernel
def _as_if_normal(distances: Floats, usual: float, high: float, n_fitted: int) -> Floats:
    slope, deviations = (NORMAL_Q90 - _NORMAL_MEDIAN) / max(high - usual, _LEAST_SPREAD), np.empty(len(distances))
    # Distances are skewed, and few rows cannot show by how much.
    _rescale(distances, 0, usual, slope, _FEW_ROWS / n_fitted, deviations, 0, len(distances))
    return deviations


@summed(0)
def _rescale(distances: Span, usual: Lanes, slope: Lanes, bend: Lanes, deviations: Span) -> None:
    rise = (distances - usual) * slope
    straight = (rise > 0).choose(rise + _NORMAL_MEDIAN, _NORMAL_MEDIAN / usual * distances)
    deviations.write(logarithmic(straight, NORMAL_Q90, bend))


def _relations(
    signed: Floats, eased: Floats, numbers: Integers, codes: dict[int, Integers], n_fitted: int, apart: list[Integers]
) -> Iterator[Callable[[], _Relation]]:
    def of_number(found: Expectation) -> _Relation:
        expected, scale = found.fit()
        involved = [] if eased is signed else [at for at in (found.target, *found.given) if at not in codes]
        deviation = _deviations(signed, eased, np.array(involved, np.int64), found.target, expected, scale)
        strain = None if found.linear else deviation.copy()
        _, rows, sizes = stray_errors(deviation, found.target, signed, n_fitted)
        deviation[rows] = np.nan
        tame(deviation, n_fitted)
        if len(rows):
            deviation[rows] = sizes
            apart.append(rows)
        return _Relation(found.target, found.given, deviation, expected, strain)

    def of_categories(first: int, second: int) -> _Relation:
        pair = pair_rarity(codes[first], codes[second], n_fitted)
        return _Relation(second, (first,), pair.deviation, pair.company, np.sqrt(pair.ratio))

    for block in related_blocks(numbers) if len(numbers) and n_fitted >= _FEWEST_FOR_RELATIONS else ():
        yield from (partial(of_number, found) for found in expectations(signed, block, codes, n_fitted))
    if n_fitted >= _FEWEST_FOR_PAIRS:
        yield from (partial(of_categories, *pair) for pair in _related_categories(codes, n_fitted))


@kernel
def _deviations(
    signed: Floats, eased: Floats, involved: Integers, target: int, expected: Floats, scale: Floats
) -> Floats:
    """Where a heavy tail stretches the values of the `involved` columns, it stretches their errors too."""
    found, values = np.empty(len(expected)), signed[target]
    for row in range(len(found)):
        deviation = abs(values[row] - expected[row]) / scale[row]
        found[row] = _FARTHEST if deviation > _FARTHEST else deviation
    for row in range(len(found) if len(involved) else 0):
        least = np.inf
        for at in involved:
            least = np.minimum(least, np.fmax(abs(eased[at, row]), 1.0) / np.fmax(abs(signed[at, row]), 1.0))
        found[row] *= least
    return found


def _related_categories(codes: dict[int, Integers], n_fitted: int) -> list[tuple[int, int]]:
    """The pairs that depend on each other most, and no more of them than twice the columns."""
    screened = at_most(_SCREENED_ROWS, n_fitted)
    samples = {at: column[screened] for at, column in codes.items()}
    pairs = (pair for block in related_blocks(np.array(list(codes))) for pair in combinations(block.tolist(), 2))
    strengths = {(a, b): dependence(samples[a], samples[b]) for a, b in pairs}
    strongest = sorted(strengths, key=strengths.__getitem__, reverse=True)[: 2 * len(codes)]
    return [pair for pair in strongest if strengths[pair] > _LEAST_DEPENDENCE]
