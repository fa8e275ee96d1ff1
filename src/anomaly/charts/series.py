"""Series with their expected bands and their flags."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.charts.panels import BAND, BLUE, GREY, Panel, Spec, flag_marker, markers, off_scale_labels, panels_spec
from anomaly.charts.scale import Scale, scale_of
from anomaly.charts.text import paragraph, plain
from anomaly.charts.thinning import stretch_extremes
from anomaly.stats.arrays import Floats, Integers

MOST_POINTS = 12_000
"""Of a whole figure, flags apart."""
FEWEST_PER_PANEL = 1_500
DAY = 86_400_000_000
UNITS = {"D": DAY, "m": 60_000_000, "s": 1_000_000, "ms": 1_000}
HOVER = "<b>%{x}</b><br>value %{customdata[0]:,.7~g}"
JUDGED_HOVER = HOVER + "<br>expected %{customdata[1]:,.7~g}<br>probability %{customdata[2]:.2~g}"


class Track(NamedTuple):
    """One series in time order. NaN marks a missing value, or a point that was not judged."""

    title: str
    times: NDArray[Any]
    """Numbers, or datetime64 on the clock that the axis should show."""
    values: Floats
    expected: Floats
    lower: Floats
    upper: Floats
    probabilities: Floats
    flagged: Integers
    """The places of the flagged points."""
    reasons: Sequence[str]
    """For each flagged point."""
    instants: NDArray[Any] | None = None
    """The times in UTC, if `times` are local, so that a clock going forward is not taken for a hole."""


def series_spec(tracks: Sequence[Track], *, time_title: str = "", caption: str = "", columns: int = 1) -> Spec:
    """One panel for each track. Long tracks are thinned, keeping every flag and the extremes of every stretch.

    >>> y, level = np.array([1.0, 2.0, 9.0, 2.0]), np.full(4, 2.0)
    >>> track = Track("load", np.arange(4), y, level, level - 2, level + 2, y**-4, np.array([2]), ["too high"])
    >>> [trace["name"] for trace in series_spec([track])["data"]]
    ['expected range', 'expected', 'value', 'flagged']
    """
    panels = [track_panel(track, max(MOST_POINTS // len(tracks), FEWEST_PER_PANEL)) for track in tracks]
    starts, ends = (ticks(np.array([track.times[end] for track in tracks])) for end in (0, -1))
    if 2 * (ends - starts).min() >= ends.max() - starts.min():
        for panel in panels[1:]:
            panel.xaxis["matches"] = "x"
    panels[-1].xaxis["title"] = {"text": plain(time_title)}
    return panels_spec(panels, columns=columns, height={1: 320, 2: 200}.get(len(tracks), 140), caption=caption)


def track_panel(track: Track, most: int) -> Panel:
    rows, holes, lower, upper = drawn_points(track, most)
    scale = scale_of(track.values).leaning_to(np.concatenate([lower, upper]))
    # Each point after a hole comes twice, first as NaN, which makes Plotly lift its pen.
    twice = np.repeat(np.arange(len(rows)), holes + 1)
    pen = np.ones(len(twice))
    pen[:-1][twice[1:] == twice[:-1]] = np.nan
    path = rows[twice]
    x = coarsest(track.times[path])
    line = {"type": "scatter", "mode": "lines", "x": x}
    expected = {"name": "expected", "y": pen * scale.follow(track.expected[path]), "hoverinfo": "skip"}
    value = {"name": "value", "y": pen * scale.follow(track.values[path]), "line": {"color": BLUE, "width": 1.3}}
    lifted = np.isnan(np.concatenate([[np.nan], pen, [np.nan]]))
    if (alone := lifted[:-2] & lifted[2:]).any():
        value |= {"mode": "lines+markers", "marker": {"size": 4 * alone, "opacity": 1, "line": {"width": 0}}}
    beyond = rows[scale.side(track.values[rows]) != 0]
    unflagged = np.setdiff1d(beyond, track.flagged) if len(beyond) else beyond
    reasons = np.array([paragraph(reason) for reason in track.reasons], dtype=object)
    traces = [
        band(x, *(pen * scale.follow(edge[twice]) for edge in (lower, upper))),
        line | expected | {"line": {"color": GREY, "width": 1}},
        line | value | hover(track, path),
        dots("off the scale", track, unflagged, scale, {"color": BLUE, "size": 7}),
        dots("flagged", track, track.flagged, scale, flag_marker(len(track.flagged)))
        | {"text": reasons, "hovertemplate": JUDGED_HOVER + "<br>%{text}<extra></extra>"},
    ]
    far = track.values[beyond]
    labels = off_scale_labels(coarsest(track.times[beyond]), scale.place(far), far, 2 * beyond > len(track.times))
    return Panel(track.title, traces, time_axis(x), {"range": scale.range}, labels)


def drawn_points(track: Track, most: int) -> tuple[Integers, NDArray[np.bool_], Floats, Floats]:
    """The places that the line goes through, whether a hole precedes each, and the band's lower and upper edges."""
    present = np.flatnonzero(~np.isnan(track.values))
    holes = holes_before(track, present)
    if len(present) <= most:
        return present, holes, track.lower[present], track.upper[present]
    stretches = most // 6
    length = -(-len(present) // stretches)
    clock = ticks(track.times[present])
    holes[1:] &= np.diff(clock) > np.ptp(clock) / stretches  # a narrower one is under a pixel wide
    ends = np.r_[0, np.flatnonzero(holes | np.roll(holes, -1)), len(present) - 1]
    kept = np.union1d(stretch_extremes(track.values[present], length), ends)
    starts = np.union1d(np.arange(0, len(present), length), np.flatnonzero(holes))
    stretch = starts.searchsorted(kept, side="right") - 1
    lower, upper = np.fmin.reduceat(track.lower[present], starts), np.fmax.reduceat(track.upper[present], starts)
    return present[kept], holes[kept], lower[stretch], upper[stretch]


def dots(name: str, track: Track, rows: Integers, scale: Scale, marker: Spec) -> Spec:
    x, values = coarsest(track.times[rows]), track.values[rows]
    return markers(name, x, scale.place(values), marker, y_side=scale.side(values)) | hover(track, rows)


def hover(track: Track, rows: Integers) -> Spec:
    data = np.array([track.values[rows], track.expected[rows], track.probabilities[rows]]).T
    judged, unjudged = JUDGED_HOVER + "<extra></extra>", HOVER + "<br>not judged<extra></extra>"
    known = ~np.isnan(data.T).any(axis=0)
    templates = judged if known.all() else np.array([unjudged, judged], dtype=object)[known.astype(np.intp)]
    return {"customdata": data, "hovertemplate": templates}


def band(x: NDArray[Any], lower: Floats, upper: Floats) -> Spec:
    """A closed outline for each unbroken run, since a fill between two lines would bridge the holes."""
    known = np.concatenate([[False], ~np.isnan(lower + upper), [False]])
    runs = np.flatnonzero(np.diff(known)).reshape(-1, 2)
    count = len(x)
    edges = (np.arange(start, end) for start, end in runs)
    outlines = [part for edge in edges for part in (edge, count + edge[::-1], [-1])]
    path = np.concatenate(outlines) if outlines else np.arange(0)
    x, y = np.concatenate([x, x])[path], np.concatenate([upper, lower, [np.nan]])[path]
    shape = {"x": x, "y": y, "fill": "toself", "fillcolor": BAND}
    return shape | {"type": "scatter", "name": "expected range", "mode": "none", "hoverinfo": "skip"}


def holes_before(track: Track, present: Integers) -> NDArray[np.bool_]:
    """For each present point, whether a value or a whole row is missing since the one before it."""
    times = track.times if track.instants is None else track.instants
    clock = ticks(times)
    steps = np.diff(clock)
    if times.dtype.kind == "M":
        days = track.times.astype("M8[D]").view(np.int64) + 3  # from a Monday
        if (days % 7 < 5).all() and np.median(steps if len(steps) else 0) < 2 * DAY:
            steps = steps - 2 * DAY * np.diff(days // 7)
    skipped = np.zeros(len(times), dtype=bool)
    if len(moves := steps[steps > 0]):
        usual = np.sort(moves)[(len(moves) - 1) // 2]
        regular = 2 * np.count_nonzero(np.abs(moves - usual) < 0.25 * usual) >= len(moves)
        skipped[1:] = steps > usual * (1.5 if regular else 10)
    holes = skipped[present]
    holes[1:] |= np.diff(present) > 1
    holes[:1] = False
    return holes


def ticks(times: NDArray[Any]) -> Floats:
    """Times as numbers: microseconds, for dates."""
    return (times.astype("M8[us]").astype(np.int64) if times.dtype.kind == "M" else times).astype(float)


def coarsest(times: NDArray[Any]) -> NDArray[Any]:
    """Dates go to the page as text, which is shortest in the coarsest unit that loses nothing."""
    if times.dtype.kind != "M":
        return times.astype(float)
    counts = times.astype("M8[us]", copy=False).view(np.int64)
    exact = (unit for unit, size in UNITS.items() if (counts // size * size == counts).all())
    return times.astype(f"M8[{next(exact, 'us')}]")


def time_axis(x: NDArray[Any]) -> Spec:
    if x.dtype.kind != "M":
        whole = (x % 1 == 0).all() and len(x) and np.ptp(x) > 8
        return {"type": "linear", "showgrid": False, "hoverformat": ".15~g"} | ({"tickformat": "d"} if whole else {})
    clock = {"D": "", "m": " %H:%M", "s": " %H:%M:%S"}.get(np.datetime_data(x.dtype)[0], " %H:%M:%S.%L")
    return {"type": "date", "showgrid": False, "hoverformat": "%a %Y-%m-%d" + clock}
