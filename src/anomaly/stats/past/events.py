"""Outages, surges and shifts of level, and forecasts that get over them.

Each is measured against what was forecast before it. A shift that has lasted a cycle moves the history to the new
level, and an event that has ended becomes holes. The forecasts from there on are then made again.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.box_cox import Scale
from anomaly.stats.past.moves import find_move
from anomaly.stats.past.noise import NewNoise

# In deviations: an error that may open an event, and one that is ordinary.
BREAK, _ORDINARY = 4.0, 3.0
_LASTING_SHARE, _ROUNDING, _DAYS = 0.4, 1e-12, 7
# Twice the log likelihood by which values must favour the old level over the event's.
_PROOF = 14.0
_SHORTEST, _SHORTEST_SHIFT, _LONGEST, _RECENT_CYCLES = 3, 6, 60, 3
# How far back a model looks, and the past that makes a series old. A season looks back under 9 cycles.
_MODEL_MEMORY, _LEAD, _CYCLES = 264, 1300, 9
_YOUNG_CYCLES = 4


class Forecasts(NamedTuple):
    mean: Floats
    sd: Floats
    forgotten: Integers
    """After how many places the error here is no longer evidence; 0 for never."""

    def part(self, places: slice) -> "Forecasts":
        return Forecasts(self.mean[places], self.sd[places], self.forgotten[places])

    def forget(self, start: int, stop: int) -> None:
        """The errors at those places are no evidence from `stop` on, unless they are forgotten sooner."""
        waits, so_far = stop - np.arange(start, stop), self.forgotten[start:stop]
        np.copyto(so_far, waits, where=(so_far == 0) | (waits < so_far))


class Return(NamedTuple):
    """The `values` at some `places` of the forecasts `made`, which side with the `old` ones from before an event."""

    made: Forecasts
    places: Integers
    values: Floats
    old: Floats
    old_sd: Floats

    def apply(self) -> None:
        """Judges them by those, where the newer forecasts miss them."""
        missed = np.abs(self.values - self.made.mean[self.places]) > _ORDINARY * self.made.sd[self.places]
        self.made.mean[self.places[missed]], self.made.sd[self.places[missed]] = self.old[missed], self.old_sd[missed]


Forecaster = Callable[[Floats, int], tuple[Floats, Floats]]
"""Means and deviations for one series, from an offset on."""


def breaks(values: Floats, mean: Floats, sd: Floats) -> NDArray[np.bool_]:
    return np.asarray(np.abs(values - mean) > BREAK * sd + _ROUNDING * np.abs(mean))


class Events:
    """Of one series, on `scale`. The `values` are those of its `history` that can show an event.

    `amend` changes the forecasts `made` in place, but for the returns, which are applied last.
    """

    def __init__(
        self,
        history: Floats,
        values: Floats,
        made: Forecasts,
        forecast: Forecaster,
        periods: tuple[int, ...],
        scale: Scale,
    ) -> None:
        self._values, self._made, self._forecast, self._periods, self._scale = values, made, forecast, periods, scale
        self._history, self._held = history.copy(), np.zeros(len(values), np.bool_)
        self._broken = breaks(values, made.mean, made.sd)
        self._cycle, self._longest = max(min(periods, default=0), _SHORTEST_SHIFT), max(periods, default=0)
        self._week = max((period for period in periods if period <= _DAYS * self._cycle), default=0)
        self._opening = int(np.isnan(history).argmin())
        self._past: list[slice] = []
        self._returns: list[Return] = []
        self._renewed, self._stale = 0, range(0)
        self._noise: NewNoise | None = None

    def amend(self) -> list[Return]:
        self._scan(0, len(self._values))
        return self._returns[::-1]

    def _scan(self, start: int, stop: int) -> None:
        """Follows the events from `start` on, as if the series ended at `stop`."""
        while start < (fresh := min(self._catch_up(min(start + 1, stop)), stop)):
            if not self._broken[first := start + int(self._broken[start:fresh].argmax())]:
                start = fresh
            else:
                self._catch_up(first + 2)
                start = self._as_season(first) or (first + 1 if self._is_spike(first) else self._follow(first, stop))

    def _as_season(self, start: int) -> int:
        """An event that comes again each cycle is given back to the history. Where it should end, or 0."""
        value, mean = self._values[start], self._made.mean[start]
        for lag in self._periods:
            last, older = (self._event_at(start - cycles * lag) for cycles in (1, 2))
            if last and self._held[last].any():
                # Twice may be chance, unless the season is still being learned.
                regular = older not in (None, last) or start - self._opening < max(_YOUNG_CYCLES * lag, 2 * self._week)
                if not (regular and abs(value - self._history[start - lag]) < abs(value - mean)):
                    continue
                self._held[last] = self._held[older or last] = False
                self._renew(start)
            if last:
                self._past.append(slice(start, last.stop + lag))
                return int(last.stop + lag)
        return 0

    def _event_at(self, place: int) -> slice | None:
        return next((one for one in self._past if one.start <= place < one.stop), None)

    def _is_spike(self, start: int) -> bool:
        """Spares most breaks a forecast of their own: the next value neither errs alike nor stays near."""
        pair = self._values[start : start + 2]
        errors = pair - self._made.mean[start : start + 2]
        least = _LASTING_SHARE * abs(errors[0])
        return bool(errors[-1] * np.sign(errors[0]) < least < abs(pair[-1] - pair[0]))

    def _follow(self, start: int, stop: int) -> int:
        """Returns the place after the event, after the wait for its end, or where it became the new level."""
        ahead = slice(start, min(start + self._patience(start), stop))
        values, (old, old_sd) = self._values[ahead], self._again(start, ahead, known=start)
        back, length, end = _way_back(values, old, old_sd, self._scale, self._cycle)
        ended = length >= _SHORTEST
        back[end] &= not ended  # that forecast is made again
        self._returns.append(Return(self._made, start + np.flatnonzero(back), values[back], old[back], old_sd[back]))
        # Its end was not known at the time, so an event that outlasts a cycle is a shift until then.
        unmoved = self._history[before := slice(self._oldest(start), start)].copy()
        if end >= self._cycle and self._shift(before, old[: self._cycle], old_sd[: self._cycle]):
            if not ended:
                return start + self._cycle
            self._scan(start + self._cycle, start + end)
        self._catch_up(start + end + 1)
        if ended:
            self._history[before] = unmoved
            self._leave_out(slice(start, start + length), start + end)
        return start + end + 1

    def _patience(self, start: int) -> int:
        """How long an end is awaited. A series that keeps leaving its old level has to be believed at last."""
        wait = max(_LONGEST, _RECENT_CYCLES * self._cycle)
        return max(wait - sum(one.stop - one.start for one in self._past if one.stop > start - wait), 1)

    def _shift(self, before: slice, old: Floats, old_sd: Floats) -> bool:
        """Moves the history `before` an event to the level of its first cycle, if one move fits that."""
        start, stop, history = before.stop, before.stop + self._cycle, self._history[before]
        self._past.append(slice(start, start + _SHORTEST))
        self._catch_up(stop)
        may_be_weekend = np.count_nonzero(~np.isnan(history)) < self._week
        if may_be_weekend or not (move := find_move(self._values[start:stop], old, old_sd, history, self._scale)):
            return False
        history[:] = move.applied(history, np.isnan(self._values[before]), self._scale)
        self._hold_closed(start)
        self._made.forget(start + 1, stop)
        self._renew(stop, move.noise)
        return True

    def _leave_out(self, event: slice, proven: int) -> None:
        """From where its end is `proven`, the `event` is holes, and so are any inside it."""
        self._past = [one for one in self._past if one.start < event.start] + [event]
        self._held[event] = True
        self._hold_closed(event.stop)
        self._made.forget(event.start + 1, proven)
        self._renew(proven)

    def _hold_closed(self, start: int) -> None:
        """The history of closed slots is made from the cycle before them, so it lags behind a change."""
        cycle = slice(start, start + self._cycle)
        self._held[cycle] |= np.isnan(self._values[cycle])

    def _renew(self, start: int, noise: NewNoise | None = None) -> None:
        """For as long as the models that made the first forecasts remember what came before `start`."""
        self._renewed, self._noise = start, noise
        self._stale = range(start, min(start + _MODEL_MEMORY + 2 * self._longest, len(self._values)))

    def _catch_up(self, needed: int) -> int:
        """Returns how far the forecasts hold. They are renewed in growing parts, as the next event may outdate them."""
        if self._stale and self._stale.start < needed:
            part = self._stale[: max(needed + _LONGEST - self._stale.start, self._stale.start - self._renewed)]
            ahead, self._stale = slice(part.start, part.stop), self._stale[len(part) :]
            mean, sd = self._again(self._renewed, ahead, known=ahead.stop)
            if self._noise:
                sd = self._noise.corrected(self._values[ahead] - mean, sd)
            self._made.mean[ahead], self._made.sd[ahead] = mean, sd
            self._broken[ahead] = breaks(self._values[ahead], mean, sd)
        return self._stale.start if self._stale else len(self._values)

    def _again(self, since: int, ahead: slice, known: int) -> tuple[Floats, Floats]:
        oldest = self._oldest(since)
        past = np.where(self._held[oldest : ahead.stop], np.nan, self._history[oldest : ahead.stop])
        past[known - oldest :] = np.nan
        mean, sd = self._forecast(past, ahead.start - oldest)
        return mean[ahead.start - oldest :], sd[ahead.start - oldest :]

    def _oldest(self, start: int) -> int:
        return max(start - _LEAD - _CYCLES * self._longest, 0)


def _way_back(values: Floats, old: Floats, sd: Floats, scale: Scale, cycle: int) -> tuple[NDArray[np.bool_], int, int]:
    """Which values side with the `old` forecast, the event's length (0 if it goes on), and where its end is proven.

    The event may add to the old forecast or multiply it, so the trough of a season proves no end of an outage.
    Nor does a brief dip, once the event has lasted a `cycle`. After a few cycles, the first value back is news.
    """
    back, amounts, usual = np.zeros(len(values), np.bool_), scale.straightened(values), scale.straightened(old)
    proof, run, length, count, added, total, usual_total = 0.0, 0, 0, 0, 0.0, 0.0, 0.0
    for at in np.flatnonzero(~np.isnan(values - old)).tolist():
        error = values[at] - old[at]
        if count and abs(error) <= _ORDINARY * sd[at]:
            with np.errstate(all="ignore"):
                rival = min(abs(error - added / count), abs(values[at] - scale.bent(usual[at] * total / usual_total)))
                proof = max(0.0, proof + (rival - error) * (rival + error) / sd[at] ** 2)
        else:
            proof = 0.0
        run = run + 1 if proof else 0
        back[at] = run > (at > _RECENT_CYCLES * cycle)
        if proof > _PROOF and (at < cycle or run >= _SHORTEST):
            return back, length, at
        if not proof:
            length, count, added = at + 1, count + 1, added + error
            total, usual_total = total + amounts[at], usual_total + usual[at]
    return back, 0, len(values) - 1
