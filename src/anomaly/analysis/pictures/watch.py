"""The periods of a `watch` run as a figure, and as a part of its report."""

from typing import TYPE_CHECKING

import polars as pl

from anomaly.analysis.pictures.common import time_axis
from anomaly.analysis.pictures.report import LISTED_ROWS
from anomaly.analysis.watch_periods import period_texts
from anomaly.charts import page
from anomaly.charts.counts import Counts, counts_spec
from anomaly.charts.panels import Spec, as_figure, empty_spec

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def periods_figure(periods: pl.DataFrame) -> "Figure":
    return as_figure(_periods_spec(periods))


def _periods_spec(periods: pl.DataFrame) -> Spec:
    if periods.is_empty():
        return empty_spec("No period was judged.")
    axis = time_axis(periods.to_series())
    numbers = (periods[name].to_numpy() for name in ("monitored", "flagged", "expected", "probability"))
    assert axis.times is not None
    counts = Counts(axis.times, periods["anomaly"].fill_null(False).to_numpy(), *numbers)
    return counts_spec(counts, time_title=axis.title)


def periods_section(periods: pl.DataFrame, unusual: pl.DataFrame) -> page.Html:
    guide = "The series flagged in each period, against the number that the rate of earlier periods would give."
    parts = [page.remark(guide), page.chart(_periods_spec(periods))]
    if len(unusual):
        names, texts = (unusual.columns[0], "probability", "reason"), period_texts(unusual.head(LISTED_ROWS))
        parts.append(page.table([*map(page.Column, names, texts, (False, True, False))]))
    found = f"Many series broke at once in {len(unusual):,} period{'s' * (len(unusual) > 1)}"
    return page.section(found if len(unusual) else "No period stands out across series", *parts)
