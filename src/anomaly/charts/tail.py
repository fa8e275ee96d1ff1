"""A fitted tail against the surprisals that it was fitted to."""

import numpy as np
from numpy.typing import NDArray

from anomaly.charts.panels import BLUE, GREY, RED, Panel, Spec, flag_marker, markers, off_scale_labels, panels_spec
from anomaly.charts.scale import Scale, scale_of_sorted
from anomaly.charts.text import number
from anomaly.charts.thinning import cloud_outline
from anomaly.stats.arrays import Floats

MOST_POINTS, CELLS, ALWAYS_SHOWN = 1_500, 100, 300
DECADES_BELOW = 4
"""How far the axis follows the fit below both alpha and the rarest share."""
HOVER = (
    "<b>surprisal %{customdata[0]:.4~g}</b><br>share at least as large %{customdata[1]:.2~g}"
    "<br>fitted probability %{customdata[2]:.2~g}<extra></extra>"
)


def tail_fit_spec(
    surprisals: Floats, probabilities: Floats, flagged: NDArray[np.bool_], alphas: Floats, *, caption: str = ""
) -> Spec:
    """Needs a point or more, no NaN, and an alpha for each series. One fit is a line, and several are a cloud."""
    ranked = np.sort(surprisals)
    positions, scale, xaxis = surprisal_axis(surprisals, ranked)
    floor = min(1 / len(ranked), alphas.min()) / 10**DECADES_BELOW
    x, fitted = scale.place(positions), np.maximum(probabilities, floor)
    largest = np.flatnonzero(surprisals >= ranked[-ALWAYS_SHOWN:][0])
    largest = largest[np.argsort(surprisals[largest])[-ALWAYS_SHOWN:]]
    kept = np.union1d(cloud_outline(x, np.log(fitted), MOST_POINTS, CELLS), largest)
    kept = kept[np.argsort(surprisals[kept])]
    shares = 1 - ranked.searchsorted(surprisals[kept]) / len(ranked)
    data = np.column_stack([surprisals[kept], shares, probabilities[kept]])
    x, fitted, side, flagged = x[kept], fitted[kept], scale.side(positions[kept]), flagged[kept]
    under = -1.0 * (probabilities[kept] < floor)

    def dots(name: str, chosen: NDArray[np.bool_] | slice, y: Floats, marker: Spec) -> Spec:
        hover = {"customdata": data[chosen], "hovertemplate": HOVER}
        return markers(name, x[chosen], y[chosen], marker, side[chosen], under[chosen] if y is fitted else 0) | hover

    blue, red = {"color": BLUE, "size": 5}, flag_marker(flagged.sum())
    if len(alphas) == 1 or (np.diff(fitted) <= 1e-9 * fitted[1:]).all():
        fit = {"type": "scatter", "name": "fitted", "mode": "lines", "line": {"color": GREY}, "hoverinfo": "skip"}
        fit |= {"x": x[side == 0], "y": np.maximum(probabilities[kept][side == 0], 1e-300)}
        fitted = fitted[side == 0]
        traces = [fit, dots("observed", ~flagged, shares, blue), dots("flagged", flagged, shares, red)]
    else:
        fit = dots("fitted", ~flagged, fitted, {"color": GREY, "size": 3.5, "opacity": 0.5})
        traces = [fit, dots("observed", slice(None), shares, blue), dots("flagged", flagged, fitted, red)]
    levels = np.unique([alphas.min(), alphas.max()])
    alpha = {
        "type": "scatter",
        "name": "alpha " + " to ".join(number(level, 2) for level in levels),
        "mode": "lines",
        "x": np.tile([*scale.range, np.nan], len(levels)),
        "y": np.repeat(levels, 3),
        "line": {"color": RED, "width": 1, "dash": "dash"},
        "hoverinfo": "skip",
    }
    lowest = np.log10(min(fitted.min(), shares.min(), levels[0]))
    yaxis = {"type": "log", "range": (lowest - 0.4, 0.2), "exponentformat": "power", "dtick": 1 + int(-lowest) // 10}
    yaxis["title"] = {"text": "probability"}
    far = side != 0
    labels = off_scale_labels(x[far], np.log10(shares[far]), data[far, 0], side[far] > 0)
    labels = [label | {"yshift": -9} for label in labels]  # clear of the line for alpha, which is often 1 / rows
    return panels_spec([Panel("", [*traces, alpha], xaxis, yaxis, labels)], columns=1, height=320, caption=caption)


def surprisal_axis(surprisals: Floats, ranked: Floats) -> tuple[Floats, Scale, Spec]:
    """Linear, or if that would crowd the bulk into a corner, asinh: a log scale that passes through zero."""
    scale = scale_of_sorted(ranked, reach=4)
    if len(ranked) - ranked.searchsorted(scale.high, "right") - ranked.searchsorted(scale.low) <= 1:
        return surprisals, scale, {"range": scale.range, "title": {"text": "surprisal"}}
    positions = np.arcsinh(surprisals)
    scale = scale_of_sorted(np.arcsinh(ranked), reach=5)
    powers = 10.0 ** np.arange(0, 308, 1 + int(scale.high - scale.low) // 16)
    if scale.high - scale.low < 7:
        powers = np.outer(powers[:-1], [1, 3]).ravel()
    marks = np.r_[-powers[::-1], 0, powers]
    marks = marks[scale.side(np.arcsinh(marks)) == 0]
    axis: Spec = {"tickvals": np.arcsinh(marks), "ticktext": [f"{mark:,.5g}" for mark in marks]}
    return positions, scale, axis | {"range": scale.range, "title": {"text": "surprisal (log scale)"}}
