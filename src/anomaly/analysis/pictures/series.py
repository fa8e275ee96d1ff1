"""The findings of `series` as a figure, and as a report."""

from functools import partial
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from anomaly.analysis.findings import Findings
from anomaly.analysis.pictures.common import key_part, key_text, time_axis
from anomaly.analysis.pictures.figures import PANELS, check_top
from anomaly.analysis.pictures.report import LISTED_ROWS, cell_texts, main_section, write_page
from anomaly.analysis.series_result import FeatureMap
from anomaly.charts import page
from anomaly.charts.feature_map import Dots, Sample, feature_map_spec
from anomaly.charts.panels import Spec, as_figure, empty_spec
from anomaly.charts.scatter import CELLS, MOST_POINTS, Variable
from anomaly.charts.text import number, shortened
from anomaly.charts.thinning import cloud_outline
from anomaly.stats.arrays import Integers

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

FEWEST_PAIRS, MOST_FLAGS = 3, 2_000
TYPICAL_SHARE = 0.3
"""Typical series are picked evenly from this least surprising share, so that they are not all of one spot."""


def figure(findings: Findings, feature_map: FeatureMap, *, top: int = PANELS) -> "Figure":
    check_top(top)
    return as_figure(_spec(findings, feature_map, top))


def _spec(findings: Findings, feature_map: FeatureMap, top: int) -> Spec:
    table = findings.table
    surprisals, flags = table["surprisal"].to_numpy(), findings.flags
    ranked = np.argsort(-surprisals, kind="stable")[: findings.n_judged]
    if not len(ranked):
        return empty_spec("No series could be judged.")
    found = int(flags.sum())
    pairs = min(max(found, FEWEST_PAIRS), (top + 1) // 2, len(ranked) // 2)
    odd = ranked[:pairs]
    typical = ranked[::-1][np.arange(pairs) * max(int(TYPICAL_SHARE * len(ranked) / pairs), 1)]

    names = [*findings.values, "surprisal"][:2]
    x, y = (table[name].to_numpy() for name in names)
    outline = ranked[cloud_outline(x[ranked], y[ranked], MOST_POINTS, CELLS)]
    drawn = np.unique(np.concatenate([outline, ranked[: min(found, MOST_FLAGS)], odd, typical]))
    titles = [f"{name} ({share:.0%} of the variance)" for name, share in zip(names, feature_map.shares, strict=False)]
    parts = (map(partial(key_part, name), table[name][drawn].to_list()) for name in findings.by)
    keys = list(map(", ".join, zip(*parts, strict=True))) or [""] * len(drawn)
    across, up = Variable(titles[0], x[drawn]), Variable([*titles, "surprisal"][1], y[drawn])
    dots = Dots(across, up, flags[drawn], keys, *(table[name][drawn].to_list() for name in ("probability", "reason")))

    def sample(row: int, column: int, kind: str, mark: str) -> Sample:
        collection = feature_map.only(row)
        values = collection.grid[:, column]
        times = None
        if (given := collection.times) is not None:
            if given.has_nulls():
                values, given = values[given.is_not_null().to_numpy()], given.drop_nulls()
            times = time_axis(given).times
        title = f"{mark or 'Typical'}{'.' if mark else ':'} {key_text(findings, row)}"
        title += f" · {collection.values[column]}" if len(collection.values) > 1 else ""
        title += " (not flagged)" if kind == "not flagged" else ""
        times = np.arange(len(values)) if times is None else times
        return Sample(title, kind, times, values, int(drawn.searchsorted(row)), mark)

    samples = []
    for rank, (row, beside) in enumerate(zip(odd, typical, strict=True), 1):
        column, kind = feature_map.columns[row], "flagged" if flags[row] else "not flagged"
        samples += [sample(row, column, kind, str(rank)), sample(beside, column, "typical", "")]
    caption = f"{len(ranked):,} series, near each other if their features are alike"
    caption += f"; {len(drawn):,} are drawn" if len(drawn) < len(ranked) else ""
    return feature_map_spec(dots, samples[:top], caption=caption)


def write_report(findings: Findings, feature_map: FeatureMap, path: str | PathLike[str], *, title: str) -> None:
    flagged, unjudged = findings.flagged_rows(), np.flatnonzero(findings.table["probability"].is_null().to_numpy())
    guide = "A flag inside the crowd differs in ways that these two axes do not show."
    parts, counts = [main_section(findings, _spec(findings, feature_map, PANELS), guide)], {}
    if len(flagged):
        parts.append(_listing(findings, flagged, "Most surprising first"))
    if len(unjudged):
        counts["not judged"] = f"{len(unjudged):,}"
        parts.append(_listing(findings, unjudged, "Not judged, because their features are undefined"))
    write_page(findings, path, title, counts, parts)


def _listing(findings: Findings, rows: Integers, heading: str) -> page.Html:
    table = findings.table[rows[:LISTED_ROWS]]
    columns = [page.Column(shortened(name, 40), cell_texts(table[name]), False) for name in findings.by]
    if table["probability"].count():
        columns.append(page.Column("probability", [number(p, 2) for p in table["probability"]], True))
    columns.append(page.Column("reason", cell_texts(table["reason"], 400), False))
    more = [page.remark(f"And {len(rows) - len(table):,} more.")] if len(rows) > len(table) else []
    return page.section(heading, page.table(columns), *more)
