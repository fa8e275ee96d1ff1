"""Findings as figures."""

from typing import TYPE_CHECKING

import numpy as np

from anomaly.analysis.findings import Findings
from anomaly.analysis.pictures.common import verdicts_of
from anomaly.analysis.pictures.rows import rows_spec
from anomaly.analysis.pictures.times import times_spec
from anomaly.charts.panels import Spec, as_figure, empty_spec
from anomaly.charts.tail import tail_fit_spec
from anomaly.errors import SettingError

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

PANELS = 12


def figure(findings: Findings, *, top: int = PANELS) -> "Figure":
    """At most `top` panels, most surprising first: series for `times`, pairs of columns for `rows`."""
    check_top(top)
    return as_figure(main_spec(findings, top))


def main_spec(findings: Findings, top: int) -> Spec:
    return rows_spec(findings, top) if findings.question == "rows" else times_spec(findings, top)


def check_top(top: object) -> None:
    if isinstance(top, bool) or not isinstance(top, int | np.integer) or top < 1:
        raise SettingError(f"top must be a whole number of 1 or more; got {top!r}")


def tail_figure(findings: Findings) -> "Figure":
    """Each surprisal's observed share at least as large, its fitted probability, and alpha, on a log scale."""
    return as_figure(tail_spec(findings))


def tail_spec(findings: Findings) -> Spec:
    verdicts = verdicts_of(findings)
    judged = ~np.isnan(verdicts.surprisals) & ~np.isnan(verdicts.probabilities)
    if not judged.any():
        return empty_spec("No row was judged.")
    chosen = slice(None) if judged.all() else judged
    flags, probabilities, surprisals = verdicts.of(chosen)
    alphas = findings.alpha[np.flatnonzero(np.bincount(findings.series[chosen]))]
    caption = f"{len(alphas):,} series together" if len(alphas) > 1 else ""
    return tail_fit_spec(surprisals, probabilities, flags, alphas, caption=caption)
