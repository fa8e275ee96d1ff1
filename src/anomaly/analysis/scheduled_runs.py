"""Spikes that are the runs of a job or a machine. A season misses a job that starts a little early or late."""

from collections.abc import Iterator

import numpy as np

from anomaly.analysis.calibration import Calibration, by_row
from anomaly.analysis.deviations import Deviations
from anomaly.analysis.options import Criteria
from anomaly.detectors.switching import FEWEST_RUNS, at_runs
from anomaly.stats.arrays import Floats, Integers

_FEWEST_BY_CALENDAR, _FEWEST_OTHERWISE, _FEWEST_NEARBY = 5, 16, 2
_LEAST_SHARE, _OVER_CHANCE = 1 / 3, 3.0  # the first is of the cycles
_FAR_SURPRISAL, _TRIED_A_CYCLE = 19.0, 2.0  # the first is of six deviations
_ONE_RUN, _MOST_JOBS = 5, 4
_JITTER, _LEAST_JITTER, _SLOTS_PER_JITTER = 0.02, 3, 24
_WEEKS_A_MONTH, _MONTH_JITTER, _MOST_MONTHS = 4.348, 0.085, 0.75  # months differ, so chance fits them more easily
_NEARBY, _NEXT = np.array([[-3], [-2], [-1], [1], [2], [3]]), 3  # cycles, which reach over a weekend
_ORDINARY, _UNLIKE = 2.0, 3.0  # in deviations, and in usual runs


def widen_at_runs(
    values: Floats, columns: Deviations, points: Calibration, slots: Integers, edges: Integers, cycles: tuple[int, ...]
) -> bool:
    """In place, at each run: the scale grows until the runs nearby are ordinary. Says whether there were any.

    Runs are sought among the rows that `points` would flag, and the farthest two or so of each cycle.
    """
    flagged = points.probability < by_row(Criteria().alphas(np.diff(edges)), edges)
    rows = np.flatnonzero(flagged | (points.surprisal > _FAR_SURPRISAL))
    rows = rows[flagged[rows] | (points.probability[rows] < _TRIED_A_CYCLE / min(cycles, default=np.inf))]
    bounds, widened = rows.searchsorted(edges), False
    for series in np.flatnonzero(np.diff(bounds) >= _FEWEST_BY_CALENDAR).tolist():
        tried = rows[bounds[series] : bounds[series + 1]]
        first, last = slots[edges[series]], slots[edges[series + 1] - 1]
        deviations = columns.deviation[:, tried]
        far = deviations >= np.fmax.reduce(deviations).min()
        for column in np.flatnonzero(far.sum(axis=1) >= _FEWEST_BY_CALENDAR).tolist():
            own = column, tried[far[column]]
            usual = _usual_sizes(slots[own[1]] - first, columns.deviation[own], int(last - first) + 1, cycles)
            widened |= _widen(columns, own, usual / _ORDINARY)
            if len(own[1]) >= FEWEST_RUNS:
                whole = column, slice(edges[series], edges[series + 1])
                running, deviations_there = at_runs(values[whole], columns.expected[whole], own[1] - edges[series])
                own = column, edges[series] + running
                widened |= _widen(columns, own, columns.deviation[own] / np.maximum(deviations_there, _ORDINARY))
    return widened


def _widen(columns: Deviations, cells: tuple[int, Integers], factors: Floats) -> bool:
    columns.widen(cells, np.fmax(factors, 1.0))
    return bool((factors > 1).any())


def _usual_sizes(slots: Integers, sizes: Floats, length: int, cycles: tuple[int, ...]) -> Floats:
    """For each of these far values, the largest of its job's runs nearby, or 0 if it keeps no schedule."""
    opens = np.diff(slots, prepend=-np.inf) > _ONE_RUN
    run, firsts = opens.cumsum() - 1, opens.nonzero()[0]
    peaks = np.maximum.reduceat(sizes, firsts)
    starts = np.minimum.reduceat(np.where(2 * sizes >= peaks[run], slots, length), firsts)
    usual = np.zeros(len(starts))
    for cycle, jitter, fewest in _schedules(starts, length, cycles):
        due = starts + cycle * _NEARBY
        nearest = starts.searchsorted(due - jitter).clip(max=len(starts) - 1)
        kept = (np.abs(starts[nearest] - due) <= jitter) & (_UNLIKE * peaks[nearest] > peaks)
        by_chance = len(starts) ** 2 * (2 * jitter + 1) / length
        if kept[_NEXT].sum() + 1 >= max(fewest, _OVER_CHANCE * by_chance, _LEAST_SHARE * length / cycle):
            foreseen = (kept | (due < 0))[:_NEXT].any(axis=0)  # so the first run of a new job is news
            foreseen &= kept.sum(axis=0) >= _FEWEST_NEARBY
            usual = np.maximum(usual, foreseen * (kept * peaks[nearest]).max(axis=0))
    return np.asarray(usual[run])


def _schedules(starts: Integers, length: int, cycles: tuple[int, ...]) -> Iterator[tuple[float, float, float]]:
    """Each has a cycle, how far a run may be off it, and the fewest runs that show it."""
    tried = [(cycle, _FEWEST_BY_CALENDAR) for cycle in cycles if cycle > _ONE_RUN]
    if len(starts) >= _FEWEST_OTHERWISE:
        tried.append((_commonest_wait(starts), _FEWEST_OTHERWISE))
    for cycle, fewest in tried:
        yield cycle, max(_JITTER * cycle, min(cycle // _SLOTS_PER_JITTER, _LEAST_JITTER)), fewest
    if len(cycles) == 2:  # a day and a week, or a week and a year
        month = _WEEKS_A_MONTH * (cycles[1] if cycles[1] <= 7 * cycles[0] else cycles[0])
        yield month, _MONTH_JITTER * month, max(_FEWEST_BY_CALENDAR, _MOST_MONTHS * length / month)


def _commonest_wait(starts: Integers) -> int:
    waits = np.sort(np.concatenate([starts[later:] - starts[:-later] for later in range(1, _MOST_JOBS + 1)]))
    ends = waits.searchsorted(waits + np.maximum(2 * _LEAST_JITTER, _JITTER * waits), "right")
    first = int((ends - np.arange(len(waits))).argmax())
    return int(np.median(waits[first : ends[first]]))
