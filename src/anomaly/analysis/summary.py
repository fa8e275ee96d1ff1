"""Findings as a few lines of plain text."""

from datetime import datetime, time

from anomaly.analysis.findings import Findings

_WIDEST_CELL = 160
_NEAR_MISS, _MOST_NEAR_MISSES = 10, 3


def headline(findings: Findings) -> str:
    found, chance = int(findings.table["anomaly"].sum()), findings.expected_by_chance
    alphas = findings.alpha[findings.series[findings.order]] if len(findings.alpha) > 1 else findings.alpha
    alpha = " to ".join(dict.fromkeys(f"{value:.2g}" for value in (alphas.min(), alphas.max())))
    return (
        f"{found:,} unusual of {findings.n_judged:,} rows; {float(f'{chance:.2g}'):,.10g} expected by chance "
        f"(method {findings.method}, alpha {alpha})."
    )


def listing(findings: Findings, top: int) -> list[str]:
    """The most surprising flagged rows, as aligned columns; or the nearest misses. Rows are numbered from 0."""
    rows, heading = findings.flagged_rows(), []
    if not len(rows):
        ranked = findings.table.select("probability").with_row_index().drop_nulls()
        near = ranked.filter(ranked["probability"] < _NEAR_MISS * findings.alpha.max()).sort("probability")
        rows, heading = near["index"].to_numpy()[: min(top, _MOST_NEAR_MISSES)], ["Nearest to being flagged:"]
    more, rows = len(rows) - top, rows[:top]
    if not len(rows):
        return []
    shown = findings.table[rows]
    columns = [] if findings.time else [["row", *(str(row) for row in rows.tolist())]]
    for name in [*findings.by, *([findings.time] if findings.time else [])]:
        cells = shown[name].to_list()
        at_midnight = all(isinstance(cell, datetime) and cell.time() == time() for cell in cells)
        columns.append([name, *(str(cell.date() if at_midnight else cell) for cell in cells)])
    columns.append(["probability", *(f"{probability:.1e}" for probability in shown["probability"])])
    columns += [] if heading else [["reason", *shown["reason"]]]
    columns = [[printable(cell) for cell in column] for column in columns]
    widths = [max(map(len, column)) for column in columns]
    lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in zip(*columns, strict=True)]
    return heading + lines + ([f"... and {more:,} more"] if more > 0 else [])


def printable(text: str) -> str:
    """Users' text on one line, with nothing that a terminal would act on."""
    text = "".join(character if character.isprintable() else " " for character in text[: _WIDEST_CELL + 1])
    return text if len(text) <= _WIDEST_CELL else f"{text[: _WIDEST_CELL - 3]}..."
