"""Scheduled jobs whose runs vary, which `watch` keeps from its forecasts and judges by each other.

A job is found as in `times`, but from the values so far. The verdicts from then on come from a new *view* of the
series, which lacks its earlier runs too, so that they echo in no season.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.watch_runs import Follower, Job, Stretch
from anomaly.detectors.habits.jobs import scheduled_runs
from anomaly.detectors.habits.jumps import with_jumps
from anomaly.detectors.habits.leaps import RAMP
from anomaly.detectors.habits.schedules import FEWEST_RUNS, by_cycles
from anomaly.detectors.habits.usual_runs import Run
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import lower_medians

_SHORTEST_CYCLE, _MEMORY, _MOST_A_CYCLE = 24, 14, 4.5
_LEAP, _USUAL_STEP = 6.0, 0.8  # in median steps; the quantile
_MOST_VIEWS = 3  # each costs a pass over the series, so later jobs keep their first runs in the last
_TRIES, _LONGEST_WAIT = 4, 7  # the wait grows by a cycle after so many searches in vain


class Jobs(NamedTuple):
    """By place."""

    views: list[Floats]
    """The values, then with more and more jobs filled in."""
    view: Integers
    """The one that gives the verdict."""
    runs: Floats
    """Where that comes from a job's other runs: the value without it, and its usual size, spread and freedom."""
    missed: NDArray[np.bool_]


def find_jobs(grid: Floats, edges: Integers, cycle: int) -> Jobs | None:
    if cycle < _SHORTEST_CYCLE:
        return None
    jobs, n = None, len(grid)
    for series in np.flatnonzero(np.diff(edges) > FEWEST_RUNS * cycle).tolist():
        start, stop = edges[series : series + 2].tolist()
        start += int(np.isnan(grid[start:stop]).argmin())
        left, view = grid[start:stop].copy(), 0
        for known, found in _reviews(left, cycle):
            jobs = jobs or Jobs([grid], np.zeros(n, np.int64), np.full((4, n), np.nan), np.zeros(n, np.bool_))
            since, view = known if view == _MOST_VIEWS else 0, min(view + 1, _MOST_VIEWS)
            if view == len(jobs.views):
                jobs.views.append(jobs.views[-1].copy())
            jobs.view[start + known : stop] = view
            for job in found:
                for stretch in Follower(job, left).stretches(known):
                    left[stretch.places] = np.nan
                    _enter(jobs, stretch, job.way, start, start + known, start + since, view)
    return jobs


def _enter(jobs: Jobs, stretch: Stretch, way: int, start: int, known: int, since: int, view: int) -> None:
    """Of the series at `start`. It is judged as a run once its job is `known`, and filled in `since` a place."""
    places, (size, spread, freedom) = start + np.array(stretch.places), stretch.size
    judged, filled = places >= known, places >= since
    for values in jobs.views[view:]:
        values[places[filled]] = np.array(stretch.fill)[filled]
    jobs.runs[0, places[judged]] = np.array(stretch.rest)[judged]
    jobs.runs[1:, places[judged]] = [[way * size], [spread], [freedom]]
    jobs.missed[places[judged]] = stretch.missed


def _reviews(left: Floats, cycle: int) -> Iterator[tuple[int, list[Job]]]:
    """New jobs, and the place from which they are known. The caller takes their runs out of what is `left`."""
    cycles = left[: len(left) // cycle * cycle].reshape(-1, cycle)
    leaping, in_vain, due = _leaping(cycles), 0, FEWEST_RUNS
    for count in range(FEWEST_RUNS, len(cycles) + 1):
        if count >= due and leaping[count - 1] and sum(leaping[max(count - 5, 0) : count]) >= FEWEST_RUNS:
            oldest = max(count - _MEMORY, 0)
            if found := list(_search(cycles[oldest:count], oldest * cycle)):
                yield count * cycle, found
                leaping = _leaping(cycles)
            else:
                in_vain += 1
                due = count + min(1 + in_vain // _TRIES, _LONGEST_WAIT)


def _leaping(cycles: Floats) -> list[bool]:
    """Spares most cycles a search."""
    steps = np.abs(np.diff(cycles))
    return list((np.fmax.reduce(steps, axis=1) > _LEAP * lower_medians(steps)).tolist())


def _search(cycles: Floats, offset: int) -> Iterator[Job]:
    """One for each time of the cycle at which runs come. A job that the season fits is left to it."""
    values, cycle = cycles.ravel(), cycles.shape[1]
    season = np.tile(np.nan_to_num(lower_medians(cycles.T)), len(cycles))
    jumpy = with_jumps(values - season, season, np.array([0, len(values)]))
    for found in (job for _, _, jumps in jumpy for job in scheduled_runs(values, jumps, (cycle,))):
        runs, reach = [one for one in found if one.came], by_cycles((cycle,), (), len(values))[0].reach
        starts = np.array([one.start for one in runs])
        if len(runs) > _MOST_A_CYCLE * len(cycles):
            continue
        gaps = starts - starts[:, None]
        if 2 * np.count_nonzero(np.abs(gaps - cycle) <= reach) < len(runs):  # it keeps some other beat
            continue
        delays = (gaps + cycle // 2) % cycle - cycle // 2
        near = np.abs(delays) <= reach
        while (own := np.flatnonzero(near[seed := near.sum(axis=1).argmax()])).size >= FEWEST_RUNS:
            near[:, own] = False
            first = starts[own[0]] - delays[seed, own[0]] + round(np.median(delays[seed, own]))
            yield _job([runs[at] for at in own], values, offset + int(first), cycle, reach)


def _job(runs: list[Run], values: Floats, first: int, cycle: int, reach: float) -> Job:
    way, calm = 1 if runs[0].usual > 0 else -1, values.copy()
    for run in runs:
        calm[run.start : run.stop] = np.nan
    seen = np.flatnonzero(~np.isnan(calm))
    starts, stops = np.array([(run.start, run.stop) for run in runs]).T
    rise = np.interp(stops, seen, calm[seen]) - np.interp(starts - 1, seen, calm[seen])
    size, slope = float(np.median([way * run.usual for run in runs])), np.median(way * rise / (stops - starts + 1))
    step = np.quantile(np.abs(calm[seen[RAMP:]] - calm[seen[:-RAMP]]), _USUAL_STEP)
    return Job(way, first, cycle, reach, size, float(np.median(stops - starts)), float(slope), float(step))
