"""Which seasons a collection of series shows.

The spectrum proposes periods and the calendar may suggest some. Each must then pass one test: folded at that
period, the cycles must agree with each other far better than autocorrelated noise would let them.
A suggested period that fails gets a second hearing, in which one series is enough and sharp peaks count in full.
It gets a third in series whose seasons swell, since what a shorter season leaves there would hide it.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.batches import batches
from anomaly.stats.folding import fold_each, room_for, season_evidence
from anomaly.stats.levelling import FEWEST_VALUES, level, taper_surprises, turns
from anomaly.stats.swelling import swelling_level
from anomaly.threads import in_threads

MOST_SERIES = 24
MOST_POINTS = 1 << 16
LINE_HEIGHT = 14.0  # times the median power nearby; noise reaches it at one frequency in 2 ** 14


class _Bar(NamedTuple):
    """What a season must clear: cycles seen, standard deviations of evidence, and share of detrended variance."""

    cycles: int
    evidence: float
    share: float


SUGGESTED = _Bar(2, 3.9, 0.04)
FOUND = _Bar(3, 5.5, 0.3)
# The second hearing. In under three cycles, shifts of level can line up well enough to explain half of the variance.
LONE_EVIDENCE, LONE_SHARE, LONE_SHARE_IN_TWO_CYCLES = 3.6, 0.3, 0.75
_LEAST_GROWTH, _SWELLING_EVIDENCE, _SWELLING_SHARE = 1.2, 2.5, 0.1
_NO_DETAILS = np.empty((2, 0))


class _Sample(NamedTuple):
    values: Floats
    edges: Integers
    explained: Floats
    """For each series, the variance of the seasons taken out of it so far."""


class _Fold(NamedTuple):
    shown: bool
    rest: _Sample


def find_periods(values: Floats, edges: Integers, candidates: Sequence[int] = ()) -> tuple[int, ...]:
    """The `candidates` that the series confirm, and any other clear period, ascending.

    `values` has shape [slots] or [slots, columns], with NaN for holes. Series i is `values[edges[i]:edges[i + 1]]`.

    >>> noise = np.random.default_rng(0).normal(size=400)
    >>> find_periods(noise + 3 * np.sin(np.arange(400) * 2 * np.pi / 17), np.array([0, 400]), [7])
    (17,)
    >>> find_periods(noise.cumsum(), np.array([0, 400]), [7])
    ()
    """
    values = values[:, None] if values.ndim == 1 else values
    window = max(MOST_POINTS, 4 * max(candidates, default=0))
    periods = _common_periods(_sample(values, edges, window), candidates)
    if not periods or len(edges) > 2 or values.shape[1] > 1:
        added = _shown_by_any(values, edges, window, periods, candidates)
        periods = [one for one in periods if one in candidates or all(other % one for other in added)] + added
    return tuple(sorted(periods + _shown_by_swelling(values, edges, window, periods, candidates)))


def _doubted(known: list[int], candidates: Sequence[int], longest: int) -> list[int]:
    return [one for one in sorted(candidates) if one not in known and 2 * one <= longest]


def _shown_by_swelling(
    values: Floats, edges: Integers, window: int, known: list[int], candidates: Sequence[int]
) -> list[int]:
    """The candidates that add to the `known` periods in the ratios of some series to their levels."""
    doubted = _doubted(known, candidates, np.diff(edges).max(initial=0))
    pieces = islice(_ends(values, edges, window), MOST_SERIES if known and doubted else 0)
    ratios = [one / swell for one in pieces if (swell := swelling_level(one, candidates, _LEAST_GROWTH)) is not None]
    if not ratios:
        return []
    found = season_evidence(np.concatenate(ratios), np.cumsum([0, *map(len, ratios)]), [*known, *doubted])
    clear = (found.evidence >= _SWELLING_EVIDENCE + math.log(len(ratios)) / 2) & (found.share >= _SWELLING_SHARE)
    return [period for period, shown in zip(doubted, clear[len(known) :], strict=True) if shown.any()]


def _shown_by_any(
    values: Floats, edges: Integers, window: int, known: list[int], candidates: Sequence[int]
) -> list[int]:
    """The candidates that add something clear to the `known` periods in the end of at least one series."""
    lengths = np.minimum(np.diff(edges), window)
    if not (doubted := _doubted(known, candidates, lengths.max(initial=0))):
        return []
    if (slots := int(lengths.sum())) < len(values):
        values = values[np.arange(slots) + np.repeat(edges[1:] - lengths.cumsum(), lengths)]
    columns = np.clip(values.T, -1e150, 1e150, order="C").ravel()
    lengths = np.tile(lengths, values.shape[1])
    found = in_threads(
        lambda part: season_evidence(columns[part[0] : part[-1]], part - part[0], [*known, *doubted]),
        batches(np.append(0, lengths.cumsum()), MOST_POINTS),
    )
    shown = []
    for period, evidence, share in zip(doubted, *np.concatenate(found, axis=2)[:, len(known) :], strict=True):
        clear = evidence >= LONE_EVIDENCE + math.log(np.isfinite(evidence).sum() or 1) / 2
        if (clear & (share >= np.where(lengths < 3 * period, LONE_SHARE_IN_TWO_CYCLES, LONE_SHARE))).any():
            shown.append(period)
    return shown


def _common_periods(sample: _Sample, candidates: Sequence[int]) -> list[int]:
    if not len(sample.values):
        return []

    def search_beyond(tried: Collection[int] | None) -> tuple[list[int], _Sample, int | None]:
        """What is confirmed, what that leaves, and the clearest period there. None searches the whole sample."""
        periods, rest = _confirm(sample, () if tried is None else tried, candidates)
        return periods, rest, _search(rest) if periods or tried is None else None

    large = 2 * len(sample.values) >= MOST_POINTS
    (periods, rest, further), (_, _, found) = in_threads(search_beyond, [candidates, None], worthwhile=large)
    # A candidate may pass as a mere multiple of the true period, or by lying near it.
    if found and (any(period % found == 0 < period - found for period in periods) or _fold(rest, found, FOUND).shown):
        periods, rest, further = search_beyond({*periods, found})
    # A candidate too long to be tested, such as the week in 12 days, still leaves traces at its large fractions.
    longest = np.diff(sample.edges).max()
    untested = [period for period in candidates if longest / 2 < period <= min(longest, 4 * (further or 0))]
    if further and not any(_echoes(further, period) for period in (*periods, *untested)):
        periods, _ = _confirm(sample, {*periods, further}, candidates)
    return periods


def _echoes(period: int, known: int) -> bool:
    """A season that drifts or swells leaves traces at its fractions, and near its own period and its multiples."""
    ratio = max(period, known) / min(period, known)
    return (period <= known or period % known > 0) and abs(ratio - round(ratio)) < 0.15


def _confirm(sample: _Sample, periods: Collection[int], suggested: Sequence[int]) -> tuple[list[int], _Sample]:
    """The periods that each add something to the others, and the sample without those seasons."""
    kept, rest = [], sample
    for period in sorted(periods):
        fold = _fold(rest, period, SUGGESTED if period in suggested else FOUND)
        if fold.shown:
            kept.append(period)
            rest = fold.rest
    for period in kept[:-1]:
        for longer in (other for other in kept if other > period):
            if longer % period == 0:
                spare = period not in suggested and longer in suggested
            else:
                spare = not _fold(_fold(sample, longer, FOUND).rest, period, SUGGESTED).shown
            if spare:
                return _confirm(sample, set(kept) - {period}, suggested)
    return kept, rest


def _ends(values: Floats, edges: Integers, window: int) -> Iterator[Floats]:
    """Copies of the ends of some of the longer series."""
    lengths, width = np.diff(edges), values.shape[1]
    longer = np.flatnonzero((lengths >= FEWEST_VALUES) & (lengths * len(lengths) * 2 >= edges[-1]))
    picks = np.arange(len(longer) * width)
    if len(picks) > 2:
        picks = np.random.default_rng(0).choice(len(picks), min(len(picks), 4 * MOST_SERIES), replace=False)
    for pick in picks.tolist():
        series = longer[pick // width]
        yield values[max(edges[series], edges[series + 1] - window) : edges[series + 1], pick % width].astype(float)


def _sample(values: Floats, edges: Integers, window: int) -> _Sample:
    """Some `_ends`, each in its own units, without wild values or a straight trend."""
    pieces, points = [], 0
    for piece in _ends(values, edges, window):
        if level(piece):
            pieces.append(piece)
            points += len(piece)
        if len(pieces) == MOST_SERIES or (points >= MOST_POINTS and len(pieces) >= 4):
            break
    bounds = np.array([0, *map(len, pieces)]).cumsum()
    return _Sample(np.concatenate([np.empty(0), *pieces]), bounds, np.zeros(len(pieces)))


def _search(sample: _Sample) -> int | None:
    """The clearest period that the spectrum points to, if it passes the test."""
    share = cache(partial(_share, sample, room_for(sample.edges)))
    shown = cache(lambda period: _fold(sample, period, FOUND).shown)
    peaks = sorted(_climb(share, lag) for lag in _proposals(sample) if share(lag) > FOUND.share / 2)
    if (best := next(filter(shown, sorted(peaks, key=share, reverse=True)), None)) is None:
        return None
    enough = 0.9 * share(best)
    period = next(peak for peak in peaks if share(peak) >= enough and shown(peak))
    parts = np.flatnonzero(period % np.arange(2, period // 2 + 1) == 0) + 2
    return next((part for part in parts.tolist() if share(part) >= enough), period)


def _climb(share: Callable[[int], float], period: int) -> int:
    """The nearby period at which the cycles agree best."""
    stride = max(1, period // 100)
    while stride:
        best = max(period, period - stride, period + stride, key=share)
        stride, period = stride // 2 if best == period else stride, best
    return period


def _proposals(sample: _Sample) -> list[int]:
    """The first high peaks in the autocorrelation of the spectrum's sharp lines alone."""
    lengths = sample.edges[1:] - sample.edges[:-1]
    longest = int(lengths.max())
    size = 1 << (2 * longest - 1).bit_length()
    band, rows = min(size // 2, max(128, size // 128)), np.zeros((len(lengths), size), np.float32)
    taper_surprises(sample.values, sample.edges, rows)
    # Single floats resolve far less than the floor, a millionth of the largest power. Any other norm would use doubles.
    heights = np.abs(np.fft.rfft(rows, norm="ortho"))
    bands = heights[:, 1:].reshape(len(rows), -1, band)
    usual = np.hypot(np.sort(bands)[..., band // 2, None], 1e-3 * heights.max(axis=1)[:, None, None])
    series, bins = np.divmod(np.flatnonzero(bands > math.sqrt(LINE_HEIGHT) * usual), size // 2)
    fast = bins + 1 >= 2 * size // lengths[series]
    if not len(series := series[fast]):
        return []
    bins = bins[fast]
    powers = np.square(heights[series, bins + 1] / usual[series, bins // band, 0], dtype=float)
    lines = np.bincount(bins + 1, powers / np.bincount(series, powers)[series], size // 2 + 1)
    lags = longest // FOUND.cycles + 2
    echo = np.fft.irfft(lines)[:lags] / _hann_overlap(longest, lags)
    peaks = np.flatnonzero((echo[1:-1] > echo[:-2]) & (echo[1:-1] >= echo[2:]) & (echo[1:-1] > 0)) + 1
    return [int(lag) for lag in peaks[echo[peaks] >= 0.8 * echo[peaks].max(initial=0.0)][:4]]


def _hann_overlap(length: int, lags: int) -> Floats:
    """The autocorrelation of a Hann window, but for a constant factor."""
    step = 2 * math.pi / (length - 1)
    (cosines, sines), edge = turns(step, lags), 1 / math.tan(step / 2) - 0.5 / math.tan(step)
    return np.asarray(np.arange(length - 1.0, length - 1 - lags, -1) * (1 + cosines / 2) + edge * sines)


def _share(sample: _Sample, room: Floats, period: int) -> float:
    return fold_each(sample.values, sample.edges, period, FOUND.cycles, sample.explained, _NO_DETAILS, room)


def _fold(sample: _Sample, period: int, bar: _Bar) -> _Fold:
    """Most of the series may show a season faintly, or a fifth of them beyond doubt."""
    rest = _Sample(sample.values.copy(), sample.edges, sample.explained.copy())
    found = np.empty((2, len(sample.explained)))
    usual_share = fold_each(rest.values, rest.edges, period, bar.cycles, rest.explained, found, room_for(rest.edges))
    tested = [(evidence, share) for evidence, share in found.T.tolist() if share >= 0]
    if not (count := len(tested)):
        return _Fold(False, sample)
    beyond_doubt = bar.evidence + math.log(count) / 4
    clear = sum(evidence >= beyond_doubt and share >= bar.share for evidence, share in tested)
    faint = sum(min(evidence, bar.evidence) for evidence, _ in tested) / count >= bar.evidence * max(0.6, count**-0.5)
    return _Fold(clear * 5 >= count or (faint and usual_share >= bar.share), rest)
