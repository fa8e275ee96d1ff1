"""How many series were flagged in each period."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.charts.panels import BLUE, GREY, Panel, Spec, flag_marker, markers, panels_spec
from anomaly.charts.series import MOST_POINTS, coarsest, time_axis
from anomaly.charts.text import plain
from anomaly.charts.thinning import stretch_extremes
from anomaly.stats.arrays import Floats, Integers

HOVER = "<b>%{x}</b><br>%{y:,} of %{customdata[0]:,} series flagged"
JUDGED_HOVER = HOVER + "<br>expected %{customdata[1]:,.2~f}<br>probability %{customdata[2]:.2~g}"


class Counts(NamedTuple):
    """By period, in time order. NaN where a period was not judged."""

    times: NDArray[Any]
    unusual: NDArray[np.bool_]
    monitored: Integers
    flagged: Integers
    expected: Floats
    probabilities: Floats


def counts_spec(counts: Counts, *, time_title: str) -> Spec:
    """A stem for each period. Many periods are thinned, keeping the unusual ones and the tallest of every stretch."""
    flagged, shown = counts.flagged.astype(float), np.arange(len(counts.times))
    if len(shown) > MOST_POINTS:
        shown = np.union1d(stretch_extremes(flagged, 4 * len(shown) // MOST_POINTS), np.flatnonzero(counts.unusual))
    x = coarsest(counts.times)

    def dots(name: str, rows: Integers, marker: Spec) -> Spec:
        data = np.column_stack([counts.monitored[rows], counts.expected[rows], counts.probabilities[rows]])
        hover = np.where(np.isnan(data[:, 2]), HOVER + "<extra></extra>", JUDGED_HOVER + "<extra></extra>")
        return markers(name, x[rows], flagged[rows], marker) | {"customdata": data, "hovertemplate": hover}

    raised, line = shown[flagged[shown] > 0], {"type": "scatter", "mode": "lines", "hoverinfo": "skip"}
    stems = {"x": np.repeat(x[raised], 3), "y": np.outer(flagged[raised], [0, 1, np.nan]).ravel(), "showlegend": False}
    traces = [
        dots("series flagged", raised[~counts.unusual[raised]], {"color": BLUE, "size": 5}),
        line | stems | {"name": "series flagged", "line": {"color": BLUE, "width": 1.3}},
        line | {"name": "expected", "x": x[shown], "y": counts.expected[shown], "line": {"color": GREY, "width": 1.5}},
        dots("unusual period", np.flatnonzero(counts.unusual), flag_marker(counts.unusual.sum())),
    ]
    top = max(flagged.max(), 3)
    yaxis = {"range": (0, 1.08 * top), "title": {"text": "series"}} | ({"dtick": 1} if top < 8 else {})
    xaxis = time_axis(x) | {"title": {"text": plain(time_title)}}
    return panels_spec([Panel("", traces, xaxis, yaxis)], columns=1, height=220, caption="")
