"""Findings as a few lines of plain text."""

from datetime import datetime, time

import numpy as np
import polars as pl

from anomaly.analysis.episodes import flagged_runs
from anomaly.analysis.findings import Findings
from anomaly.stats.arrays import Integers
from anomaly.text import aligned

_NEAR_MISS, MOST_NEAR_MISSES = 10, 3


def headline(findings: Findings) -> str:
    found, chance = int(findings.table["anomaly"].sum()), findings.expected_by_chance
    alphas = findings.alpha[findings.series[findings.order]] if len(findings.alpha) > 1 else findings.alpha
    alpha = " to ".join(dict.fromkeys(f"{value:.2g}" for value in (alphas.min(), alphas.max())))
    counted = "series" if findings.question == "series" else "rows"
    return (
        f"{found:,} unusual of {findings.n_judged:,} {counted}; {float(f'{chance:.2g}'):,.10g} expected by chance "
        f"(method {findings.method}, alpha {alpha})."
    )


def listing(findings: Findings, top: int) -> list[str]:
    """The most surprising flagged rows, as aligned columns; or the nearest misses. Rows are numbered from 0."""
    rows, reasons = leading_rows(findings, top)
    if len(rows):
        return _aligned(findings, rows, top, [], probability=_chances(findings, rows[:top]), reason=reasons)
    ranked = findings.table.select("probability").with_row_index().drop_nulls()
    near = ranked.filter(ranked["probability"] < _NEAR_MISS * findings.alpha.max())
    rows = near.sort("probability", maintain_order=True)["index"].to_numpy()[: min(top, MOST_NEAR_MISSES)]
    return _aligned(findings, rows, top, ["Nearest to being flagged:"], probability=_chances(findings, rows))


def leading_rows(findings: Findings, top: int) -> tuple[Integers, list[str]]:
    """The flagged rows, most surprising first, and the `top` reasons. The first row of a change speaks for the rest."""
    rows, reasons = findings.flagged_rows(), findings.table["reason"]
    if findings.question != "times" or len(rows) < 2:
        return rows, reasons[rows[:top]].to_list()
    in_time, runs = flagged_runs(findings)
    alike = pl.DataFrame({"run": runs, "reason": reasons[in_time], "row": in_time})
    firsts = alike.group_by("run", "reason").agg(pl.first("row"), pl.len())
    counts = np.zeros(len(reasons), np.int64)
    counts[firsts["row"].to_numpy()] = firsts["len"].to_numpy()
    rows = rows[counts[rows] > 0]
    told = zip(reasons[rows[:top]], counts[rows[:top]].tolist(), strict=True)
    return rows, [reason if count == 1 else f"{reason} ({count:,} rows)" for reason, count in told]


def _chances(findings: Findings, rows: Integers) -> list[str]:
    return [f"{cell:.1e}" for cell in findings.table["probability"][rows]]


def unjudged_series(findings: Findings, top: int) -> list[str]:
    """How many series have no verdict, and the first of them with the reason."""
    rows = findings.table["probability"].is_null().arg_true().to_numpy()
    if not len(rows):
        return []
    count = f"{len(rows):,} series could not be judged, for lack of features"
    reasons = findings.table["reason"][rows[:top]].to_list()
    return ["", f"{count}{':' if top else '.'}", *_aligned(findings, rows, top, [], reason=reasons)]


def _aligned(findings: Findings, rows: Integers, top: int, heading: list[str], **verdicts: list[str]) -> list[str]:
    more, rows = len(rows) - top, rows[:top]
    if not len(rows):
        return []
    shown, of_series = findings.table[rows], findings.question == "series"
    columns = [] if findings.time or of_series else [["row", *(str(row) for row in findings.numbered(rows).tolist())]]
    for name in [*findings.by, *([findings.time] if findings.time else [])]:
        columns.append([name, *plain_cells(shown[name])])
    columns += [[name, *cells] for name, cells in verdicts.items()]
    table = []
    for *cells, last in zip(*columns, strict=True):
        first, *rest = last.split("; ") if of_series else [last]  # a line for each feature that sets a series apart
        table += [[*cells, first], *([*[""] * len(cells), clause] for clause in rest)]
    return heading + aligned(table) + ([f"... and {more:,} more"] if more > 0 else [])


def plain_cells(column: pl.Series) -> list[str]:
    """Times that are all at midnight are written as dates."""
    cells = column.to_list()
    at_midnight = all(isinstance(cell, datetime) and cell.time() == time() for cell in cells)
    return [str(cell.date() if at_midnight else cell) for cell in cells]
