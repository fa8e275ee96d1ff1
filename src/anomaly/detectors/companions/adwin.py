"""Adaptive windowing: a window that grows while its mean holds, and drops its older part when it does not."""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.companions.monitor import LONGEST, Monitor, are_counts, squarable
from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.lanes.hints import borrowed
from anomaly.stats.settings import positive, whole

# A feature's cells: a header, then its buckets from the oldest, each at an offset that `_END` bounds.
_SEEN, _END, _WIDTH, _SCORE, _FLOOR, _CEILING, _FIRST = range(7)
_COUNT, _MEAN, _SQUARES, _LOW, _HIGH, _BUCKET = range(6)
_BUCKETS_OF_A_SIZE = 5
_WARM_UP = 32
_RECORD_LIFE = 256  # values, after which a record that nothing came near is forgotten


class AdwinResult(NamedTuple):
    score: Floats  # at the latest check, the largest gap between older and newer means, over its bound
    alarm: NDArray[np.bool_]
    width: Floats  # values in the window after this row: how far back the present mean holds


class Adwin(Monitor):
    """Alarms when some older part of a window differs in mean from the rest (Bifet and Gavalda, 2007).

    The paper's bound is for values in [0, 1]; here the window's own range stands for that interval, so units do
    not matter. A record high or low enters as the previous record, which keeps a lone absurd value out.
    An alarm drops all before the strongest cut, and the bucket after it, in which the change may lie.

    Args:
        delta: The confidence of each check, in (0, 1]. Less gives fewer false alarms, and later true ones.
        check_every: Values between checks. Only a check can alarm.
        max_window: The most values in the window. Memory grows with its logarithm.

    Example:
        >>> errors = np.random.default_rng(0).random(2000) < np.repeat([0.1, 0.5], 1000)
        >>> (alarm,) = np.flatnonzero(Adwin().update(errors).alarm)
        >>> bool(1000 < alarm < 1100)
        True
    """

    _KIND = "Adwin"
    _RULES: ClassVar = {"delta": positive(1), "check_every": whole(1, LONGEST), "max_window": whole(_WARM_UP, 10**12)}

    def __init__(self, delta: float = 0.002, check_every: int = 8, max_window: int = 10_000) -> None:
        self.delta = delta
        self.check_every = check_every
        self.max_window = max_window

    def update(self, X: Any) -> AdwinResult:
        """Judge each row against the window, then cut it. Results are [n, d]; a first 1-D input is one column."""
        return self._update(_run, AdwinResult, X)

    def _cells(self) -> int:
        return _FIRST + _BUCKET * (_BUCKETS_OF_A_SIZE * int(self.max_window).bit_length() + 1)

    def _is_sound(self, memory: Floats) -> bool:
        used, counts = memory[:, _END] / _BUCKET, memory[:, _FIRST + _COUNT :: _BUCKET]
        if not (are_counts(memory[:, _SEEN]) and are_counts(used, counts.shape[1] - 1) and are_counts(counts)):
            return False
        return bool((counts.sum(axis=1, where=np.arange(counts.shape[1]) < used[:, None]) == memory[:, _WIDTH]).all())


@kernel
def _run(
    settings: Floats, memory: Floats, rows: Floats, scores: Floats, alarms: NDArray[np.bool_], widths: Floats
) -> None:
    memory = borrowed(memory)
    delta, check_every, max_window = settings[0], int(settings[1]), settings[2]
    for row in range(len(rows)):
        for feature in range(len(memory)):
            cells, value = memory[feature], rows[row, feature]
            scores[row, feature], alarms[row, feature] = math.nan, False
            if not math.isnan(value):
                cells[_SEEN] += 1
                seen = int(cells[_SEEN])
                value = _within_records(cells, squarable(value), seen)
                if seen > 2:
                    _append(cells, value)
                if cells[_WIDTH] > max_window or _FIRST + cells[_END] == len(cells):
                    _drop_before(cells, _FIRST + _BUCKET)
                if seen > _WARM_UP:
                    if seen % check_every == 0 or seen == _WARM_UP + 1:
                        alarms[row, feature] = _check(cells, delta)
                    scores[row, feature] = cells[_SCORE]
                if seen % _RECORD_LIFE == 0:
                    cells[_FLOOR], cells[_CEILING] = _extremes(cells)
            widths[row, feature] = cells[_WIDTH]


@inlined
def _within_records(cells: Floats, value: float, seen: int) -> float:
    floor, ceiling = (cells[_FLOOR], cells[_CEILING]) if seen > 1 else (value, value)
    cells[_FLOOR], cells[_CEILING] = min(floor, value), max(ceiling, value)
    return float(min(max(value, floor), ceiling))


@inlined
def _append(cells: Floats, value: float) -> None:
    """Add a bucket of one value. While a size has one bucket too many, its oldest two become one."""
    end = _FIRST + int(cells[_END])
    cells[end + _COUNT], cells[end + _SQUARES] = 1.0, 0.0
    cells[end + _MEAN] = cells[end + _LOW] = cells[end + _HIGH] = value
    older, size = end - _BUCKETS_OF_A_SIZE * _BUCKET, 1.0
    end += _BUCKET
    while older >= _FIRST and cells[older + _COUNT] == size:
        newer = older + _BUCKET
        gap = cells[newer + _MEAN] - cells[older + _MEAN]
        cells[older + _COUNT] += cells[newer + _COUNT]
        cells[older + _MEAN] += gap / 2
        cells[older + _SQUARES] += cells[newer + _SQUARES] + gap * gap * size / 2
        cells[older + _LOW] = min(cells[older + _LOW], cells[newer + _LOW])
        cells[older + _HIGH] = max(cells[older + _HIGH], cells[newer + _HIGH])
        end -= _BUCKET
        for cell in range(newer, end):
            cells[cell] = cells[cell + _BUCKET]
        older, size = older - _BUCKETS_OF_A_SIZE * _BUCKET, 2 * size
    cells[_END] = end - _FIRST
    cells[_WIDTH] += 1


@kernel
def _drop_before(cells: Floats, start: int) -> None:
    for bucket in range(_FIRST, start, _BUCKET):
        cells[_WIDTH] -= cells[bucket + _COUNT]
    cells[_END] -= start - _FIRST
    for cell in range(int(cells[_END])):
        cells[_FIRST + cell] = cells[start + cell]


@kernel
def _extremes(cells: Floats) -> tuple[float, float]:
    low, high = cells[_FIRST + _LOW], cells[_FIRST + _HIGH]
    for bucket in range(_FIRST, _FIRST + int(cells[_END]), _BUCKET):
        low, high = min(low, cells[bucket + _LOW]), max(high, cells[bucket + _HIGH])
    return low, high


@kernel
def _check(cells: Floats, delta: float) -> bool:
    """Score the cut after each bucket by Bernstein's bound, and make the strongest if it passes 1."""
    end, width, origin = _FIRST + int(cells[_END]), cells[_WIDTH], cells[_FIRST + _MEAN]
    total = squares = 0.0
    for bucket in range(_FIRST, end, _BUCKET):
        gap = cells[bucket + _MEAN] - origin  # so that a large offset costs no precision
        total += cells[bucket + _COUNT] * gap
        squares += cells[bucket + _SQUARES] + cells[bucket + _COUNT] * gap * gap
    low, high = _extremes(cells)
    mean, surprise = total / width, math.log(2 * math.log(width) / delta)
    # The gap and its bound are both multiplied by older * newer / width, which leaves one division a cut.
    spread, reach = 2 * surprise * (squares / width - mean * mean) / width, 2 / 3 * surprise * (high - low)
    older = excess = best = 0.0
    cut = _FIRST
    for bucket in range(_FIRST, end - _BUCKET, _BUCKET):
        older += cells[bucket + _COUNT]
        excess += cells[bucket + _COUNT] * (cells[bucket + _MEAN] - origin - mean)
        score = abs(excess) / (math.sqrt(spread * older * (width - older)) + reach)
        if score > best:
            best, cut = score, bucket + _BUCKET
    cells[_SCORE] = best
    if best > 1:
        _drop_before(cells, min(cut + _BUCKET, end - _BUCKET))
        cells[_FLOOR], cells[_CEILING] = _extremes(cells)
    return best > 1
