"""Seasons as the calendar suggests them, and as users name them."""

import re
from collections.abc import Iterable
from numbers import Real
from typing import TypeAlias

from anomaly.errors import SettingError
from anomaly.tables.steps import DAY, UNITS, WEEK, YEAR, Step

Period: TypeAlias = int | str | Iterable[int | str] | None

SPANS = UNITS | {f"{name}s": span for name, span in UNITS.items()}
SPANS |= {f"{name}ly": UNITS[name] for name in ("hour", "week", "month", "quarter", "year")}
SPANS |= {name[0]: UNITS[name] for name in ("second", "hour", "day", "week", "quarter", "year")}
SPANS |= {"daily": DAY, "annual": YEAR, "min": UNITS["minute"], "mo": UNITS["month"], "ms": UNITS["millisecond"]}


def calendar_periods(step: Step) -> tuple[int, ...]:
    """The day and the week for steps under a day; else the week and the year. Only the year may be inexact."""
    periods = set()
    for span in (DAY, WEEK) if (step.size or 0) < DAY else (WEEK, YEAR):
        ticks = step.ticks_in(span) or 0.0
        if round(ticks) >= 2 and abs(ticks - round(ticks)) < (0.01 * ticks if span == YEAR else 1e-6):
            periods.add(round(ticks))
    return tuple(sorted(periods))


def given_periods(period: int | str | Iterable[int | str], step: Step) -> tuple[int, ...]:
    """What the user said, in steps."""
    if isinstance(period, str):
        period = period.split(",")
    counts = {_in_steps(one, step) for one in (period if isinstance(period, Iterable) else [period])}
    return tuple(sorted(counts - {0, 1}))


def _in_steps(period: object, step: Step) -> int:
    if period is not True and isinstance(period, Real) and 0 <= float(period) < 2**53 and float(period) % 1 == 0:
        return int(float(period))
    words = re.fullmatch(r"([0-9]{0,15}) ?([a-z]*)", period.strip().lower()) if isinstance(period, str) else None
    if words and words[0] == "none":
        return 0
    if words and words[1] and not words[2]:
        return int(words[1])
    if not words or words[2] not in SPANS:
        raise SettingError(
            f"--period must be a whole number of steps, a span such as 'day' or '7d', or 'none', not {period!r}"
        )
    ticks = step.ticks_in(int(words[1] or 1) * SPANS[words[2]])
    if ticks is None:
        raise SettingError(f"--period {period!r} needs dates or times with a regular step: give a number of rows")
    if round(ticks) < 2 or abs(ticks - round(ticks)) > 0.02 * ticks:
        raise SettingError(f"--period {period!r} is not two or more whole steps of {step}")
    return round(ticks)


def describe_periods(periods: tuple[int, ...], step: Step) -> str:
    """Such as "24 (a day) and 168 (a week)"."""
    names = {round(step.ticks_in(UNITS[name]) or 0): f" (a {name})" for name in ("year", "week", "day")}
    return " and ".join(f"{period:,}{names.get(period, '')}" for period in periods)
