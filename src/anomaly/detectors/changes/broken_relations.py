"""Rows of a history in which a column stops agreeing with the columns that usually predict it."""

import math
from collections.abc import Iterator

import numpy as np

from anomaly.detectors.changes.change import Change, longest_stretch, peer_bar
from anomaly.detectors.hampel import NORMAL_MAD, rolling_median
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers, for_kernels
from anomaly.stats.lanes.formulas import copy, difference, dot, fill, recentre
from anomaly.stats.lanes.hints import compile_small
from anomaly.stats.lanes.sweeps import Lanes, Span, summed
from anomaly.stats.products import LEAST_COLUMNS, invert, multiply_rows, product
from anomaly.stats.selection import SLACK, quantile

_ROWS_PER_COLUMN = 10
_MOST_FITTED = 4000
_RANGE = 6.0
_LARGEST_REST = 0.5  # of a column's deviation: with more left unexplained there is no relation to break
_MOST_DRIFT = 2.5  # in steps: unrelated walks seem related too, but what is left of them drifts
_WIDTH, _STRETCH_BAR, _ROW_BAR = 9, 3.5, 8.0


def broken_relations(values: Floats, baseline: int) -> Iterator[tuple[int, Change, float, float]]:
    """The breaks in `values`, which is [columns, rows]: their column, its worst value, and what the others predict.

    Relations are linear, and learned from the first `baseline` rows if those are enough.
    """
    count, n = values.shape
    stop = baseline if baseline >= _ROWS_PER_COLUMN * count else n
    moving, unit, scaled, sample = _scaled(for_kernels(values), stop, stop // _MOST_FITTED + 1)
    if len(moving) < 2 or n < max(_ROWS_PER_COLUMN * len(moving), 50):
        return
    rests, spreads = _unexplained(scaled, sample)
    if not len(related := np.flatnonzero(spreads)):
        return
    sizes = np.abs(rests[related])
    sizes /= spreads[related, None]
    # A value out of its range is a finding of its own, and would be blamed on every related column.
    sizes[:, (scaled.max(axis=0) > _RANGE) | (scaled.min(axis=0) < -_RANGE)] = 0.0
    found = list(_breaks(sizes))
    bar = peer_bar(np.array([change.strength for _, change in found]))
    for at, change in ((related[at], change) for at, change in found if change.strength > bar):
        peak = change.start + np.abs(rests[at, change.start : change.stop]).argmax()
        value = float(values[moving[at], peak])
        yield int(moving[at]), change, value, value - rests[at, peak] * unit[at]


@kernel
def _scaled(values: Floats, stop: int, stride: int) -> tuple[Integers, Floats, Floats, Floats]:
    """The columns that move, their units, their values in those, and the rows of them to learn from."""
    compile_small()
    (width, n), length, count = values.shape, (stop - 1) // stride + 1, 0
    moving, unit, spare = np.empty(width, np.int64), np.empty(width), np.empty(length + SLACK)
    scaled, sample = np.empty((width, n)), np.empty((width, length))
    for column in range(width):
        own = sample[count]
        for row in range(length):
            own[row] = values[column, row * stride]
        reach = quantile(own, 0.9, spare) - quantile(own, 0.1, spare)
        if reach > 0:
            moving[count], unit[count], middle = column, reach / 2.563, quantile(own, 0.5, spare)
            _in_units(values, column * n, scaled, count * n, middle, unit[count], n)
            _in_units(own, 0, own, 0, middle, unit[count], length)
            count += 1
    return moving[:count], unit[:count], scaled[:count], sample[:count]


@kernel
def _unexplained(scaled: Floats, sample: Floats) -> tuple[Floats, Floats]:
    """What the other columns leave of each, and the spread of that; 0 for a column that they do not explain."""
    compile_small()
    (width, n), length = scaled.shape, sample.shape[1]
    centred, weights = np.empty((width, max(length, LEAST_COLUMNS))), np.empty((width, width))
    offsets, spreads, in_range, kept = np.empty(width), np.empty(width), np.empty(length), np.empty(length)
    sizes, spare, rests = np.empty(n), np.empty(n + SLACK), sample
    fill(centred, 0, 0.0, centred.size)
    fill(in_range, 0, 1.0, length)
    for column in range(width):
        _keep_near(in_range, 0, sample[column], 0, 0.0, _RANGE, length)
    copy(in_range, 0, kept, 0, length)
    for _ in range(3):
        count = dot(kept, 0, kept, 0, length)
        if count < 3 * width:
            return rests, spreads[:0]
        for column in range(width):
            centre = dot(sample[column], 0, kept, 0, length) / count
            _centre_kept(centred[column], 0, sample[column], 0, kept, 0, centre, length)
        multiply_rows(centred, weights)
        for column in range(width):
            weights[column, column] += 1e-4 * count
        invert(weights, 0)
        for column in range(width):
            diagonal = weights[column, column]
            for other in range(width):
                weights[column, other] /= diagonal
            copy(sample[column], 0, centred[column], 0, length)
        rests = product(weights, centred)
        copy(in_range, 0, kept, 0, length)
        for column in range(width):
            own = rests[column][:length]
            offsets[column] = quantile(own, 0.5, spare)
            spreads[column] = max(_reach(own, offsets[column], 0.5, sizes, spare) / NORMAL_MAD, 1e-3)
            if spreads[column] < _LARGEST_REST:
                _keep_near(kept, 0, own, 0, offsets[column], 3.5 * spreads[column], length)
    explained = False
    for column in range(width):
        spread = max(spreads[column], _reach(rests[column][:length], offsets[column], 0.8, sizes, spare) / 1.28)
        spreads[column] = spread * (spread < _LARGEST_REST * _reach(sample[column], 0.0, 0.8, sizes, spare) / 1.28)
        explained |= spreads[column] > 0
    rests = product(weights, scaled) if explained else rests
    for column in range(width):
        if spreads[column]:
            recentre(rests[column], 0, rests[column], 0, offsets[column], n)
            difference(sizes, 0, rests[column], 1, rests[column], 0, n - 1)
            step = _reach(sizes[: n - 1], 0.0, 0.5, sizes, spare) / NORMAL_MAD / math.sqrt(2)
            spreads[column] *= spreads[column] < _MOST_DRIFT * max(step, 1e-3)
    return rests, spreads


@kernel
def _reach(values: Floats, centre: float, share: float, sizes: Floats, spare: Floats) -> float:
    """The distance from `centre` that holds this share."""
    _distances(sizes, 0, values, 0, centre, len(values))
    return quantile(sizes[: len(values)], share, spare)


@summed(0)
def _in_units(values: Span, out: Span, middle: Lanes, unit: Lanes) -> None:
    out.write((values - middle).at_least(-1e3 * unit).at_most(1e3 * unit) / unit)


@summed(0)
def _keep_near(kept: Span, values: Span, centre: Lanes, reach: Lanes) -> None:
    kept.write((abs(values - centre) < reach).choose(kept))


@summed(0)
def _centre_kept(out: Span, values: Span, kept: Span, centre: Lanes) -> None:
    out.write((values - centre) * kept)


@summed(0)
def _distances(out: Span, values: Span, centre: Lanes) -> None:
    out.write(abs(values - centre))


def _breaks(sizes: Floats) -> Iterator[tuple[int, Change]]:
    worst, half = sizes.max(axis=0), _WIDTH // 2
    # Too few high rows to lift a running median, even where the mirror at an end doubles them.
    if worst.max() <= _ROW_BAR and np.count_nonzero(worst > _STRETCH_BAR) <= half // 2:
        return
    mirrored = np.concatenate([worst[half:0:-1], worst, worst[-2 : -2 - half : -1]])
    held = rolling_median(mirrored, np.array([0, len(mirrored)]), half, sloped=False, with_mad=False)[0][half:-half]
    spare = np.empty(len(worst) + SLACK)
    lasting = held / max(_STRETCH_BAR, 2 * quantile(held, 0.5, spare))
    # The heavier the tail that the series shows, the more a lone row needs.
    high, higher = (quantile(worst[lasting < 1], share, spare) for share in (0.8, 0.98))
    strength = np.maximum(lasting, worst / max(_ROW_BAR, higher * (higher / max(high, 1e-9)) ** 2))
    odd = np.flatnonzero(strength > 1)
    for run in np.split(odd, np.flatnonzero(np.diff(odd) > 3 * _WIDTH) + 1) if len(odd) else []:
        for part in [run] if (lasting[run] > 1).any() else np.split(run, np.flatnonzero(np.diff(run) > 1) + 1):
            start, stop = int(part[0]), int(part[-1]) + 1
            column, width = int(sizes[:, start:stop].sum(axis=1).argmax()), min(stop - start, 3 * _WIDTH)
            if stop - start > longest_stretch(len(worst)):
                stop = start + 1
            yield column, Change(start, stop, "relation", float(strength[part].max()), width)
