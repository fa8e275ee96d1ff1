"""Runs of flagged rows."""

import numpy as np
import polars as pl

from anomaly.analysis.findings import Findings
from anomaly.stats.arrays import Integers
from anomaly.stats.runs import run_numbers

_COLUMNS = ("start", "end", "peak", "rows", "probability", "reason")


def flagged_runs(findings: Findings) -> tuple[Integers, Integers]:
    """The flagged rows by series and then by time, and the number of each one's run."""
    judged = findings.judged_order()
    places = np.flatnonzero(findings.flags[judged])
    return judged[places], run_numbers(places, findings.series[judged[places]])


def episodes(findings: Findings) -> pl.DataFrame:
    """One row a run, most surprising first. With no time column, times are row numbers from 0."""
    table, (rows, numbers) = findings.table, flagged_runs(findings)
    flagged = table[rows].select(
        "surprisal",
        "probability",
        "reason",
        row=pl.Series(rows),
        time=pl.col(findings.time) if findings.time else pl.Series(findings.numbered(rows)),
        run=pl.Series(numbers),
    )
    at_peak = pl.col("surprisal").arg_max()
    runs = flagged.group_by("run", maintain_order=True).agg(
        pl.col("row", "surprisal", "probability", "reason").get(at_peak),
        start=pl.col("time").first(),
        end=pl.col("time").last(),
        peak=pl.col("time").get(at_peak),
        rows=pl.len().cast(pl.Int64),
    )
    runs = runs.sort("probability", "surprisal", descending=[False, True], maintain_order=True)
    keys = [table[key].gather(runs["row"]).alias(f"{key}_input" if key in _COLUMNS else key) for key in findings.by]
    return pl.DataFrame([*keys, *runs.select(_COLUMNS)])
