"""What an analysis found, as Polars tables. `Result`, the commands and the pictures all present this."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from anomaly.stats.arrays import Floats, Integers

Band: TypeAlias = tuple[Floats, Floats, Floats]
"""Expected, lower and upper values."""


class Excerpt(NamedTuple):
    """What findings that hold only the telling rows of a table know about all of it."""

    rows: Integers
    """The number of each row in the whole table."""
    n_judged: int
    expected_by_chance: float


@dataclass(frozen=True)
class Findings:
    question: Literal["times", "rows", "series", "watch"]
    table: pl.DataFrame
    """In input order: the user's columns, then `expected`, `lower` and `upper` if there is one value column,
    then `surprisal`, `probability`, `anomaly` and `reason`. A row that was not judged has nulls."""
    by: list[str]
    time: str | None
    values: list[str]
    method: str
    tail: str
    alpha: Floats
    """For each series."""
    series: Integers
    """For each row, the number of its series."""
    order: Integers
    """The rows that have a place in time, by series and then by time."""
    bands: dict[str, Band]
    """For `times` and `watch`, each value column's band, by row; NaN where not judged."""
    notes: list[str]
    """What was inferred, in sentences for the user."""
    excerpt: Excerpt | None = None

    @property
    def subject(self) -> str:
        """What is found unusual, for titles."""
        return "values" if self.question == "watch" else self.question

    @property
    def n_judged(self) -> int:
        return self.excerpt.n_judged if self.excerpt else self.table["probability"].count()

    @property
    def expected_by_chance(self) -> float:
        if self.excerpt:
            return self.excerpt.expected_by_chance
        return float(self.alpha[self.series[self.table["probability"].is_not_null().to_numpy()]].sum())

    @property
    def flags(self) -> NDArray[np.bool_]:
        """For each row; False where it was not judged."""
        flags = self.table["anomaly"]
        return (flags.fill_null(False) if flags.has_nulls() else flags).to_numpy()

    def judged_order(self) -> Integers:
        """The rows of `order` that have a verdict."""
        return np.asarray(self.order[self.table["probability"].is_not_null().to_numpy()[self.order]])

    def ranked_series(self, rows: Integers) -> Integers:
        """The series that `rows` belong to: those with a flag first, then by their strangest row."""
        ranks = self.table.select("anomaly", "probability", "surprisal").with_columns(series=self.series)[rows]
        peaks = ranks.group_by("series").agg(pl.col("anomaly").any(), pl.min("probability"), pl.max("surprisal"))
        keys = ["anomaly", "probability", "surprisal", "series"]
        return peaks.sort(keys, descending=[True, False, True, False], nulls_last=True)["series"].to_numpy()

    def numbered(self, rows: Integers) -> Integers:
        """The rows of the input that these rows of `table` are."""
        return self.excerpt.rows[rows] if self.excerpt else rows

    def flagged_rows(self) -> Integers:
        """Most surprising first."""
        rows = np.flatnonzero(self.flags)
        probabilities, surprisals = (self.table[name][rows].to_numpy() for name in ("probability", "surprisal"))
        return rows[np.lexsort([-surprisals, probabilities])]
