"""How far each window of a series lies from the windows most like it, in time that grows in line with their number."""

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.windows.axes import FEATURES, PAIRS, Points, principal_axis
from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.folds import marked
from anomaly.stats.lanes.hints import prefetch
from anomaly.stats.lanes.pairs import dot_of_pairs, plus_products, unpaired, within
from anomaly.stats.lanes.vectors import filled, greater, lane, lesser, load, store, where
from anomaly.stats.selection import SLACK, nth_largest

_GROUPS, _QUERIES = 64, 32
_AHEAD = 32
_LEAF, _SAMPLED = 2048, 256
_GOLDEN = 0.6180339887498949
_FAR = -(2**31)
_HALF_SQUARE, _START, _RECORD = range(PAIRS, PAIRS + 3)


@inlined
def nearest_distances(points: Points, starts: Integers, asked: Integers, known: Integers, width: int) -> Floats:
    """For each of the `asked`, the mean distance to three close `known` windows that do not overlap it; else 0.

    Many references are cut in two along their principal axis, again and again, so a distance may be too large.
    The largest matter most, and are sought again among all references.
    """
    table, distances, pending = points.pairs, np.empty(len(starts)), [(asked, known)]
    sample, places = np.empty((_SAMPLED, FEATURES), np.float32), np.empty(2 * _SAMPLED + SLACK)
    rows, axis = np.empty(_SAMPLED, np.int64), np.empty(PAIRS, np.int32)
    for row in asked:
        distances[row] = np.inf
    while pending:
        queries, references = pending.pop()
        if len(references) <= _LEAF or len(queries) <= _QUERIES:
            _search(points, starts, queries, references, width, distances)
            continue
        for at in range(_SAMPLED):  # unevenly, or a season could make them all alike
            jitter = at * _GOLDEN - int(at * _GOLDEN)
            rows[at] = references[int((at + jitter) * len(references) / _SAMPLED)]
            store(sample, at * FEATURES, unpaired(load(table, rows[at] * PAIRS, PAIRS)))
        principal_axis(sample, axis)
        for at in range(_SAMPLED):
            places[at] = _place(table, rows[at], axis)
        middle = int(nth_largest(places, len(rows), _SAMPLED // 2, places[_SAMPLED:]))
        low_queries, high_queries = _sides(table, queries, axis, middle)
        low, high = _sides(table, references, axis, middle)
        pending.append((low_queries, low))
        pending.append((high_queries, high))
    found, doubted = np.empty(len(asked)), 0
    if len(known) > _LEAF and len(asked) > _QUERIES:
        for at in range(len(asked)):
            found[at] = distances[asked[at]]
        bar = nth_largest(found, len(found), 1 + _QUERIES * (1 + (len(asked) > _LEAF)), np.empty(len(found) + SLACK))
        for row in asked:
            rows[doubted] = row
            doubted += distances[row] > bar
        _search(points, starts, rows[:doubted], known, width, distances)
    for at in range(len(asked)):
        found[at] = distances[asked[at]]
    return found


@inlined
def _place(table: NDArray[np.int32], row: int, axis: NDArray[np.int32]) -> int:
    """Along the axis, in few enough bits for a double. Ties go by order."""
    return int((np.int64(dot_of_pairs(load(table, row * PAIRS, PAIRS), load(axis, 0, PAIRS))) >> 10 << 32) + row)


@kernel
def _sides(table: NDArray[np.int32], rows: Integers, axis: NDArray[np.int32], middle: int) -> tuple[Integers, Integers]:
    """The rows that lie under the `middle`, and the others."""
    low, high, lows = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64), 0
    for at in range(len(rows)):
        prefetch(table, rows[np.uint64(min(at + _AHEAD, len(rows) - 1))] * PAIRS)
        low[np.uint64(lows)] = high[np.uint64(at - lows)] = row = rows[at]
        lows += _place(table, row, axis) < middle
    return low[:lows], high[: len(rows) - lows]


@kernel
def _search(points: Points, starts: Integers, asked: Integers, known: Integers, width: int, distances: Floats) -> None:
    """A query to a lane. Of references that are consecutive in time one counts, so the three tend to lie apart.

    The closest has the greatest product with the query, less half its own square. `distances` only fall.
    """
    table, count = points.pairs, len(known) if len(asked) else 0
    depth, records = (count + _GROUPS - 1) // _GROUPS, np.empty((count, _RECORD), np.int32)
    lanes, means = np.empty((_RECORD + 3) * _QUERIES, np.int32), np.empty(_QUERIES)
    for at in range(count):
        prefetch(table, known[np.uint64(min(at + _AHEAD, count - 1))] * PAIRS)
        own = load(table, known[at] * PAIRS, PAIRS)
        store(records, at * _RECORD, own)
        records[at, _HALF_SQUARE], records[at, _START] = -(dot_of_pairs(own, own) >> 1), starts[np.uint64(known[at])]
    for block in range(0, len(asked), _QUERIES):
        some = asked[block : block + _QUERIES]
        for at in range(len(some)):
            query, own = np.uint64(some[at]), load(table, some[at] * PAIRS, PAIRS)
            lanes[PAIRS * _QUERIES + at], lanes[(PAIRS + 1) * _QUERIES + at] = starts[query], dot_of_pairs(own, own)
            for pair in range(PAIRS):
                lanes[pair * _QUERIES + at] = lane(own, pair)
            lanes[_RECORD * _QUERIES + at] = (lanes[(PAIRS + 1) * _QUERIES + at] + 1) >> 1
        start, equal = load(lanes, PAIRS * _QUERIES, _QUERIES), load(lanes, _RECORD * _QUERIES, _QUERIES)
        one = two = three = far = filled(start, _FAR)
        for group in range(0, count, max(depth, 1)):
            best = far
            for at in range(np.uint64(group), np.uint64(min(group + depth, count))):
                total, place = filled(far, records[at, _HALF_SQUARE]), records[at, _START]
                for pair in range(PAIRS // 2):
                    total = plus_products(total, load(lanes, pair * _QUERIES, _QUERIES), records[at, pair])
                if points.size == FEATURES:
                    for pair in range(PAIRS // 2, PAIRS):
                        total = plus_products(total, load(lanes, pair * _QUERIES, _QUERIES), records[at, pair])
                best = where(within(start, place, width), best, greater(best, total))
            three, two, one = greater(three, lesser(two, best)), greater(two, lesser(one, best)), greater(one, best)
            if not marked(three < equal):  # all have three equals, as on a flat line
                break
        for rank, closest in enumerate((one, two, three)):
            store(lanes, (_RECORD + rank) * _QUERIES, closest)
        for at in range(_QUERIES):
            lengths = found = np.float32(0)
            for rank in range(_RECORD, _RECORD + 3):
                near, square = lanes[rank * _QUERIES + at], lanes[(PAIRS + 1) * _QUERIES + at]
                lengths += np.sqrt(np.float32(max(square - 2 * near, 0))) * np.float32(near > _FAR)
                found += np.float32(near > _FAR)
            means[at] = lengths / max(found, np.float32(1))
        for at in range(len(some)):
            distances[np.uint64(some[at])] = min(distances[np.uint64(some[at])], points.unit * means[at])
