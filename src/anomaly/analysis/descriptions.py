"""The features of a collection: which can be compared, which series lack them, and which set a series apart."""

import re
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.calibration import per_series
from anomaly.analysis.collection import Collection
from anomaly.analysis.flags import number_text
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.components import covariances, standardised
from anomaly.stats.features import FEATURE_NAMES, FEATURE_WORDS, feature_matrix, undefined_reasons
from anomaly.tables.whole import whole

_MOST_REASONS, _SAMPLED_SERIES = 3, 2_000
_FEW_EVENTS = 5
_TYPICAL = (0.1, 0.9)
_RESTATED = re.compile(r".*_pvalue|(bp|lb)_stat")
_SAME_THING = 0.9
"""Features whose ranks correlate this well say the same thing."""


class Description(NamedTuple):
    matrix: Floats
    """[series, features], NaN where undefined. With several value columns, the features of each in turn."""
    names: list[str]
    words: list[str | None]
    """For each feature; None for one that only restates another."""
    used: NDArray[np.bool_]
    """For each feature, whether series are compared by it."""
    complete: NDArray[np.bool_]
    """For each series, whether it has every feature that is used."""
    lacking: list[str | None]
    """For each series that is not complete, why."""
    sparse: NDArray[np.bool_]
    """For each series, of all parts, whether it is like most in having only a few equal events."""
    ranges: Floats
    """[value columns, series of all parts]. Half of the distance from the lowest value to the highest."""


def describe(collection: Collection) -> Description:
    several, edges = len(collection.values) > 1, collection.edges
    matrices, names, words, used, events = [], [], [], [], []
    lacking: list[str | None] = [None] * collection.keys.height
    complete = np.ones(len(lacking), np.bool_)
    for column, values in zip(collection.values, map(np.ascontiguousarray, collection.grid.T), strict=True):
        matrix = whole().remembered(partial(feature_matrix, values, edges, collection.period))
        matrix[np.isinf(matrix)] = np.nan
        lows, highs = _extremes(values, edges)
        shared = whole().agreed(_shared_features, ~np.isnan(matrix)[highs > lows])
        counted = np.where(shared, matrix, 0.0)
        reasons = undefined_reasons(values, edges, collection.period, counted)
        for series in np.flatnonzero(np.isnan(counted).any(axis=1)):
            complete[series], reason = False, reasons[series] or "a feature is undefined"
            lacking[series] = lacking[series] or (f"{column}: {reason}" if several else reason)
        matrices.append(matrix)
        used.append(shared)
        events.append(_events(values, edges, lows, highs))
        names += [f"{column}_{name}" if several else name for name in FEATURE_NAMES]
        owner = f"{column}: " if several else ""
        words += [None if _RESTATED.fullmatch(name) else owner + FEATURE_WORDS[name] for name in FEATURE_NAMES]
    sparse, ranges = whole().agreed(_sparse_series_and_ranges, np.array(events))
    matrix = np.hstack(matrices) if several else matrix
    return Description(matrix, names, words, np.concatenate(used), complete, lacking, sparse, ranges)


def extent(collection: Collection) -> tuple[bool, int]:
    """Whether any series varies, and the length of the longest."""
    varies = any(np.less(*_extremes(values, collection.edges)).any() for values in collection.grid.T)
    return varies, int(np.diff(collection.edges).max())


def _extremes(values: Floats, edges: Integers) -> tuple[Floats, Floats]:
    return per_series(np.fmin, values, edges, 0.0), per_series(np.fmax, values, edges, 0.0)


def _events(values: Floats, edges: Integers, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
    """For each series, its range, and how often it takes the rarer of its two values: infinity if it has more."""
    lengths, counts = np.diff(edges), np.full(len(lows), np.inf)
    first = values.take(edges[:-1], mode="clip") if len(values) else lows
    doubtful = ~((lows < first) & (first < highs))  # most series show a third value at once
    values, edges = values[doubtful.repeat(lengths)], np.append(0, lengths[doubtful].cumsum())
    ends = (end[doubtful].repeat(lengths[doubtful]) for end in (lows, highs))
    at_low, at_high = (per_series(np.add, values == end, edges, 0.0) for end in ends)
    two_valued = at_low + at_high == per_series(np.add, ~np.isnan(values), edges, 0.0)
    counts[doubtful] = np.where(two_valued, np.minimum(at_low, at_high), np.inf)
    return highs / 2 - lows / 2, counts


def _sparse_series_and_ranges(parts: Sequence[Floats]) -> tuple[NDArray[np.bool_], Floats]:
    """Sparse are those whose events, in every column, are of the usual size and about as few as usual."""
    columns = np.concatenate(parts, axis=2)
    sparse = np.ones(columns.shape[2], np.bool_)
    for sizes, counts in columns:
        if not (moving := sizes > 0).any() or (usual := np.median(counts[moving])) > _FEW_EVENTS:
            return np.zeros_like(sparse), columns[:, 0]
        sparse &= (sizes <= np.median(sizes[moving])) & (counts <= usual + 3 * np.sqrt(usual) + 1)
    return sparse, columns[:, 0]


def _shared_features(parts: Sequence[NDArray[np.bool_]]) -> NDArray[np.bool_]:
    """Those that most series have, given which each varying series has. Mere stubs, however many, have no say."""
    defined = np.concatenate(parts)
    if not len(defined):
        return np.ones(defined.shape[1], np.bool_)
    counts = defined.sum(axis=1)
    voters = defined[2 * counts >= counts.max()]
    return np.asarray(2 * voters.sum(axis=0) > len(voters))


def telling_features(
    features: Floats, standard: Floats, ordered: Floats, alike: np.ndarray, words: list[str | None], rows: Integers
) -> list[tuple[int | None, str]]:
    """For each of `rows`, the feature that is furthest from its typical values, and the furthest few in words."""
    if not len(rows):
        return []
    typical = np.rint(np.multiply(_TYPICAL, len(features) - 1)).astype(np.int64)
    lower, upper = ordered[typical]
    beyond = np.maximum(standard[rows] - upper, lower - standard[rows])
    beyond[:, [word is None for word in words]] = 0.0

    @cache
    def typical_ends(feature: int) -> list[float]:
        return list(np.sort(features[:, feature])[typical].tolist())

    def clause(row: int, feature: int) -> str:
        value, ends = features.item(row, feature), typical_ends(feature)
        gap = min(abs(value - end) for end in ends)
        span = " to ".join(dict.fromkeys(number_text(end, min(gap, ends[1] - ends[0] or gap)) for end in ends))
        way = "high" if value > ends[1] else "low"
        return f"{words[feature]} is {way}: {number_text(value, gap)} (typically {span})"

    told = []
    orders = np.argsort(-beyond.round(9), kind="stable").tolist()
    for row, distances, order in zip(rows.tolist(), beyond.tolist(), orders, strict=True):
        chosen: list[int] = []
        least = max(*distances, 0) / 4
        for feature in order:
            if len(chosen) == _MOST_REASONS or distances[feature] <= least:
                break
            if not any(alike[feature, other] for other in chosen):
                chosen.append(feature)
        text = "; ".join(clause(row, feature) for feature in chosen)
        told.append((next(iter(chosen), None), text or "each feature is typical, but few series combine them so"))
    return told


def alike_features(features: Floats) -> NDArray[np.bool_]:
    """For each pair, whether they say the same thing."""
    sample = features[:: len(features) // _SAMPLED_SERIES + 1]
    columns = np.ascontiguousarray(sample.T)
    order = columns.argsort() + np.arange(0, columns.size, len(sample))[:, None]
    ordered, ranks = columns.take(order), np.empty(columns.size)
    rises = np.diff(ordered, prepend=ordered[:, :1]) > 0
    ranks[order] = np.maximum.accumulate(rises * np.arange(len(sample)), axis=1)  # ties share their lowest rank
    return np.abs(covariances(standardised(ranks.reshape(columns.shape).T))) > _SAME_THING
