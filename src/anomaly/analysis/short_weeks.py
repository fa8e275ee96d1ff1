"""Series of under two weeks, whose weekends no season can show."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from anomaly.stats.arrays import Integers
from anomaly.tables.panel import Panel
from anomaly.tables.steps import DAY, WEEK
from anomaly.tables.whole import whole

_FIRST_MONDAY, _FEWEST_DAYS, _FEWEST_A_DAY = 4 * DAY, 3, 12


class Weeks(NamedTuple):
    day: int
    """In slots."""
    phases: Integers
    """For each series, the slots from the start of a Monday to its first one; -1 unless it is that short."""


def short_weeks(panel: Panel) -> Weeks | None:
    """None if there is no such series. One whose gaps were shortened does not count."""
    ticks, short = panel.step.ticks_in(DAY) or 0.0, np.flatnonzero(_are_short(panel))
    if panel.local_times is None or not len(short) or ticks < _FEWEST_A_DAY or ticks not in panel.calendar_periods:
        return None
    ends = panel.slot[panel.order].searchsorted([panel.edges[short], panel.edges[short + 1] - 1])
    first, last = panel.local_times[panel.order[ends]]
    phases, slot = np.full(len(panel.edges) - 1, -1), DAY / ticks
    whole_span = np.abs((last - first) / slot - np.diff(panel.edges)[short]) < ticks / 2
    phases[short] = np.where(whole_span, (first - _FIRST_MONDAY) % WEEK // slot, -1)
    return Weeks(int(ticks), phases)


def note_unknown_week(panel: Panel, flags: pl.Series) -> list[str]:
    """A weekend that is unlike the working days may look just like an outage. Only the user knows which it was."""
    doubtful = False
    if panel.local_times is not None and flags.any() and (short := _are_short(panel)).any():
        rows = flags.arg_true().to_numpy()
        doubtful = bool(((panel.local_times[rows[short[panel.series[rows]]]] - _FIRST_MONDAY) % WEEK >= 5 * DAY).any())
    note = "Under two weeks cannot show a weekly season, so the flags at a weekend may be of an ordinary one."
    return whole().noted(lambda parts: [note] if any(parts) else [], doubtful)


def _are_short(panel: Panel) -> NDArray[np.bool_]:
    day, lengths = (panel.step.ticks_in(WEEK) or 0.0) / 7, panel.edges[1:] - panel.edges[:-1]
    return (lengths > _FEWEST_DAYS * day) & (lengths < 14 * day) & (day > 1 and panel.step.days == 7)
