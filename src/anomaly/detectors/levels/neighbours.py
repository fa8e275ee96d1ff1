"""What each point's neighbours expect of it: a level and slope, Kalman-filtered up to it from either side."""

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.aligned import aligned_rows
from anomaly.stats.lanes.code import LANES
from anomaly.stats.lanes.formulas import fill
from anomaly.stats.lanes.hints import compile_small
from anomaly.stats.lanes.vectors import greater, lesser, load, root, size_of, store, where

# How far the level and the slope wander in a step, as variances over that of the noise. Widest window first.
_WANDER = np.array(
    [(1e-5, 1e-9), (1e-2, 1e-7), (0.1, 1e-6), (0.7, 1e-5), (10.0, 1e-4)]
    + [(0.0, slope) for slope in (1e-5, 3e-4, 1e-2, 0.2, 3.0, 100.0)]
)
_UNKNOWN, _KNOWN = 1e9, 1e8  # the variance of a slope not yet seen, and a bound that tells it apart
_JUMP = 5.0
_DISAGREEMENT = 4.0
_LARGEST_ERROR = 4.0
_NARROW_PENALTY = np.array([0.0] + [4.0] * (len(_WANDER) - 1))
_TRIAL_ROWS, _TRIALS = 2_000, 10

# What a run of the filter holds, a vector of each: its state, a trial's sums, and its settings.
_LEVEL, _SLOPE, _VARIANCE, _COVARIANCE, _SLOPE_VARIANCE, _JUMPED = range(0, 6 * LANES, LANES)
_ERRORS, _SCALED, _COUNT, _LEVEL_WANDER, _SLOPE_WANDER, _NOISE, _HELD = range(6 * LANES, 13 * LANES, LANES)
_AT_FIRST = np.repeat([np.nan, 0.0, np.inf, 0.0, _UNKNOWN, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0], LANES)
# The rows of a table, in which a group's series are interleaved. The five states from each side are as in a run.
_TRUSTED, _STEPS, _VALUES, _MOST_APART, _BEFORE, _AFTER, _ROWS = 0, 1, 2, 3, 4, 9, 14


def expect_from_neighbours(
    values: Floats, trusted: Floats, step_size: Floats, edges: Integers
) -> tuple[Floats, Floats]:
    """The expectation of each value from the other `trusted` ones, and how wide its error is.

    `trusted` is NaN at holes and outliers. `step_size` is the deviation of an ordinary step. The width is in a
    unit of the series' own, and is greater at its ends and beside its holes. Across a level shift the two sides
    disagree, and a value is held to the side that it is nearer. Both results are NaN without two trusted neighbours.
    """
    lengths = edges[1:] - edges[:-1]
    series, found, room = np.arange(len(lengths)), np.empty((2, len(values))), aligned_rows(len(_WANDER), _HELD)
    sums, wanders, noises = np.zeros((3, len(series), len(_WANDER))), np.zeros_like(series), np.ones(len(series))

    def run(owners: Integers, starts: Integers, sizes: Integers, trial: bool) -> None:
        pieces = np.array([owners, starts, sizes]).take((-sizes).argsort(kind="stable"), axis=1)
        _in_groups(values, trusted, step_size, pieces, trial, wanders, noises, sums, found, room)

    offsets = np.maximum(_TRIAL_ROWS, lengths // _TRIALS)[:, None] * np.arange(_TRIALS + 1)
    owners, tried = (offsets < lengths[:, None]).nonzero()
    offsets = offsets[owners, tried]
    run(owners, edges[owners] + offsets, np.minimum(lengths[owners] - offsets, _TRIAL_ROWS), True)
    errors, scaled, counts = sums
    losses = np.where(counts > 0, errors * (1 + _NARROW_PENALTY / np.maximum(counts, 1.0)), np.inf)
    wanders = losses.argmin(axis=1)
    count = counts[series, wanders]
    np.divide(np.sqrt(np.pi / 2) * scaled[series, wanders], count, out=noises, where=count > 0)
    run(series, edges[:-1], lengths, False)
    return found[0], found[1]


@kernel
def _in_groups(
    values: Floats,
    trusted: Floats,
    step_size: Floats,
    pieces: Integers,
    trial: bool,
    wanders: Integers,
    noises: Floats,
    sums: Floats,
    found: Floats,
    held: Floats,
) -> None:
    """Filter pieces of series, longest first, a few of about one length at a time. Each has lanes of its own.

    `pieces` has their series, starts and sizes.
    A `trial` runs every wander forwards, and adds to `sums` the squared errors, the scaled ones and their count.
    Otherwise each series runs both ways with its own wander and noise, and fills `found`.
    """
    compile_small()
    first = 0
    while first < pieces.shape[1]:
        longest, count = pieces[2, first], 1
        while count < min(LANES, pieces.shape[1] - first) and 2 * pieces[2, first + count] > longest:
            count += 1
        copies = LANES // count if trial else 1  # spare lanes try other wanders
        runs, stride = (len(_WANDER) + copies - 1) // copies if trial else 2, count * copies
        width = stride * longest + 2 * LANES
        table = np.empty((_VALUES if trial else _ROWS) * width)
        fill(table, 0, np.nan, _VALUES * width)
        for run in range(runs):
            for at in range(0, _HELD, LANES):
                store(held, run * _HELD + at, load(_AT_FIRST, at, LANES))
        for lane in range(stride):
            piece, place = first + lane // copies, LANES + lane
            series, start, size = pieces[0, piece], pieces[1, piece], pieces[2, piece]
            most_apart = _DISAGREEMENT * noises[series]
            for row in range(np.uint64(start), np.uint64(start + size)):
                table[np.uint64(place)], table[np.uint64(_STEPS * width + place)] = trusted[row], step_size[row]
                if not trial:
                    table[np.uint64(_VALUES * width + place)] = values[row]
                    table[np.uint64(_MOST_APART * width + place)] = most_apart * step_size[row]
                place += stride
            for run in range(runs):
                wander = min(run * copies + lane % copies, len(_WANDER) - 1) if trial else wanders[series]
                own = lane + (0 if trial else run * (LANES - stride))
                held[run, _LEVEL_WANDER + own] = _WANDER[wander, 0] + _WANDER[wander, 1] / 3
                held[run, _SLOPE_WANDER + own], held[run, _NOISE + own] = _WANDER[wander, 1], noises[series]
        _filter(table, width, stride, longest, trial, held, runs)
        if not trial:
            _join(table, width)
        for lane in range(stride):
            piece, place = first + lane // copies, _BEFORE * width + LANES + lane
            series, start, size = pieces[0, piece], pieces[1, piece], pieces[2, piece]
            for wander in range(lane % copies, len(_WANDER) if trial else 0, copies):
                for at in range(len(sums)):
                    sums[at, series, wander] += held[wander // copies, _ERRORS + at * LANES + lane]
            for row in range(np.uint64(start), np.uint64(start if trial else start + size)):
                found[0, row], found[1, row] = table[np.uint64(place)], table[np.uint64(place + width)]
                place += stride
        first += count


@kernel
def _filter(table: Floats, width: int, stride: int, rows: int, trial: bool, held: Floats, runs: int) -> None:
    """The runs take turns, since each step must wait for the last. Outside a trial the second goes backwards.

    Its series are then in the last lanes, so that the spare ones spoil only places that it has yet to write.
    """
    compile_small()
    for row in range(rows):
        for run in range(runs):
            own, place = run * _HELD, LANES + row * stride if trial or not run else (rows - row) * stride
            point, step = load(table, place, LANES), load(table, _STEPS * width + place, LANES)
            slope, covariance = load(held, own + _SLOPE, LANES), load(held, own + _COVARIANCE, LANES)
            slope_variance, wander = load(held, own + _SLOPE_VARIANCE, LANES), load(held, own + _SLOPE_WANDER, LANES)
            level = load(held, own + _LEVEL, LANES) + slope
            variance = load(held, own + _VARIANCE, LANES) + load(held, own + _LEVEL_WANDER, LANES)
            variance = variance + (2.0 * covariance + slope_variance)
            covariance, slope_variance = covariance + (slope_variance + wander / 2.0), slope_variance + wander
            error, known, widened = point - level, variance < _KNOWN, 1.0 + variance
            share, noise, jumped = 1.0 / widened, load(held, own + _NOISE, LANES), load(held, own + _JUMPED, LANES)
            if trial:
                size = size_of(error) / step
                counted = (size < np.inf) & known
                size = where(counted, lesser(size, _LARGEST_ERROR), 0.0)
                store(held, own + _ERRORS, load(held, own + _ERRORS, LANES) + size * size)
                store(held, own + _SCALED, load(held, own + _SCALED, LANES) + where(counted, size * root(share), 0.0))
                store(held, own + _COUNT, load(held, own + _COUNT, LANES) + where(counted, 1.0, 0.0))
            else:
                for at, state in enumerate((level, slope, variance, covariance, slope_variance)):
                    store(table, ((_AFTER if run else _BEFORE) + at) * width + place, state)
            seen, started, reach = point == point, level == level, _JUMP * step
            jump = (error * error > reach * reach * greater(noise * noise * widened, 1.0)) & known
            # One jump moves the level. A second straight after says that the slope is wrong too.
            restart, lost = seen & (where(started, 0.0, 1.0) > 0.0) | jump, jump & (jumped > 0.0)
            narrowed = greater(slope_variance - covariance * covariance * share, 0.0)
            # Holes before the first point change nothing, so that a series is the same beside a longer one.
            kept = where(started, where(seen, narrowed, slope_variance), _UNKNOWN)
            store(held, own + _SLOPE_VARIANCE, where(restart, where(lost, _UNKNOWN, slope_variance), kept))
            variance = where(restart, 1.0, where(seen, variance * share, variance))
            covariance = where(restart, 0.0, where(seen, covariance * share, covariance))
            store(held, own + _VARIANCE, variance)
            store(held, own + _COVARIANCE, covariance)
            store(held, own + _LEVEL, where(restart, point, where(seen, level + variance * error, level)))
            moved = where(seen, slope + covariance * error, slope)
            store(held, own + _SLOPE, where(restart, where(lost, 0.0, slope), moved))
            store(held, own + _JUMPED, where(jump, 1.0, where(seen, 0.0, jumped)))


@kernel
def _join(table: Floats, width: int) -> None:
    """Put what both sides expect, and the width of its error, in place of the first two states."""
    compile_small()
    for at in range(LANES, width - LANES, LANES):
        before, after = _BEFORE * width + at, _AFTER * width + at
        left, right = load(table, before, LANES), load(table, after, LANES)
        on_left, on_right = load(table, before + 2 * width, LANES), load(table, after + 2 * width, LANES)
        covariance, other = load(table, before + 3 * width, LANES), load(table, after + 3 * width, LANES)
        of_slope, of_other = load(table, before + 4 * width, LANES), load(table, after + 4 * width, LANES)
        # The slope from after runs the other way.
        levels, mixed, slopes = on_left + on_right, covariance - other, of_slope + of_other
        clash = load(table, before + width, LANES) + load(table, after + width, LANES)
        share = 1.0 / (levels * slopes - mixed * mixed)
        by_level, by_slope = on_left * slopes - covariance * mixed, covariance * levels - on_left * mixed
        level = left + (by_level * (right - left) - by_slope * clash) * share
        # As a correction to one side, the variance would be lost in rounding where that side has seen no slope.
        variance = on_left * (on_right * of_other - other * other)
        variance = (variance + on_right * (on_left * of_slope - covariance * covariance)) * share
        level = where(left == left, where(right == right, level, left), right)
        variance = where(left == left, where(right == right, variance, on_left), on_right)
        value = load(table, _VALUES * width + at, LANES)
        apart = size_of(left - right) > load(table, _MOST_APART * width + at, LANES) * root(levels)
        for side, own in ((left, on_left), (right, on_right)):
            nearer = apart & (own < _KNOWN) & (size_of(value - side) < size_of(value - level))
            level, variance = where(nearer, side, level), where(nearer, own, variance)
        fitted = (variance < _KNOWN) & (value == value)
        store(table, before, where(fitted, level, np.nan))
        store(table, before + width, where(fitted, root(1.0 + greater(variance, 0.0)), np.nan))
