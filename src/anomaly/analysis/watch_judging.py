"""One value column of `watch`, from its values to probabilities and bands. Nothing here looks ahead."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.assembly import Arrangement
from anomaly.analysis.calibration import normal_reach, per_series
from anomaly.analysis.deviations import LARGEST_DEVIATION, Deviations, bounded, in_own_units
from anomaly.analysis.findings import Band
from anomaly.analysis.flags import JudgedColumn
from anomaly.analysis.watch_counters import find_growth
from anomaly.analysis.watch_jobs import find_jobs
from anomaly.analysis.watch_runs import WIDEST
from anomaly.analysis.watch_teeth import find_teeth
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.box_cox import Scale, scale_of
from anomaly.stats.error_tail import learned_tail, precedent_shares, refitted_tail
from anomaly.stats.pareto_mixture import TINY
from anomaly.stats.past.counts import count_so_far
from anomaly.stats.past.events import BREAK, breaks
from anomaly.stats.past.forecasts import Plan, past_forecasts
from anomaly.stats.past.jumps import habit_shares
from anomaly.stats.past.powers import closure_lifts, past_powers, plain_powers
from anomaly.stats.tails import TailName
from anomaly.tables.panel import Panel
from anomaly.tables.steps import DAY

_ROUNDING, _FIRST_STEP = 1e-12, 1e-4
# A seasonal model chosen on n values is taken to err by 1 + this / n times what it claims.
_OPTIMISM = 5.0
# A run that did not come is judged as one of this share of the usual size.
_NO_RUN = 0.05


class Watched(NamedTuple):
    """By row, in series order."""

    judged: JudgedColumn
    """Its deviations are 1 at the edge of the band."""
    surprisal: Floats
    probability: Floats
    band: Band
    history: Integers
    """How many values its series has had so far."""


class _Verdicts(NamedTuple):
    probability: Floats
    deviations: Floats
    critical: Floats
    expected: Floats
    below: Floats
    above: Floats


class _Layout(NamedTuple):
    edges: Integers
    """Of the series on the grid."""
    first: Integers
    """For each series, the offset on the grid before which no forecast is needed."""
    row_edges: Integers
    slots: Integers
    doubt: Floats
    """By row, like `slots`: how many times its own deviation a forecast is taken to err."""


def watch_column(
    panel: Panel, at: int, rows: Arrangement, wanted: NDArray[np.bool_], plan: Plan, tail: TailName, alpha: float
) -> Watched:
    """Rows that are not `wanted` may go without a verdict."""
    given, slots = rows.arranged(panel.numbers[:, at]), rows.arranged(panel.slot)
    values, grid = bounded(given), bounded(panel.grid[:, at])
    zones = _first_passes(panel, rows, slots, values, grid)
    grid[count_so_far(np.abs(grid) > 0, panel.edges) == 0] = np.nan
    history = count_so_far(~np.isnan(grid), panel.edges)[slots]
    first_slots = per_series(np.fmin, np.where(wanted, slots, np.nan), rows.edges, np.nan)
    first = np.fmin(first_slots, panel.edges[1:]).astype(np.int64) - panel.edges[:-1]
    doubt = 1 + (tail == "auto" and plan.ets_period > 1) * _OPTIMISM / np.maximum(history, 1)
    layout = _Layout(panel.edges, first, rows.edges, slots, doubt)

    # Machines restart at any hour, but a daily or monthly total that falls away for the first time is news.
    resets_are_usual = (panel.step.ticks_in(DAY) or 2) > 1
    counter = find_growth(grid, panel.edges, zones, plan.min_history, resets_are_usual)
    teeth = find_teeth(grid, panel.edges, zones, plan.periods, counter.counted)
    counter.counted[teeth.counted] = False
    by_growth = (counter.counted | teeth.counted) & plan.robust
    floor = np.where(count_so_far(values < 0, rows.edges), -np.inf, 0.0)
    merged = _follow(values, grid, ~by_growth & ~np.isnan(grid), layout, plan, tail, alpha)
    for growth in (counter, teeth):
        if (counted := growth.counted & by_growth).any():
            before, a_value_fewer = growth.before[slots], plan._replace(min_history=plan.min_history - 1)
            if panel.zone_offsets is not None:
                before[rows.arranged(panel.zone_offsets) != zones[slots]] = np.nan
            grown = _follow(values - before, grid - growth.before, counted, layout, a_value_fewer, tail, alpha)
            _merge(merged, grown._replace(expected=before + grown.expected), counted[slots])
            np.copyto(floor, before, where=counted[slots] & (growth is counter))

    probability, deviations, critical, middle, below, above = merged
    middle[np.isnan(probability)] = np.nan
    (expected, below), (_, above) = in_own_units(middle, below), in_own_units(middle, above)
    with np.errstate(over="ignore"):
        lower, upper = np.maximum(expected - below, np.minimum(expected, floor)), expected + above
    judged = JudgedColumn(panel.values[at], given, Deviations(expected, above, deviations / np.fmax(critical, 1e-9)))
    surprisal = np.where(np.isnan(probability), np.nan, (deviations**2 + math.log(2 * math.pi)) / 2)
    return Watched(judged, surprisal, probability, (expected, lower, upper), history)


def _follow(
    values: Floats, grid: Floats, places: NDArray[np.bool_], layout: _Layout, plan: Plan, tail: TailName, alpha: float
) -> _Verdicts:
    """Verdicts on the rows whose slots are among the `places` of the grid."""
    edges, slots = layout.edges, layout.slots
    grid = np.where(_up_to_last(places, edges), grid, np.nan)
    if not (jobs := find_jobs(grid, edges, min(plan.periods, default=0) * plan.robust)):
        return _by_forecasts(values, grid, places, layout, plan, tail, alpha)
    merged, in_run = _Verdicts(*np.full((len(_Verdicts._fields), len(values)), np.nan)), ~np.isnan(jobs.runs[0])
    for view, filled in enumerate(jobs.views):
        own, hidden = places & (jobs.view == view) & ~in_run, (filled != grid) | in_run
        shown = np.where(hidden[slots] & ~np.isnan(grid[slots]), np.nan, values)
        _merge(merged, _by_forecasts(shown, filled, own, layout, plan, tail, alpha), own[slots])
    rows = np.flatnonzero((places & in_run)[slots])
    by_runs = _by_runs(values[rows], jobs.runs[:, slots[rows]], jobs.missed[slots[rows]], alpha)
    for into, part in zip(merged, by_runs, strict=True):
        into[rows] = part
    return merged


def _by_runs(values: Floats, runs: Floats, missed: NDArray[np.bool_], alpha: float) -> _Verdicts:
    """A run may be on its way up or down, so it can only be too large. One that is `missed` can be too small."""
    from scipy.special import ndtri, stdtr, stdtrit

    rest, size, spread, freedom = runs
    with np.errstate(over="ignore"):
        shares, largest = (values - rest) / size, np.exp(np.minimum(-stdtrit(freedom, alpha / 2) * spread, WIDEST))
    gaps = np.log(np.maximum(shares, np.where(missed, _NO_RUN, 1.0)))
    probability = np.maximum(2 * stdtr(freedom, -np.abs(gaps) / spread), TINY)
    usual = 1.0 * (missed | (shares > 0.5))
    least = np.where(missed & (largest * _NO_RUN < 1), 1 / largest, np.minimum(shares, 0.0) - _NO_RUN)
    short, over = np.abs(size) * (usual - least), np.abs(size) * (largest - usual)
    critical = np.full(len(values), -ndtri(alpha / 2))
    below, above = np.where(size > 0, (short, over), (over, short))
    return _Verdicts(probability, np.abs(ndtri(probability / 2)), critical, rest + usual * size, below, above)


def _by_forecasts(
    values: Floats, grid: Floats, places: NDArray[np.bool_], layout: _Layout, plan: Plan, tail: TailName, alpha: float
) -> _Verdicts:
    edges, first, row_edges, slots, doubt = layout
    grid, cycle = np.where(_up_to_last(places, edges), grid, np.nan), min(plan.periods, default=0) * plan.robust
    lifts = closure_lifts(grid, edges, cycle, plan.min_history)
    closed = ~np.isnan(lifts)
    lows = _lows_of_cycles(grid, layout, cycle) if closed.any() else np.empty(0)
    grid[closed] += lifts[closed]
    powers = past_powers(grid, edges, plan.periods, plan.min_history) if plan.robust else plain_powers(len(grid))

    # Each scale has a tail of its own, so a series is followed on it from its start to the last place that has it.
    merged = _Verdicts(*np.full((len(_Verdicts._fields), len(values)), np.nan))
    for power in np.unique(powers.power[places]).tolist():
        has_it = places & (powers.power == power)
        needed = _up_to_last(has_it, edges)
        made = past_forecasts(np.where(needed, grid, np.nan), closed, edges, plan, first, power, powers.unit)
        mean, scale = np.where(needed, made.mean, np.nan)[slots], scale_of(power, powers.unit[slots])
        until = np.where(made.forgotten[slots], slots.searchsorted(slots + made.forgotten[slots]), len(slots))
        lift = np.zeros(len(values))
        if closed.any():
            lift, again = _fitting_lifts(values, mean, made.sd[slots], scale, lifts[slots], lows)
            until[again] = np.flatnonzero(again) + 1  # no sign of a heavy tail: the slot may be open for good
        verdicts = _judge(values + lift, mean, made.sd[slots], doubt, until, scale, row_edges, tail, alpha)
        _merge(merged, verdicts._replace(expected=verdicts.expected - lift), has_it[slots])
    return merged


def _merge(merged: _Verdicts, verdicts: _Verdicts, chosen: NDArray[np.bool_]) -> None:
    for into, own in zip(merged, verdicts, strict=True):
        np.copyto(into, own, where=chosen)


def _lows_of_cycles(grid: Floats, layout: _Layout, cycle: int) -> Floats:
    """By row, the lowest value of its slot in the last cycle, in the last two and in the last three."""
    earlier = layout.slots - cycle * np.arange(1, 4)[:, None]
    own = earlier >= np.repeat(layout.edges[:-1], np.diff(layout.row_edges))
    return np.fmin.accumulate(np.where(own, grid[earlier * own], np.nan))


def _fitting_lifts(
    values: Floats, mean: Floats, sd: Floats, scale: Scale, lifts: Floats, lows: Floats
) -> tuple[Floats, NDArray[np.bool_]]:
    """Last cycle's value may have been an opening, so older ones overrule it. Also where a slot opens a second time."""
    expected = scale.straightened(mean)
    by_last, by_older = (_nearer_lifts(values, expected, lifts, part) for part in (lows[:1], lows[1:]))
    unlike_last, unlike_older = (breaks(scale.bent(values + lift), mean, sd) for lift in (by_last, by_older))
    return np.where(unlike_last == unlike_older, by_last, by_older), unlike_older & ~unlike_last


def _nearer_lifts(values: Floats, expected: Floats, lifts: Floats, lows: Floats) -> Floats:
    """A lift lags behind an outage or a shift, so a closed slot may also be expected at one of its recent `lows`."""
    for low in lows:
        lifts = np.where(np.abs(values - low) < np.abs(values + lifts - expected), expected - low, lifts)
    return np.nan_to_num(lifts)


def _first_passes(panel: Panel, rows: Arrangement, slots: Integers, values: Floats, grid: Floats) -> Integers:
    """Each slot's offset from UTC. Of an hour that the clock repeats, only the first pass is left in `grid`."""
    zones = np.full(len(grid), -DAY)
    if panel.zone_offsets is not None:
        np.maximum.at(zones, slots, offsets := rows.arranged(panel.zone_offsets))
        again = offsets < zones[slots]
        first = ~again & np.isin(slots, slots[again])
        grid[slots[first]] = values[first]
    return zones


def _judge(
    values: Floats,
    mean: Floats,
    sd: Floats,
    doubt: Floats,
    until: Integers,
    scale: Scale,
    edges: Integers,
    tail: TailName,
    alpha: float,
) -> _Verdicts:
    rounding = _ROUNDING * np.abs(mean)
    sd = doubt * np.where(sd <= rounding, _FIRST_STEP * np.where(rounding == 0, 1.0, np.abs(mean)), sd)
    errors = scale.errors(values, mean, sd)
    errors[errors <= rounding] = 0.0
    with np.errstate(over="ignore"):
        deviations = np.minimum(errors / sd, LARGEST_DEVIATION)
    probability, critical = _calibrate(deviations, until, edges, tail, alpha)
    expected = scale.straightened(mean)
    if tail == "auto":
        doubted = np.flatnonzero(probability < max(alpha, 0.01))
        shares = precedent_shares(values, errors, deviations, until, edges, doubted)
        probability[doubted] = np.maximum(probability[doubted], shares)
        broken = np.flatnonzero(deviations > BREAK)
        shares = habit_shares(values, expected, deviations, broken, edges)
        probability[broken] = np.maximum(probability[broken], shares)
        critical = np.where(probability < alpha, critical, np.maximum(critical, deviations * (1 + 1e-9)))
    return _Verdicts(probability, deviations, critical, expected, *scale.reach(mean, sd, critical))


def _calibrate(
    deviations: Floats, until: Integers, edges: Integers, tail: TailName, alpha: float
) -> tuple[Floats, Floats]:
    if tail == "auto":
        return learned_tail(deviations, until, edges, alpha)
    if tail != "assumed":
        return refitted_tail(deviations, edges, alpha, pareto=tail == "gpd")
    from scipy.special import ndtr

    return 2 * ndtr(-deviations), normal_reach(np.array([alpha]))


def _up_to_last(marks: NDArray[np.bool_], edges: Integers) -> NDArray[np.bool_]:
    return count_so_far(marks[::-1], len(marks) - edges[::-1])[::-1] > 0
