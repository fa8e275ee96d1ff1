"""Which rows of a table are unusual?"""

from collections.abc import Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
import polars as pl

from anomaly.analysis import progress
from anomaly.analysis.assembly import Arrangement, free_names, note_short_series, result_table
from anomaly.analysis.calibration import RESOLUTION, Calibration, above_unflagged, between_flags, calibrate_series
from anomaly.analysis.findings import Band, Findings
from anomaly.analysis.flags import JudgedColumn
from anomaly.analysis.options import FEWEST_ROWS, Criteria, Direction, Distance, check_choice
from anomaly.analysis.result import Result
from anomaly.analysis.rows_columns import Columns, is_category, judge_columns
from anomaly.analysis.rows_group import Breach, Group
from anomaly.analysis.rows_methods import METHODS
from anomaly.analysis.rows_reasons import row_verdicts
from anomaly.errors import InputError, SettingError
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.strays import stray_heap
from anomaly.stats.tails import TailName
from anomaly.tables.cells import first_listed, listed
from anomaly.tables.frames import load
from anomaly.tables.options import ReadOptions
from anomaly.tables.panel import series_numbers
from anomaly.tables.roles import column_names, find_values
from anomaly.threads import in_threads, one_crew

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


@one_crew()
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
    arranged = Arrangement(
        np.argsort(groups, kind="stable") if keys else np.arange(len(groups)), groups, int(groups.max()) + 1
    )
    edges = arranged.edges
    progress.report("measuring columns", 0.3)
    columns = judge_columns([table[name] for name in values], arranged, criteria.baseline)
    distances = np.abs(columns.signed[0]) if len(values) == 1 and not columns.codes else None
    calibration, breaches = _judge_groups(method, columns, edges, criteria)
    notes += note_short_series(calibration, edges, bool(keys))
    bands = {} if distances is None else {values[0]: _band(columns.each[0], distances, calibration, arranged)}
    verdicts = arranged.restored_table(row_verdicts(columns, breaches, calibration, edges, criteria))
    renames = free_names(table.columns)
    return Findings(
        question="rows",
        table=result_table(table.rename(renames) if renames else table, bands, verdicts),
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


def _band(column: JudgedColumn, distances: Floats, calibration: Calibration, arranged: Arrangement) -> Band:
    """Even, but cut short at a stray that lies nearer than the other side's ordinary values."""
    edges, flags = arranged.edges, calibration.flags(arranged.edges)
    passed, rows = above_unflagged(distances, flags, edges), np.flatnonzero(flags)
    groups = edges.searchsorted(rows, "right") - 1
    far = distances[rows] >= passed[groups]
    estimate, among_far = np.fmax(calibration.critical, passed), rows[far].searchsorted(edges)
    reach = between_flags(estimate, distances[rows[far]], far[far], among_far)
    band = arranged.band(column, reach, calibration)
    for bound, side in () if far.all() else ((band[1], -1), (band[2], 1)):
        cuts = ~far & (side * column.values[rows] > side * column.judged.expected[rows])
        limits = np.full(len(reach), np.inf)
        np.minimum.at(limits, groups[cuts], np.nextafter(side * column.values[rows[cuts]], -np.inf))
        bound[:] = side * np.minimum(side * bound, arranged.restored(limits.repeat(np.diff(edges))))
    return band


def unusual_rows(numbers: list[pl.Series]) -> Integers:
    """Those that `rows` flags by default, with no table and no reasons; none if there are too few."""
    arranged = Arrangement(np.arange(len(numbers[0])), np.zeros(len(numbers[0]), np.int64), 1)
    calibration, _ = _judge_groups("auto", judge_columns(numbers, arranged, None), arranged.edges, Criteria())
    return np.flatnonzero(calibration.flags(arranged.edges))


def _judge_groups(
    method: str, columns: Columns, edges: Integers, criteria: Criteria
) -> tuple[Calibration, list[Breach]]:
    """Each row's verdict, and the broken relations. The columns' deviations become those that the method sees."""
    signed = columns.signed
    deviations, apart = np.full(signed.shape[1], np.nan), np.zeros(signed.shape[1], np.bool_)
    empty = np.flatnonzero(np.isnan(signed[0]))
    empty = empty[np.isnan(signed[:, empty]).all(axis=0)]
    with_values = np.delete(np.arange(len(deviations)), empty) if len(empty) else np.arange(len(deviations))

    def judge_group(number: int) -> list[Breach]:
        start, stop = ends = groups[number]
        progress.report("judging rows", 0.4 + 0.5 * start / len(deviations))
        known = with_values[slice(*with_values.searchsorted(ends))]
        if (n_fitted := int(known.searchsorted(start + (criteria.baseline or stop)))) < FEWEST_ROWS:
            return []
        part = slice(start, stop) if len(known) == stop - start else known
        features, codes = partial(_features, columns.each, part), {at: of[part] for at, of in columns.codes.items()}
        own = np.ascontiguousarray(signed[:, part])
        group = Group(features, own, columns.zeros[number], codes, n_fitted)
        deviations[part], found, strays = METHODS[method].judge(group)
        for some in strays:
            apart[known[some]] = True
        if n_fitted == len(known):
            others = np.where(apart[part], np.nan, deviations[part]) if strays else deviations[part]
            apart[known[stray_heap(others, own, RESOLUTION)]] = True
        signed[:, part] = own  # free where it is no copy
        return [Breach(*each[:2], known[each.rows], *each[3:]) for each in found]

    groups, large_enough = list(pairwise(edges.tolist())), np.flatnonzero(np.diff(edges) >= FEWEST_ROWS).tolist()
    worthwhile = signed.size >= METHODS[method].cells_for_a_thread * len(groups)
    breaches = list(chain.from_iterable(in_threads(judge_group, large_enough, worthwhile=worthwhile)))
    return calibrate_series(deviations, edges, criteria, apart=apart), breaches


def _features(columns: list[JudgedColumn], part: slice | Integers) -> list[Floats]:
    chosen = [column.values if column.categories is None else column.judged.deviation for column in columns]
    return [values[part] for values in chosen]


def _choose_values(table: pl.DataFrame, value: object, taken: list[str]) -> tuple[list[str], list[str]]:
    if given := column_names(table, value, "--value"):
        if twice := [name for name in given if name in taken]:
            raise InputError(f"column {twice[0]!r} can be only one of --time, --value and --by")
        return given, []
    numbers = find_values(table, taken)
    others = [table[name] for name in table.columns if name not in taken and name not in numbers]
    chosen = {*numbers, *(column.name for column in others if is_category(column) and _repeats(column))}
    if not numbers:
        raise InputError(f"no numeric column to judge among {listed(table.columns[:30])}: name columns with --value")
    values = [name for name in table.columns if name in chosen]
    left_out = [column.name for column in others if column.name not in chosen]
    notes = [f"Judged: {first_listed(values, _NAMED_IN_NOTES)}."]
    if left_out:
        notes.append(f"Left out as ids, times, free text or empty: {first_listed(left_out, _NAMED_IN_NOTES)}.")
    return values, notes


def _repeats(column: pl.Series) -> bool:
    return 0 < 2 * column.drop_nulls().n_unique() <= column.count()
