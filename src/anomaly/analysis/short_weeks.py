"""Series of under two weeks, whose weekends no season can show."""

from typing import NamedTuple

import numpy as np
import polars as pl

from anomaly.stats.arrays import Integers
from anomaly.tables.panel import Panel
from anomaly.tables.steps import DAY, WEEK
from anomaly.tables.whole import whole

_FIRST_MONDAY, _FEWEST_DAYS, _FEWEST_SLOTS = 4 * DAY, 3, 12


class Weeks(NamedTuple):
    day: int
    """In slots."""
    phases: Integers
    """For each series, the slots from the start of a Monday to its first one; -1 unless it is that short."""


def short_weeks(panel: Panel) -> Weeks | None:
    """None if there is no such series. One whose gaps were shortened does not count."""
    ticks, lengths = panel.step.ticks_in(DAY) or 0.0, panel.edges[1:] - panel.edges[:-1]
    if (
        panel.local_times is None
        or panel.step.days != 7
        or ticks < _FEWEST_SLOTS
        or ticks not in panel.calendar_periods
    ):
        return None
    if not len(short := np.flatnonzero((lengths > _FEWEST_DAYS * ticks) & (lengths < 14 * ticks))):
        return None
    ends = panel.slot[panel.order].searchsorted([panel.edges[short], panel.edges[short + 1] - 1])
    first, last = panel.local_times[panel.order[ends]]
    phases, slot = np.full(len(lengths), -1), DAY / ticks
    whole_span = np.abs((last - first) / slot - lengths[short]) < ticks / 2
    phases[short] = np.where(whole_span, (first - _FIRST_MONDAY) % WEEK // slot, -1)
    return Weeks(int(ticks), phases)


def note_unknown_week(panel: Panel, weeks: Weeks | None, flags: pl.Series) -> list[str]:
    """A weekend that is unlike the working days may look just like an outage. Only the user knows which it was."""
    doubtful = False
    if weeks and panel.local_times is not None:
        rows = flags.arg_true().to_numpy()
        times = panel.local_times[rows[weeks.phases[panel.series[rows]] >= 0]]
        doubtful = bool(((times - _FIRST_MONDAY) % WEEK >= 5 * DAY).any())
    note = "Under two weeks cannot show a weekly season, so the flags at a weekend may be of an ordinary one."
    return whole().noted(lambda parts: [note] if any(parts) else [], doubtful)
