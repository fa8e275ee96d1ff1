"""Series as dots on a map of their features, and under it the odd ones beside typical ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.charts.panels import BLUE, GREY, RED, Panel, Spec, arrange, arrangement, flag_marker, markers, panels_spec
from anomaly.charts.scatter import Variable, laid_out
from anomaly.charts.series import FEWEST_PER_PANEL, Track, coarsest, drawn_points, time_axis
from anomaly.charts.text import paragraph
from anomaly.stats.arrays import Floats, Integers

HEIGHT, ROWS_OF_MAP = 110, 3
COLOURS = {"flagged": RED, "not flagged": GREY, "typical": BLUE}


class Dots(NamedTuple):
    """The series on the map."""

    x: Variable
    y: Variable
    flagged: NDArray[np.bool_]
    names: Sequence[str]
    probabilities: Sequence[float]
    reasons: Sequence[str | None]


class Sample(NamedTuple):
    """A series that is drawn in full."""

    title: str
    kind: str
    """A key of `COLOURS`."""
    times: NDArray[Any]
    values: Floats
    dot: int
    mark: str
    """What its dot is labelled with, if anything."""


def feature_map_spec(dots: Dots, samples: Sequence[Sample], *, caption: str = "") -> Spec:
    """The map spans the figure, and `samples` follow in two columns."""
    panels = [map_panel(dots, samples), *map(sample_panel, samples)]
    spec = panels_spec(panels, columns=2, height=HEIGHT, caption=caption)
    narrow = spanning(len(samples), 1, ROWS_OF_MAP - 1, bool(caption), legend_lines=2)
    arrange(spec["layout"], spanning(len(samples), 2, ROWS_OF_MAP, bool(caption), 1), narrow)
    return spec


def spanning(count: int, columns: int, rows: int, captioned: bool, legend_lines: int) -> Spec:
    """The arrangement in which the first panel takes all of the first `rows`, and `count` more follow."""
    covered = columns * rows
    cells = arrangement(covered + count, columns, HEIGHT, captioned, legend_lines=legend_lines)
    settings = {path: setting for path, setting in cells.items() if not path.endswith(".domain")}
    bottom, top = cells[f"yaxis{covered}.domain"]
    lift = (top - bottom) / 4  # room for the title of the map's axis
    settings |= {"xaxis.domain": [0, 1], "yaxis.domain": [bottom + lift, 1]}
    for place in range(count):
        settings |= {f"{axis}axis{place + 2}.domain": cells[f"{axis}axis{covered + place + 1}.domain"] for axis in "xy"}
    return settings


def map_panel(dots: Dots, samples: Sequence[Sample]) -> Panel:
    (x, x_side, xaxis), (y, y_side, yaxis) = laid_out(dots.x, seed=0), laid_out(dots.y, seed=1)
    hovers = np.array(list(map(hover_text, dots.names, dots.probabilities, dots.reasons)), dtype=object)

    def trace(name: str, rows: Integers, marker: Spec) -> Spec:
        hover = {"text": hovers[rows], "hovertemplate": "%{text}<extra></extra>"}
        return markers(name, x[rows], y[rows], marker, x_side[rows], y_side[rows]) | hover

    typical = np.array([sample.dot for sample in samples if sample.kind == "typical"], np.int64)
    traces = [
        trace("other series", np.flatnonzero(~dots.flagged), {"color": GREY, "size": 5, "opacity": 0.55}),
        trace("typical", typical, {"color": BLUE, "size": 5, "line": {"color": BLUE, "width": 2.5}}),
        trace("flagged", np.flatnonzero(dots.flagged), flag_marker(int(dots.flagged.sum()))),
    ]
    # Dots that nearly touch share a label.
    labels: list[Spec] = []
    width, height = np.ptp(xaxis["range"]), np.ptp(yaxis["range"])
    for sample in (sample for sample in samples if sample.mark):
        at = {"x": x[sample.dot], "y": y[sample.dot]}
        near = (one for one in labels if abs(one["x"] - at["x"]) < width / 40 and abs(one["y"] - at["y"]) < height / 25)
        if label := next(near, None):
            label["text"] += f", {sample.mark}"
        else:
            labels.append(at | {"text": sample.mark, "showarrow": False, "yanchor": "bottom", "yshift": 4})
    return Panel("", traces, xaxis, yaxis, labels)


def hover_text(name: str, probability: float, reason: str | None) -> str:
    text = f"{paragraph(name)}<br>probability {probability:.2g}" if name else f"probability {probability:.2g}"
    return "<br>".join([text, *map(paragraph, reason.split("; "))]) if reason else text


def sample_panel(sample: Sample) -> Panel:
    values = sample.values
    track = Track("", sample.times, values, values, values, values, values, np.arange(0), [])
    rows, holes, _, _ = drawn_points(track, FEWEST_PER_PANEL)
    breaks = np.flatnonzero(holes)  # a NaN makes Plotly lift its pen
    x = coarsest(sample.times[np.insert(rows, breaks, rows[breaks])])
    line: Spec = {
        "type": "scatter",
        "name": sample.kind,
        "mode": "lines",
        "x": x,
        "y": np.insert(values[rows], breaks, np.nan),
    }
    line |= {"line": {"color": COLOURS[sample.kind], "width": 1.3}, "showlegend": False}
    if 4 * len(breaks) > len(rows):  # values between two holes make no line
        line |= {"mode": "lines+markers", "marker": {"size": 3}}
    line["hovertemplate"] = "<b>%{x}</b><br>%{y:,.7~g}<extra></extra>"
    return Panel(sample.title, [line], time_axis(x), {"nticks": 4})
