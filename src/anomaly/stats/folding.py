"""How well the cycles of each series agree with each other, when it is folded at a period."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers, for_kernels
from anomaly.stats.lanes.aligned import aligned_rows
from anomaly.stats.lanes.code import LANES
from anomaly.stats.lanes.formulas import copy, count_known, fill, known, subtract
from anomaly.stats.lanes.hints import borrowed
from anomaly.stats.lanes.sweeps import Lanes, Span, largest, summed
from anomaly.stats.means import centred_means, moving_means, phase_means, repeat_cycle
from anomaly.stats.selection import middle_of

WORTH_FITTING = 2.0
"""With less evidence than this, fitting a season adds about as much noise as it takes out."""
LEAST_NEW_VARIANCE = 0.002
"""Of that of earlier seasons. What they leave behind in data without noise is regular, but tiny."""

_EVIDENCE_PER_CARRIER = 2.0
_ROUNDING = 1e-12
_ONE_OFF = 4.0  # in median changes from cycle to cycle: 3.8 deviations of normal noise


class Seasonality(NamedTuple):
    """By period and series."""

    evidence: Floats
    """In standard deviations. NaN where a series is too short to tell."""
    share: Floats
    """Of the detrended variance."""


def season_evidence(values: Floats, edges: Integers, periods: Sequence[int]) -> Seasonality:
    """How clearly each season adds to those before it. A peak counts in full if it recurs, and hardly at all if not."""
    values, edges = for_kernels(values), for_kernels(edges, np.int64)
    found = np.empty((2, len(periods), len(edges) - 1))
    _evidence_of_each(values, edges, np.array(periods, np.int64), found, room_for(edges))
    return Seasonality(*found)


def room_for(edges: Integers) -> Floats:
    """The scratch in which any one of the series can be folded."""
    return aligned_rows(7, 2 * (int((edges[1:] - edges[:-1]).max(initial=0)) + LANES))


@kernel
def _evidence_of_each(values: Floats, edges: Integers, periods: Integers, found: Floats, room: Floats) -> None:
    room = borrowed(room)
    for series in range(len(edges) - 1):
        n, explained = edges[series + 1] - edges[series], 0.0
        rest, recurring = room[5][:n], room[6][:n]
        copy(values, edges[series], rest, 0, n)
        for row, period in enumerate(periods):
            unit = _keep_recurring(rest, period, recurring, room)
            # 2 and True, spelled so that they are no literals, for which `_fold` would be compiled anew.
            evidence, share, variance, carriers = _fold(recurring, period, int(np.int64(2)), n >= 0, room)
            spread = math.sqrt(variance) * unit
            evidence = min(evidence, _EVIDENCE_PER_CARRIER * carriers)
            evidence *= spread > math.sqrt(LEAST_NEW_VARIANCE) * explained
            found[0, row, series] = np.nan if share < 0 and unit else evidence
            found[1, row, series] = max(share, 0.0)
            if evidence >= WORTH_FITTING:
                _take_out(rest, 0, room[4], 0, unit, n)
                explained = math.hypot(explained, spread)


@kernel
def fold_each(
    values: Floats, edges: Integers, period: int, cycles: int, explained: Floats, found: Floats, room: Floats
) -> float:
    """The mean share of the season in the series that can be tested.

    If `found` has columns, it gets each series' evidence and share, which is negative without a test; the season
    leaves `values`; and its variance joins that of earlier seasons in `explained`.
    """
    total, tested, in_full = 0.0, 0, found.shape[1] > 0
    values, room = borrowed(values), borrowed(room)
    for series in range(len(edges) - 1):
        piece = values[edges[series] : edges[series + 1]]
        evidence, share, variance, carriers = _fold(piece, period, cycles, in_full, room)
        if share >= 0:
            real = variance > LEAST_NEW_VARIANCE * explained[series]
            evidence, share = min(evidence, carriers) * real, share * real  # a few spikes can line up by chance
            total, tested = total + share, tested + 1
            if in_full:
                _take_out(piece, 0, room[4], 0, 1.0, len(piece))
                explained[series] += variance
        if in_full:
            found[0, series], found[1, series] = evidence, share
    return total / max(tested, 1)


@kernel
def _keep_recurring(values: Floats, period: int, out: Floats, room: Floats) -> float:
    """Take out the drift from cycle to cycle, and pull in what other cycles do not share.

    Gives the unit of `out`, which is 0 if that is flat. It is 0 too if what was pulled in is both larger and carried
    by more values than what is left: among many spells that keep no hours, a few meet by chance.
    """
    n, changes, padded, spare = len(values), room[0], room[1], room[2]
    if n < 2 * period or not subtract(values, period, values, 0, changes, 0, n - period):
        copy(values, 0, out, 0, n)
        return 1.0
    drift = middle_of(changes[: n - period], 0.5, spare)[0]
    reach = _ONE_OFF * middle_of(changes[: n - period], 0.5, spare)[0] if _move(changes, 0, drift, n - period) else 0.0
    _level(values, 0, padded, period, drift / period, n)
    usual = middle_of(padded[period : 3 * period], 0.5, spare)[0]
    # The first and the last cycle have both their neighbours on one side.
    for at in range(period):
        both = at + 2 * period < n
        padded[at] = padded[at + 3 * period] if both else np.nan
        padded[n + 2 * period - 1 - at] = padded[n - period - 1 - at] if both else np.nan
    size = max(_pull_in(padded, 0, padded, period, padded, 2 * period, out, 0, usual, reach, n), 1e-300)
    lost, lost_fourths, kept, kept_fourths = _pulled(padded, period, out, 0, usual, 1 / size, n)
    if lost > kept and lost * lost * kept_fourths > kept * kept * lost_fourths:
        return 0.0
    first = 0
    while math.isnan(out[first]):
        first += 1
    return size if _rescale(out, 0, out[first], 1 / size, n) > _ROUNDING else 0.0


@kernel
def _fold(values: Floats, period: int, cycles: int, in_full: bool, room: Floats) -> tuple[float, float, float, float]:
    """Evidence, share (-1 for no test), variance, and how many values carry that. The season goes to `room[4]`.

    Unless `in_full`, only the share and the variance are measured. The evidence is an analysis of variance by phase,
    once a moving mean and the noise's lag-one memory are removed.
    """
    n, level, left, other, spare, season = len(values), room[0], room[1], room[2], room[3], room[4]
    if period < 2 or n < cycles * period:
        return 0.0, -1.0, 0.0, 0.0
    if count_known(values, 0, n) == n:
        centred_means(values, period, level[:n])
    else:
        _split_holes(values, 0, left, 0, other, 0, n)
        centred_means(left, period, level[:n])
        centred_means(other, period, left[:n])
        _divide(level, 0, left, 0, n)
    subtract(values, 0, level, 0, level, 0, n)
    between, within, phases, count, _ = _split_variance(level[:n], period, season, other)
    free = (count - phases) * (1 - 1 / period)
    if phases < 2 or count < 0.9 * cycles * phases or free < 4 or between + within < 1e-18:
        return 0.0, -1.0, 0.0, 0.0
    share, variance = max(0.0, 1 - within / free / ((between + within) / (free + phases - 1))), between / count
    if not in_full:
        return 0.0, share, variance, 0.0
    repeat_cycle(season, period, n)
    subtract(level, 0, season, 0, left, 0, n)
    product, square = _lagged(left, 0, left, 1, n - 1)
    memory = min(max(product / (square + 1e-300), 0.0), 1.0)
    # Noise hides how long a wander lasts, and over a few cycles a wander can pass for a faint season.
    if count < 5 * phases and memory > 0.2 and share < 0.85:
        product, square = _lagged(left, 0, left, 5, n - 5)
        memory = min(max(memory, (max(product / (square + 1e-300), 0.0) / memory) ** 0.25), 1.0)
    left[0] = level[0] - memory * level[0]
    _forget(level, 0, level, 1, left, 1, memory, n - 1)
    between, within, phases, count, carriers = _split_variance(left[:n], period, spare, other)
    repeat_cycle(spare, period, n)
    within = max(within, _ROUNDING * between)  # without noise it is a difference of equals, and may come to 0
    # Slow swings that are left over count for fewer independent values than they span.
    block = max(2, period // 4)
    fill(other, 0, 0.0, block)
    _leftover(left, 0, spare, 0, other, block, n)
    moving_means(other, block, left[: n + 1])
    slowness = 1 + max(_powers(left, 0, n + 1)[0] * block / (within + 1e-30) - 1, 0.0) ** 2 / block
    # Paulson's normal approximation to the F distribution.
    root = (between / (phases - 1) / (within / free + 1e-30)) ** (1 / 3)
    first, second = 2 / 9 / max((phases - 1) / slowness, 1.0), 2 / 9 / max(free / slowness, 1.0)
    return ((1 - second) * root - (1 - first)) / math.sqrt(first + second * root * root), share, variance, carriers


@kernel
def _split_variance(values: Floats, period: int, means: Floats, counts: Floats) -> tuple[float, ...]:
    """Fill a cycle of `means`.

    Gives the squares between and within phases, the phases and values seen, and how many values carry the variance.
    """
    phase_means(values, period, means, counts)
    total, fitted, phases, count = _phase_sums(means, 0, counts, 0, period)
    squares, fourths = _powers(values, 0, len(values))
    return max(fitted - total * total / count, 0.0), max(squares - fitted, 0.0), phases, count, squares**2 / fourths


@summed(4)
def _phase_sums(means: Span, counts: Span) -> tuple[Lanes, ...]:
    return means * counts, means * counts * means, (counts > 0.0).choose(), counts


@summed(0)
def _take_out(values: Span, part: Span, unit: Lanes) -> None:
    values.write(values - part * unit)


@summed(0)
def _divide(values: Span, divisors: Span) -> None:
    values.write(values / divisors)


@summed(1)
def _move(changes: Span, drift: Lanes) -> Lanes:
    moved = abs(changes - drift) > 0.0  # ties say nothing of the size of a change
    changes.write(moved.choose(abs(changes - drift), math.nan))
    return moved.choose()


@summed(0)
def _level(values: Span, out: Span, slope: Lanes) -> None:
    out.write(values - slope * values.place)


@largest(1)
def _pull_in(before: Span, values: Span, after: Span, out: Span, usual: Lanes, reach: Lanes) -> Lanes:
    """Of two cycles that clash, the one nearer the usual level is believed."""
    first, second = known(before).choose(before, usual), known(after).choose(after, usual)
    return abs(out.write((second.at_least(first) + reach).at_most((second.at_most(first) - reach).at_least(values))))


@summed(4)
def _pulled(values: Span, out: Span, usual: Lanes, factor: Lanes) -> tuple[Lanes, ...]:
    lost, kept = (known(values).choose((factor * each).squared()) for each in (values - out, out - usual))
    return lost, lost.squared(), kept, kept.squared()


@largest(1)
def _rescale(values: Span, centre: Lanes, factor: Lanes) -> Lanes:
    return abs(values.write((values - centre) * factor))


@summed(0)
def _split_holes(values: Span, filled: Span, seen: Span) -> None:
    filled.write(known(values).choose(values))
    seen.write(known(values).choose())


@summed(2)
def _lagged(earlier: Span, later: Span) -> tuple[Lanes, ...]:
    both = known(earlier + later)
    return both.choose(earlier * later), both.choose(earlier.squared())


@summed(0)
def _forget(earlier: Span, later: Span, out: Span, memory: Lanes) -> None:
    out.write(later - memory * known(earlier).choose(earlier, later))


@summed(0)
def _leftover(values: Span, season: Span, out: Span) -> None:
    out.write(known(values).choose(values - season))


@summed(2)
def _powers(values: Span) -> tuple[Lanes, ...]:
    squares = known(values).choose(values.squared())
    return squares, squares.squared()
