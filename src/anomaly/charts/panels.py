"""The look that all figures share, and small multiples as one figure."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from anomaly.charts.text import number, plain
from anomaly.stats.arrays import Floats

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Spec: TypeAlias = dict[str, Any]
"""A figure or a part of one, in Plotly's own terms."""

# Mid tones, which read on a light page and on a dark one.
BLUE, RED, GREY = "#3b82d6", "#e5484d", "#8a919c"
BAND, GRID = "rgba(59,130,214,0.18)", "rgba(138,145,156,0.2)"
AXIS = {"gridcolor": GRID, "linecolor": GREY, "zeroline": False, "automargin": True, "tickfont": {"size": 11}}
AXIS_TITLE = {"standoff": 8, "font": {"size": 12}}
TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#2b303a"},
        "paper_bgcolor": "white",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "hovermode": "closest",
        "hoverlabel": {"align": "left", "bgcolor": "#22262e", "bordercolor": GREY, "font": {"color": "white"}},
        "modebar": {"remove": ["select", "lasso", "autoscale", "zoomin", "zoomout"]},
        "xaxis": AXIS | {"showline": True, "ticks": "outside", "tickcolor": GREY, "title": AXIS_TITLE},
        "yaxis": AXIS | {"ticklabelstandoff": 4, "minexponent": 5, "separatethousands": True, "title": AXIS_TITLE},
    }
}
LINE, BOTTOM, BETWEEN_ROWS, BETWEEN_COLUMNS = 20, 50, 62, 0.08
MOST_SVG_MARKERS = 20_000
MOST_LABELS = 3


class Panel(NamedTuple):
    title: str
    traces: list[Spec]
    xaxis: Spec
    yaxis: Spec
    labels: Sequence[Spec] = ()


def as_figure(spec: Spec) -> "Figure":
    """For the user to go on with. Plotly's checks cost more than all the drawing, so a report takes the spec."""
    from plotly.graph_objects import Figure

    return Figure(spec)


def panels_spec(panels: Sequence[Panel], *, columns: int, height: int, caption: str) -> Spec:
    """Panels of `height` pixels, in reading order. `layout.meta["narrow"]` is the relayout to a single column."""
    layout: Spec = {
        "template": TEMPLATE,
        "margin": {"b": BOTTOM, "l": 10, "r": 14},
        "title": {"text": plain(caption, 120), "font": {"size": 13}, "x": 0, "y": 1, "pad": {"t": 6, "l": 6}},
        "legend": {"orientation": "h", "x": 0, "xref": "container", "yref": "container", "yanchor": "top"},
        "showlegend": True,
        "annotations": [],
    }
    traces, named = [], set()
    for place, panel in enumerate(panels):
        x, y = (f"{letter}{place + 1 if place else ''}" for letter in "xy")
        layout[f"xaxis{x[1:]}"], layout[f"yaxis{y[1:]}"] = panel.xaxis | {"anchor": y}, panel.yaxis | {"anchor": x}
        if panel.title:
            corner = {"xref": f"{x} domain", "yref": f"{y} domain", "x": 0, "y": 1, "xanchor": "left"}
            text = f"<b>{plain(panel.title)}</b>"
            layout["annotations"].append(corner | {"text": text, "yanchor": "bottom", "showarrow": False})
        layout["annotations"] += [label | {"xref": x, "yref": y} for label in panel.labels]
        for trace in panel.traces:
            if len(trace["x"]):
                name = trace["name"]
                traces.append({"xaxis": x, "yaxis": y, "legendgroup": name, "showlegend": name not in named} | trace)
                named.add(name)
    wide = arrangement(len(panels), columns, height, bool(caption), legend_lines=1)
    arrange(layout, wide, arrangement(len(panels), 1, min(height, 280), bool(caption), legend_lines=2))
    return {"data": traces, "layout": layout}


def arrange(layout: Spec, wide: Spec, narrow: Spec) -> None:
    for path, setting in wide.items():
        axis, _, key = path.rpartition(".")
        layout.get(axis, layout)[key] = setting
    layout["meta"] = {"narrow": narrow}


def arrangement(count: int, columns: int, height: int, captioned: bool, *, legend_lines: int) -> Spec:
    total = max(-(-count // columns), 1) * (height + BETWEEN_ROWS) - BETWEEN_ROWS
    stride = (1 + BETWEEN_COLUMNS) / columns
    above = LINE * (captioned + legend_lines + 2) + 4 * legend_lines
    whole = above + total + BOTTOM
    settings: Spec = {"height": whole, "margin.t": above, "legend.y": 1 - LINE * captioned / whole}
    for place in range(count):
        row, column = divmod(place, columns)
        top, left, suffix = total - row * (height + BETWEEN_ROWS), column * stride, place + 1 if place else ""
        settings[f"xaxis{suffix}.domain"] = [left, min(left + stride - BETWEEN_COLUMNS, 1)]
        settings[f"yaxis{suffix}.domain"] = [(top - height) / total, top / total]
    return settings


def empty_spec(message: str) -> Spec:
    hidden = {"visible": False}
    return panels_spec([Panel("", [], hidden, hidden)], columns=1, height=20, caption=message)


def markers(name: str, x: Any, y: Floats, marker: Spec, x_side: Floats | float = 0, y_side: Floats | float = 0) -> Spec:
    """Dots. One that is off the scale, on the side given, is a triangle that points to where it belongs."""
    circle, up, down, left, right = 0, 5, 6, 7, 8
    if np.count_nonzero(x_side) or np.count_nonzero(y_side):
        sides = [np.greater(y_side, 0), np.less(y_side, 0), np.greater(x_side, 0), np.less(x_side, 0)]
        symbols = np.select(sides, [up, down, right, left], circle)
        marker = marker | {"symbol": symbols.astype(np.uint8), "size": np.where(symbols, 10, marker["size"])}
    kind = "scatter" if len(y) <= MOST_SVG_MARKERS else "scattergl"
    return {"type": kind, "name": name, "mode": "markers", "x": x, "y": y, "marker": {"line": {"width": 0}} | marker}


def flag_marker(count: int) -> Spec:
    """Made larger by its outline, because Plotly gives the hover to a smaller point if a marker is over 6 wide."""
    return {"color": RED, "size": 5, "opacity": 1, "line": {"color": RED, "width": 2.5 if count < 100 else 0}}


def off_scale_labels(x: Any, y: Floats, values: Floats, on_right: Any) -> list[Spec]:
    """Writes the true value beside the triangles, if they are few enough to leave room."""
    if len(values) > MOST_LABELS:
        return []
    return [
        {"x": at, "y": height, "text": number(value, 3), "showarrow": False, "font": {"size": 11}}
        | ({"xanchor": "right", "xshift": -7} if right else {"xanchor": "left", "xshift": 7})
        for at, height, value, right in zip(x.tolist(), y, values, on_right, strict=True)
    ]
