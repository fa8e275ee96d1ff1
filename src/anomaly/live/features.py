"""Encoded rows as features: one-hot categories, calendar parts, their names and their scaler."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from anomaly.jit import kernel
from anomaly.live.columns import Column
from anomaly.live.history import spread_sample
from anomaly.program import Step
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.aligned import CACHE_LINE
from anomaly.stats.lanes.hints import prefetch

_VALUE, _CATEGORY, _CONSTANT, _HOUR, _DAY, _MONTH, _WEEKDAY = range(7)
_PLAIN, _SINE, _COSINE = range(3)
_CALENDAR_NAMES = {_HOUR: "hour", _DAY: "day", _MONTH: "month", _WEEKDAY: "weekday"}
_CYCLE_DAYS = {_HOUR: 1, _DAY: 31, _MONTH: 365, _WEEKDAY: 7}
_PROFILE_ROWS, _ROWS_AHEAD = 256, 12
_ABSURD = 1e6

Feature: TypeAlias = tuple[int, int, int]
"""A column's place, a kind, and a category's code or the form of a calendar part. Two may have the same name."""


class Layout:
    """A frozen order of features. Later columns are dropped, and a later category is all zeros."""

    def __init__(self, features: list[Feature]) -> None:
        # With no features at all, one constant stands in, and every point is alike.
        features = features or [(0, _CONSTANT, _PLAIN)]
        self._table = np.array(features, np.int64)
        self._is_identity = features == [(place, _VALUE, _PLAIN) for place in range(len(features))]

    @property
    def places(self) -> Integers:
        """The column of each feature."""
        return self._table[:, 0].copy()

    def apply(self, rows: Floats) -> Floats:
        features, steps = self.steps(rows)
        for step in steps:
            step.run(False)
        return features

    def steps(self, rows: Floats) -> tuple[Floats, list[Step]]:
        """An array for the features of `rows`, and the steps that fill it."""
        if self._is_identity and rows.shape[1] == len(self._table):
            return rows, []
        features = np.empty((len(rows), len(self._table)))
        return features, [Step(_expand, rows, self._table, features)]


class Profile(NamedTuple):
    """Per column, the typical value and the range that holds about 98% of a sample. NaN if it has none."""

    typical: Floats
    lower: Floats
    upper: Floats


class Scaler(NamedTuple):
    feature_names: list[str]
    mean: list[float]
    std: list[float]


def sample_of(ring: Floats, places: Integers, width: int) -> tuple[Floats, Profile, bool]:
    """Those rows, their profile, and whether they have holes.

    A value a million times its column's size away would ruin any fit, and becomes a hole.
    """
    ordered = ring.take(places[spread_sample(len(places), _PROFILE_ROWS)], axis=0)[:, :width].T.copy()
    ordered.sort()
    levels, rows = np.empty((3, width)), np.empty((len(places), width))
    _read_levels(ordered, levels)
    return rows, Profile(*levels), _take_plausible(ring, places, levels, rows) > 0


def fit_scaler(columns: list[Column], ring: Floats) -> Scaler:
    """The public feature order with each feature's mean and population deviation, over a sample of `ring`."""
    named = [pair for place, column in enumerate(columns) for pair in _named_features(place, column)]
    if not named:
        return Scaler([], [], [])
    rows, *_ = sample_of(ring, spread_sample(len(ring)), ring.shape[1])
    mean, std = np.zeros((2, len(named)))
    _fill_moments(Layout([feature for _, feature in named]).apply(rows), mean, std)
    return Scaler([name for name, _ in named], mean.tolist(), std.tolist())


def forest_layout(columns: list[Column], rows: Floats, circular: bool) -> Layout:
    """The features that say something about `rows`. A category seen once is as unknown as a new one."""
    features: list[Feature] = []
    for place, column in enumerate(columns):
        if column.type == "numeric":
            features.append((place, _VALUE, _PLAIN))
        elif column.type == "categorical":
            counts = np.bincount(rows[rows[:, place] >= 0, place].astype(np.int64))
            features += [(place, _CATEGORY, code) for code in np.flatnonzero(counts > 1).tolist()]
        elif circular:
            days = (np.fmax.reduce(rows[:, place]) - np.fmin.reduce(rows[:, place])) / 86_400
            cycles = [kind for kind, length in _CYCLE_DAYS.items() if days >= 2 * length]
            features += [(place, kind, form) for kind in cycles for form in (_SINE, _COSINE)]
        else:
            features += [(place, kind, _PLAIN) for kind in _CALENDAR_NAMES]
    return Layout(features)


def _named_features(place: int, column: Column) -> list[tuple[str, Feature]]:
    if column.type == "numeric":
        return [(column.name, (place, _VALUE, _PLAIN))]
    if column.type == "timestamp":
        return [(f"{column.name}_{name}", (place, kind, _PLAIN)) for kind, name in _CALENDAR_NAMES.items()]
    return sorted(
        (f"{column.name}_{category}", (place, _CATEGORY, code)) for code, category in enumerate(column.categories)
    )


@kernel
def _read_levels(ordered: Floats, levels: Floats) -> None:
    for column in range(len(ordered)):
        last = ordered.shape[1] - 1
        while last > 0 and math.isnan(ordered[column, last]):
            last -= 1
        margin = min((last + 99) // 100, last // 2)
        for level, rank in enumerate((last // 2, margin, last - margin)):
            levels[level, column] = ordered[column, rank]


@kernel
def _take_plausible(ring: Floats, places: Integers, levels: Floats, kept: Floats) -> int:
    """Returns the number of holes."""
    typical, most, n_holes = levels[0], np.empty(levels.shape[1]), 0
    for column in range(len(typical)):
        size = max(levels[2, column] - levels[1, column], abs(typical[column]))
        most[column] = (size if size > 0 else 1e9) * _ABSURD
    for row in range(len(places)):
        ahead = ring[places[min(row + _ROWS_AHEAD, len(places) - 1)]]
        for column in range(0, len(typical), CACHE_LINE // 8):
            prefetch(ahead, column)
        given = ring[places[row]]
        for column in range(len(typical)):
            value = math.nan if abs(given[column] - typical[column]) > most[column] else given[column]
            kept[row, column] = value
            n_holes += value != value
    return n_holes


@kernel
def _fill_moments(features: Floats, mean: Floats, std: Floats) -> None:
    """Each pass takes the columns side by side."""
    n_rows, width = features.shape
    count, unit, total, squares = np.zeros(width), np.zeros(width), np.zeros(width), np.zeros(width)
    for row in range(n_rows):
        for column in range(width):
            size = abs(features[row, column])
            count[column] += size == size
            unit[column] = size if size > unit[column] else unit[column]
    for column in range(width):  # a power of two keeps squares from overflowing, and costs no precision
        unit[column], count[column] = math.ldexp(0.5, math.frexp(unit[column])[1]), max(count[column], 1.0)
    for _ in range(2):  # summing again from the first mean takes out its rounding
        for column in range(width):
            mean[column] += total[column] / count[column]
            total[column] = squares[column] = 0.0
        for row in range(n_rows):
            for column in range(width):
                gap = features[row, column] / unit[column] - mean[column]
                total[column] += gap if gap == gap else 0.0
                squares[column] += gap * gap if gap == gap else 0.0
    for column in range(width):
        spread = math.sqrt(max(squares[column] - total[column] * total[column] / count[column], 0.0) / count[column])
        mean[column] = (mean[column] + total[column] / count[column]) * unit[column]
        std[column] = spread * unit[column] if spread > 1e-14 else 1.0


@kernel
def _expand(rows: Floats, table: Integers, features: Floats) -> None:
    for row in range(len(rows)):
        for feature in range(len(table)):
            place, kind, detail = table[feature, 0], table[feature, 1], table[feature, 2]
            value = 0.0 if kind == _CONSTANT else rows[row, place]
            if kind in (_VALUE, _CONSTANT) or math.isnan(value):
                features[row, feature] = value
            elif kind == _CATEGORY:
                features[row, feature] = 1.0 if value == detail else 0.0
            else:
                features[row, feature] = _calendar_part(value, kind, detail)


@kernel
def _calendar_part(seconds: float, kind: int, form: int) -> float:
    """The hour, day of month, month or weekday of a local clock reading, plainly or as a point on a circle."""
    days = math.floor(seconds / 86_400)
    hours = (seconds - days * 86_400) / 3600
    # Counting years from 1 March puts the leap day last, which makes month lengths a simple pattern.
    in_era = (days + 719_468) % 146_097
    year = (in_era - in_era // 1460 + in_era // 36_524 - in_era // 146_096) // 365
    in_year = in_era - (365 * year + year // 4 - year // 100)
    months = (5 * in_year + 2) // 153
    if kind == _HOUR:
        part, turns = math.floor(hours), hours / 24
    elif kind == _DAY:
        part = in_year - (153 * months + 2) // 5 + 1
        turns = part / 31
    elif kind == _MONTH:
        part, turns = (months + 2) % 12 + 1, in_year / 366
    else:
        part = (days + 3) % 7
        turns = part / 7
    if form == _PLAIN:
        return float(part)
    return math.sin(2 * math.pi * turns) if form == _SINE else math.cos(2 * math.pi * turns)
