"""Rows of a history in which a column stops agreeing with the columns that usually predict it."""

from collections.abc import Iterator

import numpy as np

from anomaly.detectors.changes import Change, longest_stretch, peer_bar
from anomaly.detectors.hampel import NORMAL_MAD, rolling_median
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.products import product
from anomaly.stats.selection import SLACK, quantile

_ROWS_PER_COLUMN = 10
_MOST_FITTED = 4000
_LARGEST_REST = 0.5  # of a column's deviation: with more left unexplained there is no relation to break
_MOST_DRIFT = 2.5  # in steps: unrelated walks seem related too, but what is left of them drifts
_WIDTH, _STRETCH_BAR, _ROW_BAR = 9, 3.5, 8.0


def broken_relations(values: Floats, baseline: int) -> Iterator[tuple[int, Change, float, float]]:
    """The breaks in `values`, which is [columns, rows]: their column, its worst value, and what the others predict.

    Relations are linear, and learned from the first `baseline` rows if those are enough.
    """
    count, n = values.shape
    stop = baseline if baseline >= _ROWS_PER_COLUMN * count else n
    fitted = np.s_[:, : stop : stop // _MOST_FITTED + 1]
    low, middle, high = _quantiles(values[fitted], 0.1, 0.5, 0.9)
    moving = np.flatnonzero(high > low)
    if len(moving) < 2 or n < max(_ROWS_PER_COLUMN * len(moving), 50):
        return
    unit, scaled = (high - low)[moving] / 2.563, values[moving]
    scaled -= middle[moving]
    np.clip(scaled, -1e3 * unit, 1e3 * unit, out=scaled)
    scaled /= unit
    sample = np.ascontiguousarray(scaled[fitted])
    kept = in_range = (np.abs(sample) < 6).all(axis=0)
    for _ in range(3):
        if kept.sum() < 3 * len(moving):
            return
        centred = sample.compress(kept, axis=1)
        centred -= (centre := centred.mean(axis=1, keepdims=True))
        precision = _inverse(_product(centred, centred.T) / centred.shape[1] + 1e-4 * np.eye(len(moving)))
        weights = (precision / precision.diagonal()).T.copy()
        rests = _product(weights, sample - centre)
        offset = _quantiles(rests, 0.5)[0]
        spread = np.maximum(_quantiles(gaps := np.abs(rests - offset), 0.5)[0] / NORMAL_MAD, 1e-3)
        kept = (gaps < 3.5 * spread)[spread[:, 0] < _LARGEST_REST].all(axis=0) & in_range
    spread = np.maximum(spread, _quantiles(gaps, 0.8)[0] / 1.28)
    if not (explained := spread < _LARGEST_REST * _quantiles(np.abs(sample), 0.8)[0] / 1.28).any():
        return
    rests = _product(weights, scaled - centre)
    rests -= offset
    step = _quantiles(np.abs(np.diff(rests)), 0.5)[0] / NORMAL_MAD / np.sqrt(2)
    related = np.flatnonzero(explained & (spread < _MOST_DRIFT * np.maximum(step, 1e-3)))
    sizes = np.abs(rests[related])
    sizes /= spread[related]
    # A value out of its range is a finding of its own, and would be blamed on every related column.
    sizes[:, (scaled.max(axis=0) > 6) | (scaled.min(axis=0) < -6)] = 0.0
    found = list(_breaks(sizes)) if len(related) else []
    bar = peer_bar(np.array([change.strength for _, change in found]))
    for at, change in ((related[at], change) for at, change in found if change.strength > bar):
        peak = change.start + np.abs(rests[at, change.start : change.stop]).argmax()
        value = float(values[moving[at], peak])
        yield int(moving[at]), change, value, value - rests[at, peak] * unit[at, 0]


def _product(left: Floats, right: Floats) -> Floats:
    wide = right if right.shape[1] >= 32 else np.hstack([right, np.zeros((len(right), 32 - right.shape[1]))])
    return product(left, np.ascontiguousarray(wide))[:, : right.shape[1]]


def _quantiles(table: Floats, *shares: float) -> Floats:
    """[shares, rows, 1]."""
    return _row_quantiles(np.ascontiguousarray(table), np.array(shares))[:, :, None]


@kernel
def _row_quantiles(table: Floats, shares: Floats) -> Floats:
    found, spare = np.empty((len(shares), len(table))), np.empty(table.shape[1] + SLACK)
    for row in range(len(table)):
        for at in range(len(shares)):
            found[at, row] = quantile(table[row], shares[at], spare)
    return found


def _inverse(matrix: Floats) -> Floats:
    """By sweeps, as LAPACK's last bits vary with its threads. The matrix is positive definite."""
    both = np.hstack([matrix, np.eye(len(matrix))])
    for at in range(len(matrix)):
        pivot = both[at] / both[at, at]
        both -= both[:, at, None] * pivot
        both[at] = pivot
    return both[:, len(matrix) :]


def _breaks(sizes: Floats) -> Iterator[tuple[int, Change]]:
    worst, half = sizes.max(axis=0), _WIDTH // 2
    mirrored = np.concatenate([worst[half:0:-1], worst, worst[-2 : -2 - half : -1]])
    held = rolling_median(mirrored, np.array([0, len(mirrored)]), half, sloped=False, with_mad=False)[0][half:-half]
    lasting = held / max(_STRETCH_BAR, 2 * _quantiles(held[None], 0.5).item())
    # The heavier the tail that the series shows, the more a lone row needs.
    high, higher = _quantiles(worst[None, lasting < 1], 0.8, 0.98).ravel()
    strength = np.maximum(lasting, worst / max(_ROW_BAR, higher * (higher / max(high, 1e-9)) ** 2))
    odd = np.flatnonzero(strength > 1)
    for run in np.split(odd, np.flatnonzero(np.diff(odd) > 3 * _WIDTH) + 1) if len(odd) else []:
        for part in [run] if (lasting[run] > 1).any() else np.split(run, np.flatnonzero(np.diff(run) > 1) + 1):
            start, stop = int(part[0]), int(part[-1]) + 1
            column, width = int(sizes[:, start:stop].sum(axis=1).argmax()), min(stop - start, 3 * _WIDTH)
            if stop - start > longest_stretch(len(worst)):
                stop = start + 1
            yield column, Change(start, stop, "relation", float(strength[part].max()), width)
