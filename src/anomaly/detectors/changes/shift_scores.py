"""How far the window after each point differs from the one before it, in noise and in level, in deviations."""

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.hampel import NORMAL_MAD
from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.aligned import aligned_rows
from anomaly.stats.lanes.hints import borrowed
from anomaly.stats.lanes.powers import lane_exp, lane_log
from anomaly.stats.selection import SLACK, nth_largest

WIDTHS = (8, 24, 48, 96)
_WINDOWS_FOR_NOISE, _WINDOWS_FOR_LEVEL, _WINDOWS_FOR_SPREAD = 3, 8, 16
_LEAST_ROUGHENING = 0.4  # about a doubling of the noise
_ROUGHNESS_SPREAD = 0.68  # of white noise, for each point of a window
_SKEW = 1.25  # the means of a few rare events stray farther than normal ones
_ROUNDING = 1e-9
_SAMPLED = 5000
_NEARBY = 24  # the fewest steps that tell the noise on one side


def room_for_scores(n: int) -> Floats:
    return aligned_rows(7, n + 2 * _NEARBY + SLACK)


@kernel
def score_until_high(
    values: Floats,
    calm: Floats,
    holes: NDArray[np.bool_],
    lengths: Integers,
    first: int,
    bar: float,
    widths: Integers,
    signals: Floats,
    scores: Floats,
    high: NDArray[np.bool_],
    room: Floats,
) -> int:
    """The next row from `first` on with a score over `bar` in size; the number of rows if there is none.

    It narrows the first of the `widths` for a short row. For noise and then level, it leaves the `signals` whose
    windows were compared; and by width whether any place that has both windows is `high`, and if so their `scores`.
    """
    values, calm, holes = borrowed(values), borrowed(calm), borrowed(holes)
    signals, scores, room = borrowed(signals), borrowed(scores), borrowed(room)
    rough_sums, calm_sums, noise_sums, local, spare = room[0], room[1], room[2], room[3], room[4:]
    for series in range(first, len(values)):
        n = lengths[series]
        widths[0] = min(WIDTHS[0], n // _WINDOWS_FOR_LEVEL)
        least = _fill_signals(values[series][:n], calm[series][:n], holes[series], signals, local, spare)
        rough = level = noise = rough_sums[0] = calm_sums[0] = excess = 0.0
        for at in range(n):
            rough_sums[at + 1] = rough = rough + signals[0, at]
            calm_sums[at + 1] = level = level + signals[1, at]
        for at in range(n - 1 + 2 * _NEARBY):  # mirrored at both ends
            noise_sums[at] = noise = noise + local[np.uint64(n - 2 - abs(n - 2 - abs(at - _NEARBY)))]
        found, nearby = False, spare[2]
        for index, width in enumerate(widths):
            if _WINDOWS_FOR_NOISE * width > n:
                high[0, index] = high[1, index] = False
                continue
            count, share, root = n + 1 - 2 * width, 1 / width, np.sqrt(2 / width)
            rougher, higher = scores[0, index, :count], scores[1, index, :count]
            middles, ends = rough_sums[width:], rough_sums[2 * width :]
            for at in range(count):
                before, after = (middles[at] - rough_sums[at]) * share, (ends[at] - middles[at]) * share
                # Where both sides are rough the offset in the logs damps less, and they spread more.
                higher[at] = min(max(0.9 + 0.45 * min(before, after), 1.0), 1.6)
                rougher[at], local[at] = after - before, max(before, after)
            plain, roughs, levels, middle = _ROUGHNESS_SPREAD * root, 0, 0, 0.0
            # In few windows the change itself would widen the spread, so that of narrower ones is scaled down.
            if not index or _WINDOWS_FOR_SPREAD * width <= n:
                excess = max(_quantile(rougher, 0.5, 0.0, spare) / NORMAL_MAD / plain / (1 + 4 * width / n), 1.0)
            for at in range(count):
                rougher[at] /= plain * excess * higher[at] * (2.0 if abs(rougher[at]) < _LEAST_ROUGHENING else 1.0)
                roughs += abs(rougher[at]) > bar
            if _WINDOWS_FOR_LEVEL * width <= n:
                middles, ends, reach = calm_sums[width:], calm_sums[2 * width :], max(width, _NEARBY)
                for at in range(count):
                    higher[at] = (ends[at] - middles[at]) * share - (middles[at] - calm_sums[at]) * share
                middle = _quantile(higher, 0.5, np.nan, spare)
                starts = noise_sums[_NEARBY - 1 + width - reach :]
                middles, ends = starts[reach:], starts[2 * reach :]
                for at in range(count):
                    # The spread that the noise on the rougher side would give to a difference of means.
                    nearby[at] = 0.9 * root / reach * max(middles[at] - starts[at], ends[at] - middles[at])
                    levels += abs(higher[at] - middle) > bar * max(nearby[at], root * least)
            if levels:  # the spread of the differences can only lower their scores
                spread = max(_quantile(higher, 0.5, middle, spare) / NORMAL_MAD, root * least)
                usual, levels = _quantile(local[:count], 0.5, np.nan, spare), 0
                for at in range(count):
                    wider = lane_exp(max(local[at] - usual - 1.5 / np.sqrt(width), 0.0))
                    difference = higher[at] - middle
                    higher[at] = difference / max(spread * wider, nearby[at], 1e-100 * abs(difference))
                    levels += abs(higher[at]) > bar
            high[0, index], high[1, index], found = roughs > 0, levels > 0, found or roughs + levels > 0
        if found:
            return series
    return len(values)


@inlined
def _fill_signals(
    values: Floats, calm: Floats, holes: NDArray[np.bool_], signals: Floats, noise: Floats, spare: Floats
) -> float:
    """Also fills in the deviation that each step implies, and gives the least deviation to assume of a value."""
    n, level = len(values), signals[1]
    steps, rounding = spare[2, : n - 1], _ROUNDING * _quantile(values, 0.5, 0.0, spare) + 1e-300
    _step_sizes(values, steps, spare)
    # In coarse data ordinary values can pass for spikes, so `calm` alone may show too little noise.
    usual, large = _quantile(steps, 0.5, np.nan, spare), _quantile(steps, 0.85, np.nan, spare)
    middle, limit = _quantile(calm, 0.5, np.nan, spare), 1e9 * large  # or one absurd stretch would swamp the sums
    if large <= rounding:  # in mostly-zero data, the noise is in the few other values
        large, limit = _quantile(steps, 0.97, np.nan, spare), np.inf
    for at in range(n):
        level[at] = min(max(calm[at] - middle, -limit), limit)
    _step_sizes(level, noise[: n - 1], spare)
    total = squares = 0.0
    for at in range(n - 1):
        step = min(steps[at], large)
        noise[at] = max(noise[at], step) * (np.sqrt(np.pi) / 2)
        total, squares = total + noise[at], squares + step * step
    _roughness(steps, holes, usual, usual if usual > rounding else np.inf, signals[0])
    # Among many ties, the mean step understates the deviation.
    return max(total / (n - 1), rounding, _SKEW * np.sqrt(squares / (n - 1) / 2) if usual <= rounding else 0.0)


@inlined
def _step_sizes(values: Floats, steps: Floats, spare: Floats) -> None:
    for at in range(len(steps)):
        steps[at] = values[at + 1] - values[at]
    usual = _quantile(steps, 0.5, np.nan, spare)
    for at in range(len(steps)):
        steps[at] = abs(steps[at] - usual)


@kernel
def _roughness(steps: Floats, holes: NDArray[np.bool_], usual: float, unit: float, out: Floats) -> None:
    """The log of each step's size, bounded so that neither a spike nor a tie counts for much. Flat for tied data."""
    logs, gaps = out[1:], 0
    for at in range(len(steps)):
        logs[at], gaps = lane_log(min(steps[at], 20 * usual) / unit + 0.3), gaps + (holes[at] | holes[at + 1])
    for at in range(len(steps)):
        if steps[at] > 8 * usual:
            company = 0
            for other in range(max(at - 4, 0), min(at + 5, len(steps))):
                company += steps[other] > 8 * usual
            logs[at] = logs[at] if company > 2 else np.log(usual / unit + 0.3)  # a lone spike or shift
    total = 0.0
    for at in range(len(steps) if gaps else 0):
        total += 0.0 if holes[at] or holes[at + 1] else logs[at]
    for at in range(len(steps) if gaps else 0):
        logs[at] = total / (len(steps) - gaps + 1e-9) if holes[at] or holes[at + 1] else logs[at]
    out[0] = logs[0]


@kernel
def _quantile(values: Floats, share: float, centre: float, spare: Floats) -> float:
    """From at most some thousands of the values, or of their distances from a `centre` that is not NaN."""
    sample, stride = spare[0], len(values) // _SAMPLED | 1
    count = (len(values) + stride - 1) // stride
    if stride > 1:
        for at in range(count):
            sample[at] = values[at * stride]
        values = sample
    if not np.isnan(centre):
        for at in range(count):
            spare[1, at] = abs(values[at] - centre)
        return nth_largest(spare[1], count, count - int(share * count), sample)
    return nth_largest(values, count, count - int(share * count), spare[1])
