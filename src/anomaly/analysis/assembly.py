"""From results in series order back to a table in the order of the input."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from anomaly.analysis.calibration import Calibration, by_row, count_known
from anomaly.analysis.deviations import Deviations
from anomaly.analysis.findings import Band, Findings
from anomaly.analysis.flags import JudgedColumn
from anomaly.analysis.options import FEWEST_ROWS
from anomaly.errors import InputError
from anomaly.stats.arrays import Floats, Integers
from anomaly.tables.cells import unused_name
from anomaly.tables.panel import Panel
from anomaly.tables.whole import whole

BAND_COLUMNS = ("expected", "lower", "upper")
VERDICT_COLUMNS = ("surprisal", "probability", "anomaly", "reason")


class Arrangement:
    """Rows by series and then by time. `order` leaves out the rows that have no place."""

    def __init__(self, order: Integers, series: Integers, n_series: int) -> None:
        self.order, self.n_rows = order, len(series)
        self.as_given = len(order) == len(series) and bool((order[1:] > order[:-1]).all())
        self.edges: Integers = self.arranged(series).searchsorted(np.arange(n_series + 1))

    def arranged(self, values: np.ndarray) -> np.ndarray:
        return values if self.as_given else values.T.take(self.order, axis=-1).T

    def restored(self, values: Floats) -> Floats:
        if self.as_given:
            return values
        restored = np.full(self.n_rows, np.nan)
        restored[self.order] = values
        return restored

    def restored_table(self, table: pl.DataFrame) -> pl.DataFrame:
        if self.as_given:
            return table
        places = np.full(self.n_rows, -1)
        places[self.order] = np.arange(len(self.order))
        if len(self.order) == self.n_rows:
            return table[places]
        return table.select(pl.all().gather(pl.Series(places).replace(-1, None)))

    def band(self, column: JudgedColumn, reach: Floats, calibration: Calibration) -> Band:
        judged = Deviations(*np.array(column.judged)[:, None])
        return self.bands(judged, (column.values < 0).any(), reach, calibration)[0]

    def bands(self, judged: Deviations, signed: ArrayLike, reach: Floats, calibration: Calibration) -> list[Band]:
        """Expected, lower and upper values, `reach` scales wide in each series; NaN for a row with no verdict.

        They take the place of `judged`, which is [columns, rows]. `signed` says which columns have a negative value.
        """
        expected, upper, lower = judged
        unjudged = np.isnan(judged.deviation)
        unjudged |= np.isnan(calibration.probability)
        expected[unjudged] = np.nan
        with np.errstate(over="ignore"):
            upper *= by_row(reach, self.edges)
            np.subtract(expected, upper, out=lower)
            upper += expected
        # Of counts, prices and rates, a band below 0 would mislead.
        for at in ((lower < 0).any(axis=1) & np.logical_not(signed)).nonzero()[0].tolist():
            np.maximum(lower[at], np.minimum(expected[at], 0.0), out=lower[at])
        return list(zip(*(map(self.restored, each) for each in (expected, lower, upper)), strict=True))


def panel_findings(
    question: Literal["times", "watch"],
    panel: Panel,
    bands: list[Band],
    verdicts: pl.DataFrame,
    *,
    method: str,
    tail: str,
    alpha: Floats,
    notes: list[str],
) -> Findings:
    """`bands`, one for each value column, and `verdicts` are in input order."""
    renames = free_names(panel.table.columns)
    named = {renames.get(name, name): band for name, band in zip(panel.values, bands, strict=True)}
    return Findings(
        question=question,
        table=result_table(panel.table.rename(renames) if renames else panel.table, named, verdicts),
        by=[renames.get(name, name) for name in panel.by],
        time=panel.time and renames.get(panel.time, panel.time),
        values=list(named),
        method=method,
        tail=tail,
        alpha=alpha,
        series=panel.series,
        order=panel.order,
        bands=named,
        notes=panel.notes + notes,
    )


def result_table(given: pl.DataFrame, bands: dict[str, Band], verdicts: pl.DataFrame) -> pl.DataFrame:
    band = zip(BAND_COLUMNS, *bands.values(), strict=True) if len(bands) == 1 else ()
    return given.hstack([*(pl.Series(name, values, nan_to_null=True) for name, values in band), *verdicts])


def free_names(columns: list[str]) -> dict[str, str]:
    """New names for the user's columns that have the name of a result column."""
    return {
        name: unused_name(f"{name}_input", columns) for name in (*BAND_COLUMNS, *VERDICT_COLUMNS) if name in columns
    }


def note_short_series(calibration: Calibration, edges: Integers, grouped: bool) -> list[str]:
    """Raises if no series at all could be judged."""
    short = int(np.count_nonzero(count_known(calibration.probability, edges) == 0))
    part = short, len(edges) - 1, int((edges[1:] - edges[:-1]).max(initial=0))
    return whole().noted(lambda parts: _short_notes(parts, grouped), part)


def _short_notes(parts: Sequence[tuple[int, int, int]], grouped: bool) -> list[str]:
    shorts, counts, lengths = zip(*parts, strict=True)
    short, longest = sum(shorts), max(lengths)
    if short == sum(counts):
        where = (
            f"each series needs {FEWEST_ROWS} values, and the longest has {longest} rows; see --by" if grouped else ""
        )
        alone = f"{FEWEST_ROWS} values are needed, and there are {longest} rows; see --value if cells are empty"
        raise InputError(f"too few rows: {where or alone}")
    return [f"{short:,} series with under {FEWEST_ROWS} values could not be judged."] if short else []
