"""One strangeness for each row, from the distances of its windows in every view, width and column."""

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.windows.strangeness import Scores
from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.selection import SLACK, nth_largest, quantile

_WIDTH_POWER = 0.25  # narrow windows peak higher by chance, having more tries
_SWITCH_WEIGHT = 0.02
_BASELINE_WEIGHT = 0.5  # of the rows that are known to be mostly normal
_HALO, _HALO_ROWS = 0.1, 150


class Vote(NamedTuple):
    """Of one column, or the sum of several."""

    squares: Floats
    weight: float
    contrast: float
    """The log of how many times the median distance the largest is, spikes aside."""

    def plus(self, other: "Vote") -> "Vote":
        return Vote(self.squares + other.squares, self.weight + other.weight, max(self.contrast, other.contrast))

    def stands_out(self) -> bool:
        """Whether any window does, more than in noise."""
        return self.contrast >= 0.25 + 0.04 * math.log(len(self.squares))


def column_votes(scores: list[Scores], spikes: NDArray[np.bool_], switches: NDArray[np.bool_]) -> list[Vote]:
    """For each series. Views count alike. A width counts by how far its peak stands out, and a column by its peaks.

    A switch, a column of 0 and 1, counts for little: any rare flip makes a window that has no match.
    """
    views, widths, starts, distances, (lengths, *_) = zip(*scores, strict=True)
    sets = np.array([list(map(views.index, views)), widths, list(accumulate(map(len, starts)))])
    weights, contrasts, squares = np.where(switches, _SWITCH_WEIGHT, 1.0), np.empty(len(spikes)), np.zeros(spikes.shape)
    _vote(sets, np.concatenate(starts), np.hstack(distances), lengths, spikes, squares, weights, contrasts)
    own = (row[:length] for row, length in zip(squares, lengths.tolist(), strict=True))
    return list(map(Vote, own, weights.tolist(), contrasts.tolist()))


@kernel
def _vote(
    sets: Integers,
    all_starts: Integers,
    all_distances: Floats,
    lengths: Integers,
    spikes: NDArray[np.bool_],
    squares: Floats,
    shares: Floats,
    contrasts: Floats,
) -> None:
    """For each set of scores, `sets` has the first set of its view, its width, and where it ends in the next two."""
    n = spikes.shape[1]
    room, spare, before = np.zeros(n), np.empty((2, n + SLACK)), np.zeros(n + 1, np.int64)
    starts, distances = np.empty(n, np.int64), np.empty(n)
    for series in range(len(spikes)):
        n = lengths[series]
        curves, total = room[:n], squares[series][:n]
        for row in range(n):
            before[row + 1] = before[row] + spikes[series, row]
        height, logs, count, n_logs, n_views = 0.0, 0.0, 0, 0, 0
        for view in range(sets.shape[1]):
            weights = 0.0
            for at in range(sets.shape[1]):
                width, kept = sets[1, at], 0
                for place in range(sets[2, at - 1] if at else 0, sets[2, at] if sets[0, at] == view else 0):
                    starts[np.uint64(kept)] = min(all_starts[np.uint64(place)], n - width)
                    distances[np.uint64(kept)] = distance = all_distances[series, np.uint64(place)]
                    kept += not math.isnan(distance)
                if kept:
                    peak, weight = _add_curve(starts[:kept], distances[:kept], width, curves, spare)
                    height, weights, count = height + peak, weights + weight, count + 1
                    log = _log_contrast(starts[:kept], distances[:kept], width, before, spare)
                    if not math.isnan(log):
                        logs, n_logs = logs + log, n_logs + 1
            n_views += weights > 0
            for row in range(n if weights else 0):
                total[row], curves[row] = total[row] + curves[row] * (1 / weights), 0.0
        weight = shares[series] * height / count / (quantile(total, 1.0, spare[0]) / n_views + 1e-9) if count else 0.0
        for row in range(n if count else 0):
            total[row] = (weight / n_views * total[row]) ** 2
        shares[series], contrasts[series] = weight * weight, logs / n_logs if n_logs else math.inf


def joint_strangeness(vote: Vote, baseline: int) -> Floats:
    """About 1 at the edge of the ordinary."""
    curve = np.sqrt(vote.squares / (vote.weight + 1e-300))
    curve[:baseline] *= _BASELINE_WEIGHT
    # An event seldom ends where it stops being plain to see, so rows near a peak outrank weak peaks elsewhere.
    tops, span, width = _mirrored(curve), 1, 2 * _HALO_ROWS + 1
    while span < width:
        step = min(span, width - span)
        tops, span = np.maximum(tops[:-step], tops[step:]), span + step
    sums = np.append(0.0, _mirrored(tops).cumsum())
    return np.asarray(curve + _HALO / width * (sums[width:] - sums[:-width]))


def _mirrored(curve: Floats) -> Floats:
    return np.concatenate([curve[_HALO_ROWS - 1 :: -1], curve, curve[: -_HALO_ROWS - 1 : -1]])


@inlined
def _add_curve(starts: Integers, distances: Floats, width: int, curves: Floats, spare: Floats) -> tuple[float, float]:
    """Add how far out each row's windows lie. Gives the height of the peak, and the weight that the curve got.

    A row has the mean distance of the windows that hold it; the median distance where none does.
    That changes only where a window starts or stops, so the curve is kept as steps.
    """
    n, total, opened, closed, usual = len(curves), 0.0, 0, 0, np.nan
    stops, levels = np.empty(2 * len(starts) + 1, np.int64), np.empty(2 * len(starts) + 1)
    row = steps = count = 0
    top = mean = squares = 0.0
    while row < n:
        change = 0.0
        if opened < len(starts) and starts[np.uint64(opened)] == row:
            change, opened = distances[np.uint64(opened)], opened + 1
        if closed < opened and starts[np.uint64(closed)] + width == row:
            change, closed = change - distances[np.uint64(closed)], closed + 1
        total, stop = total + change, starts[np.uint64(opened)] if opened < len(starts) else n
        if closed < opened:
            level, stop = total / (opened - closed), min(stop, starts[np.uint64(closed)] + width)
        else:
            level = usual = quantile(distances, 0.5, spare[1]) if math.isnan(usual) else usual
        while count * (width // 4) < stop:
            spare[0, np.uint64(count)], count = level, count + 1
        stops[np.uint64(steps)], levels[np.uint64(steps)], steps = stop, level, steps + 1
        top, mean, squares, row = max(top, level), mean + level * (stop - row), squares + level**2 * (stop - row), stop
    middle, high = quantile(spare[0, :count], 0.5, spare[1]), quantile(spare[0, :count], 0.98, spare[1])
    unit = high - middle + 0.1 * math.sqrt(max(squares / n - (mean / n) ** 2, 0.0)) + 1e-4
    weight, row = max((top - middle) / unit, 0.1) * width**_WIDTH_POWER, 0
    for step in range(steps):
        added = max(levels[step] - middle, 0.0) * (weight / unit)
        while row < stops[step]:
            curves[np.uint64(row)], row = curves[np.uint64(row)] + added, row + 1
    return top - middle, weight


@inlined
def _log_contrast(starts: Integers, distances: Floats, width: int, spikes_before: Integers, spare: Floats) -> float:
    """Among the windows with no spike; NaN if they are few."""
    count, top, clear = 0, 0.0, spare[0]
    for at in range(len(starts)):
        if spikes_before[np.uint64(starts[at] + width)] == spikes_before[np.uint64(starts[at])]:
            clear[np.uint64(count)], count, top = distances[at], count + 1, max(top, distances[at])
    if 4 * count <= len(starts):
        return math.nan
    middle = nth_largest(clear, int(np.int64(count)), count - count // 2, spare[1])  # a literal would compile it again
    return math.log(top / middle) if middle > 1e-3 else math.inf
