"""Which rows of a table are unusual?"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from anomaly.analysis import progress
from anomaly.analysis.assembly import Arrangement, free_names, note_short_series, result_table
from anomaly.analysis.calibration import between_flags, calibrate_series
from anomaly.analysis.deviations import LARGEST_VALUE, Deviations, standardise
from anomaly.analysis.findings import Findings
from anomaly.analysis.flags import JudgedColumn
from anomaly.analysis.judging import largest_deviation
from anomaly.analysis.options import FEWEST_ROWS, Criteria, Direction, Distance, check_choice
from anomaly.analysis.result import Result
from anomaly.analysis.rows_group import Breach, Group
from anomaly.analysis.rows_methods import METHODS
from anomaly.analysis.rows_reasons import row_verdicts
from anomaly.errors import InputError, SettingError
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.tails import TailName
from anomaly.tables.cells import first_listed, listed
from anomaly.tables.frames import load
from anomaly.tables.options import ReadOptions
from anomaly.tables.panel import as_numbers, series_numbers
from anomaly.tables.roles import column_names, find_values

_NORMAL_Q90 = 1.645
_NAMED_IN_NOTES = 8


def rows(
    data: Any,
    *,
    value: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    time: str | None = None,
    method: str = "auto",
    alpha: float | None = None,
    tail: TailName = "auto",
    direction: Direction = "both",
    min_deviation: Distance = 0.0,
    baseline: int | None = None,
    period: object = None,
    timezone: str | None = None,
    read: ReadOptions | None = None,
) -> Result:
    """Find the unusual rows of a table, whatever their order. The result keeps all of the table's columns.

    Args:
        value: The columns to judge. By default all numbers and categories, but not ids, free text or times.
        by: Columns that part the table into groups, each judged on its own.
        time: A column that names each row in listings and episodes, and is not judged.
        method: "auto", "isolation_forest" or "kde".

    The other arguments are those of `times`; `period` and `timezone` have no effect here.

    Example:
        >>> table = np.random.default_rng(0).normal(size=(300, 4))
        >>> table[77, 2] = 12
        >>> rows(table).anomalies["reason"][0]
        'value_3 is 12, above the expected -0.077'
    """
    criteria = Criteria(alpha, tail, direction, min_deviation, baseline)
    check_choice("method", method, METHODS)
    if tail == "assumed":
        raise SettingError("rows assumes no distribution, so tail cannot be assumed")
    progress.report("reading", 0.0)
    loaded = load(data, read or ReadOptions(date_order=None if time else "either"))
    return Result(find_rows(loaded.table, criteria, method, value=value, by=by, time=time), loaded)


def find_rows(
    table: pl.DataFrame,
    criteria: Criteria,
    method: str = "auto",
    *,
    value: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    time: str | None = None,
) -> Findings:
    if table.is_empty():
        raise InputError("the table has no rows of data")
    keys, times = column_names(table, by, "--by"), column_names(table, None if time is None else [time], "--time")
    values, notes = _choose_values(table, value, [*keys, *times])
    groups = series_numbers(table, keys)
    arranged = Arrangement(np.argsort(groups, kind="stable"), groups, int(groups.max()) + 1)
    edges = arranged.edges
    progress.report("measuring columns", 0.3)
    columns = [_judge_column(table[name], arranged, criteria.baseline) for name in values]

    distances = largest_deviation([column.judged for column in columns])
    deviations, explained, breaches = _judge_groups(method, columns, distances, edges, criteria.baseline)
    calibration = calibrate_series(deviations, edges, criteria)
    notes += note_short_series(calibration, edges, bool(keys))
    bands = {}
    if len(columns) == 1 and columns[0].categories is None:
        flagged = calibration.probability < np.repeat(calibration.alpha, np.diff(edges))
        reach = between_flags(calibration.critical, distances, flagged, edges)
        bands[values[0]] = arranged.band(columns[0], reach, calibration)
    verdicts = arranged.restored_table(row_verdicts(explained, breaches, calibration, edges, criteria))
    renames = free_names(table.columns)
    return Findings(
        question="rows",
        table=result_table(table.rename(renames), bands, verdicts),
        by=[renames.get(name, name) for name in keys],
        time=renames.get(times[0], times[0]) if times else None,
        values=[renames.get(name, name) for name in values],
        method=method,
        tail=criteria.tail,
        alpha=calibration.alpha,
        series=groups,
        order=arranged.order,
        bands={},
        notes=notes,
    )


def _judge_groups(
    method: str, columns: list[JudgedColumn], distances: Floats, edges: Integers, baseline: int | None
) -> tuple[Floats, list[JudgedColumn], list[Breach]]:
    """Each row's deviation, the columns with the deviations that the method sees in them, and the broken relations."""
    features = np.stack([_feature(column) for column in columns], axis=1)
    signed = np.stack([_signed(column) for column in columns])
    codes = {at: _codes(column.categories) for at, column in enumerate(columns) if column.categories is not None}
    deviations, alone, breaches = np.full(len(distances), np.nan), np.abs(signed), []
    for start, stop in pairwise(edges.tolist()):
        progress.report("judging rows", 0.4 + 0.5 * start / len(distances))
        known = start + np.flatnonzero(~np.isnan(distances[start:stop]))
        n_fitted = int(known.searchsorted(start + (baseline or stop)))
        if n_fitted >= FEWEST_ROWS:
            part = slice(start, stop) if len(known) == stop - start else known
            own_codes = {at: column[part] for at, column in codes.items()}
            judged = METHODS[method](Group(features[part], np.ascontiguousarray(signed[:, part]), own_codes, n_fitted))
            deviations[part] = judged.deviation
            if judged.alone is not None:
                alone[:, part] = judged.alone
            breaches += [breach._replace(rows=known[breach.rows]) for breach in judged.breaches]
    explained = [
        column._replace(judged=column.judged._replace(deviation=own))
        for column, own in zip(columns, alone, strict=True)
    ]
    return deviations, explained, breaches


def _choose_values(table: pl.DataFrame, value: object, taken: list[str]) -> tuple[list[str], list[str]]:
    if given := column_names(table, value, "--value"):
        if twice := [name for name in given if name in taken]:
            raise InputError(f"column {twice[0]!r} can be only one of --time, --value and --by")
        return given, []
    numbers = find_values(table, taken)
    others = [column for column in table if column.name not in taken and column.name not in numbers]
    chosen = {*numbers, *(column.name for column in others if _is_category(column) and _repeats(column))}
    if not numbers:
        raise InputError(f"no numeric column to judge among {listed(table.columns[:30])}: name columns with --value")
    values = [name for name in table.columns if name in chosen]
    left_out = [column.name for column in others if column.name not in chosen]
    notes = [f"Judged: {first_listed(values, _NAMED_IN_NOTES)}."]
    if left_out:
        notes.append(f"Left out as ids, times, free text or empty: {first_listed(left_out, _NAMED_IN_NOTES)}.")
    return values, notes


def _is_category(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean)


def _repeats(column: pl.Series) -> bool:
    return 0 < 2 * column.drop_nulls().n_unique() <= column.count()


def _judge_column(column: pl.Series, arranged: Arrangement, baseline: int | None) -> JudgedColumn:
    """A number by its distance from its group's median; a category by how much rarer it is than the commonest."""
    edges = arranged.edges
    if _is_category(column):
        categories = column.gather(arranged.order)
        counts = _over_groups(pl.DataFrame({"x": categories}), edges, pl.col("x").count(), "x").astype(float)
        counts[counts == 0] = np.nan
        most = _over_groups(pl.DataFrame({"x": counts}, nan_to_null=True), edges, pl.col("x").max())
        rarity = Deviations(most, np.ones(len(counts)), np.sqrt(2 * np.log(most / counts)))
        return JudgedColumn(column.name, counts, rarity, categories)
    values = arranged.arranged(as_numbers([column])[:, 0])
    bounded = np.clip(values, -LARGEST_VALUE, LARGEST_VALUE)
    frame, fitted = pl.DataFrame({"x": bounded}, nan_to_null=True), pl.col("x").head(baseline or len(values))
    middle = _over_groups(frame, edges, fitted.quantile(0.5, "lower"))
    gaps = pl.DataFrame({"x": np.abs(bounded - middle)}, nan_to_null=True)
    reach = _over_groups(gaps, edges, fitted.quantile(0.9, "lower"))
    # Where just over a tenth of the values differ from the rest, the reach is that of the smallest of them.
    usual_step = _over_groups(gaps, edges, fitted.filter(fitted > 0).quantile(0.5, "lower"))
    scale = np.where(reach > 0, np.fmax(reach, usual_step), 0.0) / _NORMAL_Q90
    return JudgedColumn(column.name, values, standardise(bounded, middle, scale, edges))


def _over_groups(frame: pl.DataFrame, edges: Integers, statistic: pl.Expr, *within: str) -> Floats:
    """For each row, `statistic` of its group."""
    if len(edges) == 2 and not within:
        return np.full(len(frame), frame.select(statistic.cast(pl.Float64)).to_series().to_numpy()[0])
    grouped = frame.with_columns(group=np.repeat(np.arange(len(edges) - 1), np.diff(edges)))
    return grouped.select(statistic.over("group", *within).cast(pl.Float64)).to_series().to_numpy()


def _feature(column: JudgedColumn) -> Floats:
    return column.values if column.categories is None else column.judged.deviation


def _signed(column: JudgedColumn) -> Floats:
    judged = column.judged
    return (
        np.copysign(judged.deviation, column.values - judged.expected)
        if column.categories is None
        else judged.deviation
    )


def _codes(categories: pl.Series) -> Integers:
    return (categories.cast(pl.String).rank("dense").cast(pl.Int64).fill_null(0) - 1).to_numpy()
