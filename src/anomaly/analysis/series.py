"""Which series in a collection are unusual?"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from anomaly.analysis import progress
from anomaly.analysis.assembly import VERDICT_COLUMNS
from anomaly.analysis.collection import Collection, as_collection
from anomaly.analysis.descriptions import Description, alike_features, describe, extent, telling_features
from anomaly.analysis.findings import Findings
from anomaly.analysis.options import FEWEST_ROWS, Criteria, check_choice, check_count
from anomaly.analysis.series_judging import MOST_KERNELS, is_sampled, judge_series, off_map_distances
from anomaly.analysis.series_result import FeatureMap, SeriesResult
from anomaly.errors import InputError, SettingError
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.components import principal_components, sorted_columns, standardised
from anomaly.stats.density.bandwidths import RULES
from anomaly.stats.density.kernel_density import KernelDensity
from anomaly.stats.features import FEATURE_NAMES, SEASONAL_FEATURES
from anomaly.stats.tails import TailName
from anomaly.tables.cells import unused_name
from anomaly.tables.frames import Loaded, load
from anomaly.tables.options import ReadOptions
from anomaly.tables.seasons import Period
from anomaly.tables.whole import whole
from anomaly.threads import one_crew, side_by_side

_SERIES_FOR_THREADS = 1000

_DEFAULT_ALPHA = 0.01
_NOT_FOR_SERIES = ("direction", "min_deviation", "baseline")


@one_crew()
def series(
    data: Any,
    *,
    time: str | None = None,
    value: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    method: str = "auto",
    alpha: float | None = None,
    tail: TailName = "auto",
    period: Period = None,
    timezone: str | None = None,
    bandwidth: str | ArrayLike = "lookout",
    components: int = 2,
    read: ReadOptions | None = None,
    **refused: object,
) -> SeriesResult:
    """Find the series that are unlike the rest. The table has one row for each, with its features and coordinates.

    Each series is described by 48 features, placed on their first principal components, and judged by how thin
    the other series lie around it. A series whose features are undefined has nulls, and a reason.

    Args:
        data: A path, a table or a 2-D array. Without `by` columns, each value column is a series.
        method: "kde" goes by that density alone. "auto", with the default tail, also flags a series that lies far
            off the components, where they cannot show it.
        alpha: The share of ordinary series to flag, by default 0.01.
        bandwidth: Of the kernel density: "lookout", "robust", "normal", or the kernel's covariance matrix.
        components: How many principal components to place the series on.

    The other arguments are those of `times`. `direction`, `min_deviation` and `baseline` are refused.

    Example:
        >>> table = np.random.default_rng(0).normal(size=(60, 200))
        >>> table[:, 41] = table[:, 41].cumsum()
        >>> series(table).anomalies["series"][0]
        'value_42'
    """
    for name in refused:
        if name not in _NOT_FOR_SERIES:
            raise TypeError(f"series() got an unexpected keyword argument {name!r}")
        raise SettingError(f"{name} is about single values, and series judges each series as a whole")
    criteria = Criteria(_DEFAULT_ALPHA if alpha is None else alpha, tail)
    check_choice("method", method, ("auto", "kde"))
    if tail == "assumed":
        raise SettingError("series assumes no distribution, so tail cannot be assumed")
    kernel = _checked_bandwidth(bandwidth, components)
    progress.report("reading", 0.0)
    loaded = load(data, read or ReadOptions(), compact=True)
    progress.report("finding the series", 0.2)
    collection = as_collection(loaded.table, time=time, value=value, by=by, period=period, timezone=timezone)
    if loaded.source is None:  # the file's table is large, and no result draws on it
        loaded = Loaded(pl.DataFrame())
        collection = collection._replace(keys=collection.keys.cast({pl.Categorical: pl.String}))
    if (count := whole().total(collection.keys.height)) < FEWEST_ROWS:
        raise InputError(
            f"too few series: {FEWEST_ROWS} are needed, and there {'is' if count == 1 else 'are'} {count}; "
            "--by names the columns that tell series apart, and times judges the values of a single one"
        )
    progress.report("describing the series", 0.3)

    def conclude(
        collection: Collection,
        description: Description,
        measure: Callable[[], tuple[bool, int]],
        only: Callable[[int], Collection],
        loaded: Loaded,
    ) -> SeriesResult:
        """The values of the series are reached only by `measure` and `only`."""
        _check_enough(description, components, measure)
        progress.report("comparing the series", 0.8)
        findings, shares, shown = _compare(collection, description, method, criteria, kernel, components)
        return SeriesResult(findings, loaded, FeatureMap(only, shares, shown))

    measure = partial(extent, collection)
    return whole().concluded(conclude, collection, describe(collection), measure, collection.only, loaded)


def _checked_bandwidth(bandwidth: str | ArrayLike, components: int) -> str | Floats:
    check_count("components", components, 1)
    if components is None or isinstance(components, bool) or components > len(FEATURE_NAMES):
        raise SettingError(f"components must be a whole number from 1 to {len(FEATURE_NAMES)}; got {components!r}")
    if isinstance(bandwidth, str):
        check_choice("bandwidth", bandwidth, RULES)
        return bandwidth
    return KernelDensity(np.zeros((2, components)), bandwidth).bandwidth


def _check_enough(description: Description, components: int, measure: Callable[[], tuple[bool, int]]) -> None:
    """Series that are all flat are no mistake: each is listed, and none is unusual."""
    count = int(description.complete.sum())
    if count < FEWEST_ROWS:
        varies, longest = measure()
        if not varies and longest >= FEWEST_ROWS:
            return
        reason, _ = Counter(filter(None, description.lacking)).most_common(1)[0]
        raise InputError(
            f"too few series: {FEWEST_ROWS} are needed, and only {count} of {len(description.complete):,} have "
            f"features that can be compared; the commonest cause: {reason}"
        )
    if 2 * components >= count:
        raise SettingError(f"components must be under half of the {count} series that are judged; got {components}")


def _compare(
    collection: Collection,
    description: Description,
    method: str,
    criteria: Criteria,
    kernel: str | Floats,
    components: int,
) -> tuple[Findings, Floats, Integers]:
    """The findings, and the `shares` and `columns` of their `FeatureMap`."""
    count, used = collection.keys.height, np.flatnonzero(description.used)
    judged = np.flatnonzero(description.complete)
    coordinates, verdicts = np.full((count, components), np.nan), np.full((2, count), np.nan)
    reasons, shares, shown = list(description.lacking), np.zeros(components), np.zeros(count, np.int64)
    notes = list(collection.notes)
    if len(judged):
        expected = len(FEATURE_NAMES) - (0 if collection.period else len(SEASONAL_FEATURES))
        if left_out := expected * len(collection.values) - len(used):
            notes.append(f"Features that are left out, because most series are too short or too plain: {left_out}.")
        features = description.matrix.T[used].take(judged, axis=1).T  # each feature is contiguous
        standard = standardised(features)
        spread = len(judged) >= _SERIES_FOR_THREADS
        found, ordered = side_by_side(
            lambda: principal_components(standard, components), lambda: sorted_columns(standard), worthwhile=spread
        )
        coordinates[judged] = found.scores
        words = [description.words[feature] for feature in used]
        counted = np.array([word is not None for word in words])
        off_map = off_map_distances(standard, ordered, found, counted) if method == criteria.tail == "auto" else None
        sparse, ranges = description.sparse[judged], description.ranges[:, judged]
        judging = partial(judge_series, found, kernel, criteria, off_map, sparse, ranges)
        verdicts[:, judged], alike = side_by_side(judging, lambda: alike_features(features), worthwhile=spread)
        if is_sampled(len(judged), components):
            notes.append(f"With so many components, the density is that of at most {MOST_KERNELS:,} of the series.")
        flagged = np.flatnonzero(verdicts[1, judged] < criteria.alpha)
        told = telling_features(features, standard, ordered, alike, words, flagged)
        for row, (feature, text) in zip(judged[flagged], told, strict=True):
            reasons[row], shown[row] = text, used[feature or 0] // len(FEATURE_NAMES)
        if differing := np.count_nonzero(ordered[-1]):
            shares = found.variances / differing
            held = f"{components} components hold" if components > 1 else "1 component holds"
            notes.append(f"The series differ in {differing} features, and {held} {shares.sum():.0%} of that.")

    axes = [f"PC{number + 1}" for number in range(components)]
    numbers = np.hstack([description.matrix, coordinates, verdicts.T])
    names = [*description.names, *axes, *VERDICT_COLUMNS[:2]]
    table = pl.DataFrame(numbers, names, orient="row", nan_to_null=True)
    flags = (table["probability"] < criteria.alpha).alias("anomaly")
    table = table.hstack([flags, pl.Series("reason", reasons, pl.String)])
    keys = collection.keys
    if clashing := set(keys.columns) & set(table.columns):
        keys = keys.rename({name: unused_name(f"{name}_input", {*table.columns, *keys.columns}) for name in clashing})
    findings = Findings(
        question="series",
        table=keys.hstack(table),
        by=keys.columns,
        time=None,
        values=axes,
        method=method,
        tail=criteria.tail,
        alpha=criteria.alphas(np.array([count])),
        series=np.zeros(count, np.int64),
        order=np.arange(count),
        bands={},
        notes=notes,
    )
    return findings, shares, shown
