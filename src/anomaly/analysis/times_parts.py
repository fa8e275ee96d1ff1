"""Many series in parts that are each judged and explained on one thread, so that no step waits for all the others."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from anomaly.analysis import progress
from anomaly.analysis.calibration import Calibration
from anomaly.analysis.deviations import Deviations
from anomaly.analysis.flags import JudgedColumn
from anomaly.analysis.judging import METHODS, Grid, Rows, judge
from anomaly.analysis.options import Criteria
from anomaly.analysis.times_methods.fit import MethodOptions
from anomaly.analysis.times_reasons import times_verdicts
from anomaly.stats.batches import batch_cuts
from anomaly.threads import in_threads

_CELLS_IN_A_PART = 1 << 17


class Explained(NamedTuple):
    columns: Deviations
    """[columns, rows]."""
    calibration: Calibration
    verdicts: pl.DataFrame


def judge_and_explain(method: str, grid: Grid, options: MethodOptions, rows: Rows, criteria: Criteria) -> Explained:
    def explain(grid: Grid, rows: Rows) -> Explained:
        judgement = judge(method, grid, options, rows, criteria)
        columns = list(map(JudgedColumn, grid.names, rows.values, map(Deviations, *judgement.columns)))
        verdicts = times_verdicts(columns, judgement, rows.edges, criteria)
        return Explained(judgement.columns, judgement.calibration, verdicts)

    # Several columns do better whole: their relations, a series at a time, then run beside the other searches.
    cuts = batch_cuts(grid.edges, _CELLS_IN_A_PART)
    if len(cuts) < 3 or METHODS[method].pooled or len(grid.names) > 1:
        return explain(grid, rows)
    columns = np.empty((3, *rows.values.shape))

    def explain_part(ends: tuple[int, int]) -> tuple[Calibration, pl.DataFrame]:
        progress.report("judging the series", 0.3 + 0.6 * ends[0] / cuts[-1])
        slots, edges = grid.edges[ends[0] : ends[1] + 1], rows.edges[ends[0] : ends[1] + 1]
        own = slice(edges[0], edges[-1])
        changes = rows.at_clock_change[slice(*rows.at_clock_change.searchsorted([own.start, own.stop]))]
        part = Rows(rows.values[:, own], rows.slots[own] - slots[0], edges - edges[0], changes - edges[0])
        weeks = grid.weeks and grid.weeks._replace(phases=grid.weeks.phases[slice(*ends)])
        piece = grid._replace(values=grid.values[slots[0] : slots[-1]], edges=slots - slots[0], weeks=weeks)
        with progress.unheard():
            found = explain(piece, part)
        np.stack(found.columns, out=columns[:, :, own])
        return found.calibration, found.verdicts

    calibrations, verdicts = zip(*in_threads(explain_part, list(pairwise(cuts))), strict=True)
    calibration = Calibration._make(map(np.concatenate, zip(*calibrations, strict=True)))
    return Explained(Deviations(*columns), calibration, pl.concat(verdicts))
