"""The findings of `rows`, as scatters of the columns that show them best."""

import numpy as np
import polars as pl

from anomaly.analysis.findings import Findings
from anomaly.analysis.pictures.common import MOST_TARGETS, floats, key_text, reasons_of, strangest, verdicts_of
from anomaly.charts.pairs import telling_pairs
from anomaly.charts.panels import Spec, empty_spec
from anomaly.charts.scatter import Cloud, Variable, scatter_spec
from anomaly.stats.arrays import Integers

MOST_SCATTERS, MOST_CATEGORIES, SAMPLED_ROWS = 6, 10, 5_000


def rows_spec(findings: Findings, top: int) -> Spec:
    flags, probabilities, _ = verdicts = verdicts_of(findings)
    ranked = findings.ranked_series(np.flatnonzero(~np.isnan(probabilities)))
    if not len(ranked):
        return empty_spec("No row was judged.")
    most = min(top, MOST_SCATTERS)
    shown = ranked[: min(most, max(len(np.unique(findings.series[flags])), 1))]
    clouds = []
    for series in shown:
        rows = np.flatnonzero((findings.series == series) & ~np.isnan(probabilities))
        flagged = np.flatnonzero(flags[rows])
        targets = strangest(verdicts, rows, min(len(flagged) or MOST_SCATTERS, MOST_TARGETS))
        title, reasons = key_text(findings, rows[0]), reasons_of(findings, rows[flagged])
        for x, y in _axes(findings, rows, targets, most // len(shown)):
            clouds.append(Cloud(title, x, y, rows, probabilities[rows], flagged, reasons))
    drawn = {variable.name for cloud in clouds for variable in (cloud.x, cloud.y)}
    caption = ""
    if len(shown) < len(ranked):
        caption = f"The {len(shown)} most surprising of {len(ranked):,} groups"
    elif len(drawn) < len(findings.values):
        caption = f"The {len(drawn)} most telling of {len(findings.values):,} columns"
    return scatter_spec(clouds, caption=caption)


def _axes(findings: Findings, rows: Integers, targets: Integers, most: int) -> list[tuple[Variable, Variable]]:
    def variable(name: str, among: Integers, first: Integers) -> Variable:
        return _variable(findings.table[name][among], first)

    names = findings.values
    if len(names) == 1:
        return [(Variable("row", rows.astype(float)), variable(names[0], rows, targets))]
    others = np.delete(rows, targets)
    sample = np.r_[rows[targets], others[:: len(others) // SAMPLED_ROWS + 1]]
    leading = np.arange(len(targets))
    sampled = [_variable(findings.table[name][sample], leading, merging=False) for name in names]
    pairs = telling_pairs(sampled, leading, most)
    return [(variable(names[x], rows, targets), variable(names[y], rows, targets)) for x, y in pairs]


def _variable(column: pl.Series, targets: Integers, *, merging: bool = True) -> Variable:
    """A text column keeps the categories of `targets` and the commonest, and merges the rest if `merging`."""
    if column.dtype.is_numeric():
        return Variable(column.name, floats(column))
    text = column.cast(pl.String).fill_null("(missing)").rename("text")
    names = text.value_counts().sort("count", "text", descending=[True, False])["text"]
    if merging and len(names) > MOST_CATEGORIES:
        wanted = text[targets].unique(maintain_order=True).head(MOST_CATEGORIES // 2)
        wanted = pl.concat([wanted, names.head(MOST_CATEGORIES)]).unique(maintain_order=True).head(MOST_CATEGORIES - 1)
        names = names.filter(names.is_in(wanted.implode()))
    codes = floats(text.replace_strict(names, np.arange(len(names)), default=len(names)))
    return Variable(column.name, codes, [*names, "(others)"][: int(codes.max()) + 1])
