"""Findings as a page that opens offline."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl

from anomaly.analysis.findings import Findings
from anomaly.analysis.flags import number_text
from anomaly.analysis.pictures.common import floats
from anomaly.analysis.pictures.figures import PANELS, main_spec, tail_spec
from anomaly.analysis.summary import leading_rows
from anomaly.charts import page
from anomaly.charts.panels import Spec
from anomaly.charts.text import number, shortened
from anomaly.errors import InputError
from anomaly.stats.arrays import Integers

LISTED_ROWS, LISTED_VALUES = 25, 3


def write_report(
    findings: Findings, path: str | PathLike[str], *, title: str, leading: Sequence[page.Html] = ()
) -> None:
    """One HTML file that opens offline. The `leading` sections come straight after the counts."""
    (flagged, reasons), counts = leading_rows(findings, LISTED_ROWS), {}
    if findings.by:
        counts["series with a flag"] = f"{len(np.unique(findings.series[flagged])):,} of {len(findings.alpha):,}"
    parts = [*leading, main_section(findings, main_spec(findings, PANELS))]
    if len(flagged):
        heading = f"The {LISTED_ROWS} most surprising" if len(flagged) > LISTED_ROWS else "Most surprising first"
        parts.append(page.section(heading, _listing(findings, flagged[:LISTED_ROWS], reasons)))
    write_page(findings, path, title, counts, parts)


def main_section(findings: Findings, drawn: Spec, *if_flagged: str) -> page.Html:
    """The verdict, the notes and the figure."""
    notes = [*findings.notes, f"The method is {findings.method}, and the tail is {findings.tail}."]
    verdict = f"No {'series' if findings.question == 'series' else 'row'} could be judged"
    if findings.flags.any():
        verdict = "What stands out"
        notes += if_flagged
    elif findings.n_judged:
        verdict = "Nothing unusual was found"
        notes.append(f"The smallest probability is {number(np.nanmin(floats(findings.table['probability'])), 2)}.")
    return page.section(verdict, page.remark(" ".join(notes)), page.chart(drawn))


def write_page(
    findings: Findings, path: str | PathLike[str], title: str, more_counts: dict[str, str], parts: list[page.Html]
) -> None:
    """The `parts`, between the counts and the tail fit that every report has."""
    found, counted = findings.flags.sum(), "series" if findings.question == "series" else "rows"
    counts = {
        "found": f"{found:,}",
        "expected by chance": number(findings.expected_by_chance, 2),
        f"{counted} judged": f"{findings.n_judged:,}",
    }
    parts = [page.tiles(counts | more_counts, alarming=bool(found)), *parts]
    if findings.n_judged and not findings.excerpt:
        guide = f"The share of {counted} at least this surprising, observed and fitted. A flag has its fit under alpha."
        parts.append(page.section("The tail fit", page.remark(guide), page.chart(tail_spec(findings))))
    try:
        with Path(path).open("wb") as file:
            page.write(file, title, parts)
    except OSError as error:
        raise InputError(f"cannot write the report {str(path)!r}: {error.strerror}") from None


def cell_texts(column: pl.Series, limit: int = 40) -> list[str]:
    return ["" if cell is None else shortened(str(cell), limit) for cell in column]


def _listing(findings: Findings, rows: Integers, reasons: list[str]) -> page.Html:
    table = findings.table[rows]
    columns = [("row", [str(row) for row in findings.numbered(rows)], True)]
    columns += [(name, cell_texts(table[name]), False) for name in (*findings.by, findings.time) if name is not None]
    for name in findings.values if len(findings.values) <= LISTED_VALUES else []:
        if table[name].dtype.is_numeric():
            columns.append((name, ["" if np.isnan(value) else number(value) for value in floats(table[name])], True))
        else:
            columns.append((name, cell_texts(table[name]), False))
    if len(findings.bands) == 1:
        _, lower, upper = (edge[rows].tolist() for edge in findings.bands[findings.values[0]])
        spans = [
            " to ".join(number_text(end, ends[1] - ends[0]) for end in ends) for ends in zip(lower, upper, strict=True)
        ]
        columns.append(("expected range", spans, True))
    columns += [
        ("probability", [number(p, 2) for p in table["probability"]], True),
        ("reason", [shortened(reason, 400) for reason in reasons], False),
    ]
    return page.table([page.Column(shortened(name, 40), texts, numeric) for name, texts, numeric in columns])
