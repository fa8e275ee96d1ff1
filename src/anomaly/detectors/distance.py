"""How far each column lies from its recent level, in units of its usual distance."""

import math
from typing import NamedTuple

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers, NamedArrays

_WINDOW = 256
_SHORT_WINDOW = 7
_SETTLING_WINDOW = 21
_SHIFTED = 4.0
_FEWEST_RESIDUALS = 16
_NORMAL_Q90 = 1.645
_SMOOTH = 0.7
_ROUNDING = 1e-13
_LARGEST_VALUE = 1e300
_LARGEST_DISTANCE = 1e30

# Each column has a ring, and a sorted copy of it, of: its values; their distances from the median;
# their distances from the value before; and the steps by which they left a flat stretch.
_VALUES, _RESIDUALS, _JUMPS, _STEPS = range(4)
_SIZES = (_WINDOW, _WINDOW, _WINDOW, 9)


class Distances(NamedTuple):
    columns: Floats
    """The expected value, the scale and the distance, each by row and column."""
    largest: Floats
    """Each row's largest distance."""

    @property
    def distance(self) -> Floats:
        """0 where a value is missing or its column is too new."""
        distance: Floats = self.columns[2]
        return distance


class RunningDistance:
    """Judges each value by the median of the 256 before it, or of the last 7 when the level has moved.
    A column that moves smoothly is judged by its last value instead.

    It sees how far out a value lies, which a forest cannot. It knows nothing of seasons or of relations
    between columns, and a change that comes gradually is never far from the values before it.
    """

    def __init__(self, arrays: NamedArrays | None = None) -> None:
        self._rings: Floats = np.empty((0, len(_SIZES), _WINDOW))
        self._counts: Integers = np.empty((0, len(_SIZES)), np.int64)
        self._calm: Integers = np.zeros(1, np.int64)  # rows since any constant column last moved
        if arrays:
            self._calm[:] = arrays["calm"]
            self._counts = np.maximum(arrays["counts"], 0).astype(np.int64).reshape(-1, len(_SIZES))
            self._rings = arrays["rings"].astype(float).reshape(*self._counts.shape, _WINDOW)
        self._sorted = np.sort(self._rings)

    def arrays(self) -> NamedArrays:
        return {"rings": self._rings, "counts": self._counts, "calm": self._calm}

    def judge(self, rows: Floats) -> Distances:
        """Judge `rows`, C-ordered with NaN for missing, without learning them."""
        return self._run(rows, False)

    def update(self, rows: Floats) -> Distances:
        """Judge each of `rows`, then learn it."""
        if (new := rows.shape[1] - len(self._rings)) > 0:
            empty = np.full((new, len(_SIZES), _WINDOW), np.nan)
            self._rings, self._sorted = np.vstack([self._rings, empty]), np.vstack([self._sorted, empty])
            self._counts = np.vstack([self._counts, np.zeros((new, len(_SIZES)), np.int64)])
        return self._run(rows, True)

    def start(self, rows: Floats) -> Distances:
        """Learn the first rows, and return the distances that they get from the scales known afterwards.

        The scales that were known earlier are too noisy to stand for the ones that later rows will get.
        """
        self.update(rows)
        again = RunningDistance(self.arrays())
        again._counts[:, _VALUES] = 0
        return again.update(rows)

    def _run(self, rows: Floats, learn: bool) -> Distances:
        found = Distances(np.zeros((3, *rows.shape)), np.zeros(len(rows)))
        _run(self._rings, self._sorted, self._counts, self._calm, rows, learn, *found)
        return found


@kernel
def _run(
    rings: Floats,
    ordered: Floats,
    counts: Integers,
    calm: Integers,
    rows: Floats,
    learn: bool,
    out: Floats,
    largest: Floats,
) -> None:
    """Fill `out` with the expected value, scale and distance of every value in `rows`."""
    for row in range(len(rows)):
        constant_moved = False
        for column in range(min(rows.shape[1], len(rings))):
            ring, order, count = rings[column], ordered[column], counts[column]
            if math.isnan(rows[row, column]):
                continue
            value = min(max(rows[row, column], -_LARGEST_VALUE), _LARGEST_VALUE)
            seen = count[_VALUES]
            if seen:
                last, last_but_one = (
                    ring[_VALUES, (seen - 1) % _WINDOW],
                    ring[_VALUES, max(seen - 2, 0) % _WINDOW],
                )
                least = _quantile(order, count, _STEPS, 0.5) if count[_STEPS] >= 2 else 0.0
                scale = max(_quantile(order, count, _RESIDUALS, 0.9) / _NORMAL_Q90, least)
                jump_scale = max(_quantile(order, count, _JUMPS, 0.9) / _NORMAL_Q90, least)
                expected, recent = _quantile(order, count, _VALUES, 0.5), _recent_median(ring, seen, _SHORT_WINDOW)
                if abs(recent - expected) > _SHIFTED * jump_scale:  # the old level is no excuse for long
                    expected = _recent_median(ring, seen, _SETTLING_WINDOW)
                if abs(recent - expected) > 0.9 * jump_scale and abs(value - recent) < abs(value - expected):
                    expected = recent
                residual, jump = _gap(value, expected), _gap(value, last)

                if 0 < jump_scale < _SMOOTH * scale:
                    expected, scale = last, jump_scale
                    if abs(last - last_but_one) > 3 * scale and abs(value - last_but_one) < jump:
                        expected, scale = last_but_one, 2 * scale  # the way back from a spike
                elif scale == 0:
                    scale = _scale_of_constant(expected, calm[0])
                    constant_moved |= residual > 0
                out[0, row, column], out[1, row, column] = expected, scale
                if count[_RESIDUALS] >= _FEWEST_RESIDUALS:
                    out[2, row, column] = min(_gap(value, expected) / scale, _LARGEST_DISTANCE)
                    largest[row] = max(largest[row], out[2, row, column])

                if learn:
                    if residual > 0 and ring[_RESIDUALS, (count[_RESIDUALS] - 1) % _WINDOW] == 0:
                        _push(ring, order, count, np.int64(_STEPS), residual)
                    _push(ring, order, count, np.int64(_RESIDUALS), residual)
                    _push(ring, order, count, np.int64(_JUMPS), jump)
            if learn:
                _push(ring, order, count, np.int64(_VALUES), value)
        if learn:
            calm[0] = 0 if constant_moved else calm[0] + 1


@kernel
def _push(ring: Floats, order: Floats, count: Integers, kind: np.int64, new: float) -> None:
    """Put `new` in a ring, in place of the oldest once it is full, and keep the sorted copy in step."""
    size = _SIZES[kind]
    slot, held = count[kind] % size, min(count[kind] + 1, size)
    place = held - 1
    if count[kind] >= size:
        place = 0
        for at in range(held - 1):
            place += order[kind, at] < ring[kind, slot]
    while place > 0 and order[kind, place - 1] > new:
        order[kind, place] = order[kind, place - 1]
        place -= 1
    while place < held - 1 and order[kind, place + 1] < new:
        order[kind, place] = order[kind, place + 1]
        place += 1
    order[kind, place] = ring[kind, slot] = new
    count[kind] += 1


@kernel
def _quantile(order: Floats, count: Integers, kind: int, level: float) -> float:
    held = min(count[kind], _SIZES[kind])
    return float(order[kind, int(level * (held - 1))]) if held else 0.0


@kernel
def _gap(value: float, other: float) -> float:
    return abs(value - other) if abs(value - other) > _ROUNDING * abs(other) else 0.0


@kernel
def _scale_of_constant(level: float, calm: int) -> float:
    if level in (0.0, 1.0):
        # A count or a flag: a first step is the stranger, the longer no column has made one.
        return 1 / max(1.0, (calm - 30) / 25)
    return max(1e-3 * abs(level), 1e-300)


@kernel
def _recent_median(ring: Floats, seen: int, window: int) -> float:
    held = min(seen, window)
    median = math.inf
    for candidate in range(seen - held, seen):
        value = ring[_VALUES, candidate % _WINDOW]
        at_most = 0
        for other in range(seen - held, seen):
            at_most += ring[_VALUES, other % _WINDOW] <= value
        if 2 * at_most >= held:
            median = min(median, value)
    return median
