"""Series with their bands and flags, for `times` and `watch`."""

import re

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.findings import Findings
from anomaly.analysis.pictures.common import (
    MOST_TARGETS,
    TimeAxis,
    Verdicts,
    floats,
    key_text,
    reasons_of,
    strangest,
    time_axis,
    verdicts_of,
)
from anomaly.charts.panels import Spec, empty_spec
from anomaly.charts.series import Track, series_spec
from anomaly.stats.arrays import Floats, Integers


def times_spec(findings: Findings, top: int) -> Spec:
    if not len(findings.order):
        return empty_spec("No row has a place in time.")
    flags, probabilities, _ = verdicts = verdicts_of(findings)
    series, count = _leading_series(findings, verdicts, top)
    targets = [strangest(verdicts, rows, max(MOST_TARGETS, flags[rows].sum())) for rows in series]
    blames = _blame(findings, np.concatenate([rows[places] for rows, places in zip(series, targets, strict=True)]))
    candidates = []
    for rows, chosen in zip(series, targets, strict=True):
        own, blames = blames[:, : len(chosen)], blames[:, len(chosen) :]
        for name, blamed in zip(findings.values, own, strict=True):
            places = chosen[blamed]
            flagged = np.sort(places[flags[rows[places]]])
            candidates.append(((not len(flagged), probabilities[rows[places]].min(initial=2)), name, rows, flagged))
    candidates.sort(key=lambda candidate: candidate[0])
    axis = _time_axis(findings)
    tracks = [_track(findings, axis, probabilities, *candidate[1:]) for candidate in candidates[:top]]
    total = count * len(findings.values)
    caption = f"The {len(tracks)} most surprising of {total:,} series" if total > len(tracks) else ""
    columns = 2 if count > 1 and len(tracks) > 4 else 1
    return series_spec(tracks, time_title=axis.title, caption=caption, columns=columns)


def _leading_series(findings: Findings, verdicts: Verdicts, top: int) -> tuple[list[Integers], int]:
    """The rows of each of the `top` most surprising series, and how many series there are."""
    order, owners = findings.order, findings.series[findings.order]
    starts = np.flatnonzero(np.concatenate([[True], owners[1:] != owners[:-1]]))
    if len(starts) == 1:
        return [order], 1
    lengths, least = np.diff(starts, append=len(order)), np.fmin.reduceat(verdicts.probabilities[order], starts)
    least[~np.logical_or.reduceat(verdicts.flags[order], starts)] += 2  # those with a flag come first
    near = ~(least > np.sort(least)[:top][-1])
    rows = {owners[start]: order[start : start + size] for start, size in zip(starts[near], lengths[near], strict=True)}
    ranked = findings.ranked_series(np.concatenate(list(rows.values())))
    return [rows[series] for series in ranked[:top]], len(starts)


def _blame(findings: Findings, rows: Integers) -> NDArray[np.bool_]:
    """By value column and row: whether the reason names it or it is outside its band, or else nearest to leaving it."""
    reaches = []
    for name in findings.values:
        expected, lower, upper = (edge[rows] for edge in findings.bands[name])
        with np.errstate(all="ignore"):
            offsets = floats(findings.table[name])[rows] - expected
            reaches.append(np.abs(offsets / (np.where(offsets > 0, upper, lower) - expected)))
    reach = np.nan_to_num(reaches)
    reasons = reasons_of(findings, rows)
    blamed, said = reach > 1, "".join(reasons)
    for place, name in enumerate(findings.values):
        if (given := re.sub("_input(_[0-9]+)?$", "", name)) in said:
            blamed[place] |= _names(reasons, name, given)
    nearest = np.arange(len(reach))[:, None] == reach.argmax(axis=0)
    return np.asarray(blamed | (nearest & ~blamed.any(axis=0)))


def _names(reasons: list[str], *names: str) -> NDArray[np.bool_]:
    """Whether a clause is about the column of these names. A change, such as a frozen value, may lie in its band."""
    spellings = "|".join(map(re.escape, names))
    clause = re.compile(f"(^|; )(the growth of )?({spellings}) (is|breaks|takes|becomes|shifts) ")
    return np.array([bool(reason and clause.search(reason)) for reason in reasons], dtype=bool)


def _track(
    findings: Findings, axis: TimeAxis, probabilities: Floats, name: str, rows: Integers, flagged: Integers
) -> Track:
    table = findings.table
    key = key_text(findings, rows[0])
    expected, lower, upper = (edge[rows] for edge in findings.bands[name])
    return Track(
        title=f"{key} · {name}" if key and len(findings.values) > 1 else key or name,
        times=np.arange(len(rows)) if axis.times is None else axis.times[rows],
        values=floats(table[name])[rows],
        expected=expected,
        lower=lower,
        upper=upper,
        probabilities=probabilities[rows],
        flagged=flagged,
        reasons=reasons_of(findings, rows[flagged]),
        instants=None if axis.instants is None else axis.instants[rows],
    )


def _time_axis(findings: Findings) -> TimeAxis:
    if (name := findings.time) is None:
        return TimeAxis("row in its series" if findings.by else "row")
    return time_axis(findings.table[name])
