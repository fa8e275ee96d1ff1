"""The periods of a `watch` run: which one a row is in, which are asked for, and how many series broke in each."""

import re
from datetime import date, time, timedelta
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from anomaly.analysis.findings import Findings
from anomaly.errors import AnomalyError, SettingError
from anomaly.stats.arrays import Integers
from anomaly.stats.binomial import period_probabilities
from anomaly.tables.cells import CellError, unused_name
from anomaly.tables.columns import type_dates
from anomaly.tables.options import ReadOptions
from anomaly.tables.panel import Panel
from anomaly.tables.timeline import read_clock

Since: TypeAlias = str | float | date | time | timedelta | np.datetime64

FEWEST_TOGETHER = 2
_COLUMNS = ["monitored", "flagged", "expected", "probability", "anomaly"]


def moments(column: pl.Series | None, series: Integers, order: Integers) -> Integers:
    """For the rows in `order`, a number that rises with time and that the rows of a period share."""
    if column is not None:
        return read_clock(column, None).elapsed[order]
    owners = series[order]
    return np.arange(len(order)) - owners.searchsorted(owners)


def rows_since(panel: Panel, since: Since, timezone: str | None, read: ReadOptions) -> NDArray[np.bool_]:
    """For the rows in the panel's order, whether each is to be judged."""
    column = panel.table[panel.time] if panel.time else None
    ticks = moments(column, panel.series, panel.order)
    text = str(since).strip()
    if newest := re.fullmatch(r"(?i)last ?([1-9][0-9]{0,8})?", text):
        return np.asarray(ticks >= np.unique(ticks)[-int(newest[1] or 1) :][0])
    if (column is None or column.dtype.is_numeric()) and re.fullmatch(r"-?[0-9]+(\.[0-9]*)?(e[-+]?[0-9]+)?", text):
        return np.asarray((ticks if column is None else column.to_numpy()[panel.order]) >= float(text))
    if column is not None and (clock := read_clock(column, timezone)).dated:
        given = _as_time(since if isinstance(since, date | time | timedelta) else text, read)
        if given is not None and _is_dated(given) == _is_dated(column):
            start = read_clock(given, timezone)
            zoned = getattr(given.dtype, "time_zone", None)
            if zoned and clock.zone:
                return np.asarray(ticks >= start.elapsed[0])
            return np.asarray(clock.local[panel.order] >= start.local[0])
    kind = "a row number" if column is None else f"a time such as {column.drop_nulls()[-1]}"
    raise SettingError(f"--since must be {kind}, 'last' or 'last N'; got {since!r}")


def _as_time(since: str | date | time | timedelta, read: ReadOptions) -> pl.Series | None:
    if not isinstance(since, str):
        return pl.Series([since])
    try:
        return type_dates(pl.Series("since", [f"{since}-01-01" if re.fullmatch("[0-9]{4}", since) else since]), read)
    except (CellError, AnomalyError):
        return None


def _is_dated(column: pl.Series) -> bool:
    return column.dtype not in (pl.Time, pl.Duration)


def period_counts(findings: Findings) -> pl.DataFrame:
    """For each period with a verdict, in order: its `moment`, one `row` of it, `monitored` and `flagged`."""
    table, order = findings.table, findings.order
    ticks = moments(table[findings.time] if findings.time else None, findings.series, order)
    rows = pl.DataFrame(
        {"moment": ticks, "row": order, "series": findings.series[order], "flag": table["anomaly"][order]}
    ).drop_nulls()
    series = rows.group_by("moment", "series").agg(pl.min("row"), pl.col("flag").any())
    counts = series.group_by("moment").agg(pl.min("row"), monitored=pl.len(), flagged=pl.sum("flag"))
    return counts.cast(pl.Int64).sort("moment")


def periods_table(whole: Findings, shown: pl.Series) -> pl.DataFrame:
    """The periods whose moments are `shown`. Their rates come from all earlier periods of the `whole` run."""
    counts, alpha = period_counts(whole), float(whole.alpha[0])
    probability, rate = period_probabilities(counts["monitored"].to_numpy(), counts["flagged"].to_numpy(), alpha)
    when = whole.table[whole.time][counts["row"]] if whole.time else counts["moment"].alias("row")
    table = counts.select(
        when.alias(unused_name(when.name, _COLUMNS)),
        "monitored",
        "flagged",
        expected=pl.col("monitored") * pl.Series(rate, nan_to_null=True),
        probability=pl.Series(probability, nan_to_null=True),
    )
    unusual = (pl.col("probability") < alpha) & (pl.col("flagged") >= FEWEST_TOGETHER)
    table = table.with_columns(anomaly=pl.when(pl.col("probability").is_not_null()).then(unusual))
    return table.filter(counts["moment"].is_in(shown.implode()))


def period_texts(periods: pl.DataFrame) -> tuple[list[str], list[str], list[str]]:
    """The time, the probability and the reason of each of these judged periods."""
    counts = periods.select("flagged", "monitored", "expected").iter_rows()
    return (
        [str(when) for when in periods.to_series()],
        [f"{probability:.1e}" for probability in periods["probability"]],
        ["{:,} of {:,} series are flagged, against {:,.2f} expected".format(*numbers) for numbers in counts],
    )
