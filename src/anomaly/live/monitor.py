"""What only the clock and all models together can show: silences, fleet incidents, and what is worth a notice."""

import math
from collections import deque
from sqlite3 import Connection

import msgspec

from anomaly.errors import StoreError
from anomaly.live.incidents import as_incident
from anomaly.live.store import Store
from anomaly.stats.binomial import LEARNING_PERIODS, FlagRate
from anomaly.store import incidents as stored_incidents
from anomaly.store.incidents import HISTORY, PASSED_OVER, TOLD, TOLD_CLOSED, StoredIncident

_PERIOD, _LONGEST_PERIOD, _FEWEST_GAPS = 60.0, 600.0, 3
_FEWEST_REPORTS, _SILENT_GAPS, _LEAST_SILENCE = 10, 3.0, 30.0
_FEWEST_IN_FLEET, _FLEET_ALPHA = 5, 1e-6
# Until the store's own rate is known: young models on real data open incidents far more often than alpha.
_INCIDENTS_PER_POINT, _MOST_PRIOR_RATE = 5e-4, 0.05
_RATE_MEMORY = 1440
_OUTLASTING, _LONG_LOCK = 600.0, 10.0
_HOLD, _HELD_SHARE_OF_GAP, _SUSTAINED = 5.0, 1 / 3, 3


class Monitor:
    """Call `review` every second or two. Several processes may; no notice is made twice.

    In a busy store, an incident of a flag or two gets a notice only if it is so improbable that chance alone
    would give at most `chance_notices` like it in a day.
    """

    def __init__(self, store: Store, chance_notices: float) -> None:
        self._sessions, self._chance_notices = store.sessions, chance_notices
        self._started = self._listening_since = self._period_start = store.sessions.clock()
        self._rate = FlagRate(0.0, periods=LEARNING_PERIODS)
        self._counts: deque[tuple[float, int]] = deque()
        self._surveyed = -math.inf
        self._n_regular, self._usual_gap, self._reports_per_second = 0, 0.0, 0.0

    def review(self) -> None:
        import scipy.special  # noqa: F401 - the fleet test needs it, and points would wait for it inside the transaction

        asked = self._sessions.clock()
        try:
            with self._sessions.database.writing() as connection:
                if (now := self._sessions.clock()) - asked > _LONG_LOCK:
                    self._listening_since = now  # points have waited for the lock too
                self._review(connection, now)
        except StoreError:
            self._listening_since = self._sessions.clock()  # a store that takes no writes takes no points either
            raise

    def _review(self, connection: Connection, now: float) -> None:
        stored_incidents.drop_empty_fleets(connection)
        if abs(now - self._surveyed) >= _PERIOD:
            self._survey(connection, now)
        # Scrapes are spread over their interval, so one event takes a whole interval to show in all its models.
        period = max(self._usual_gap, _PERIOD)
        stored_incidents.close_ended_silences(connection)
        # While nothing was listening, no model could report.
        stored_incidents.open_silences(
            connection, now, self._listening_since, _FEWEST_REPORTS, _SILENT_GAPS, _LEAST_SILENCE
        )
        monitored, troubled, n_points = stored_incidents.activity(connection, now - period)
        per_second = self._points_per_second(now, n_points)
        if (probability := self._judge_period(now, period, monitored, troubled, per_second)) < _FLEET_ALPHA:
            stored_incidents.gather(connection, now - period, now, probability)
        stored_incidents.close_fleets(connection, now - period, now)
        # A wait shows whether an incident is the first of many.
        could_be_many = max(monitored, self._n_regular) >= _FEWEST_IN_FLEET
        hold = max(_HOLD, self._usual_gap * _HELD_SHARE_OF_GAP) if could_be_many else 0.0
        # A restart or a collector's outage does not make the store a quiet one, in which every flag is news.
        per_second = max(per_second, self._reports_per_second)
        for stored in stored_incidents.with_news(connection, now - hold, now - _HOLD):
            self._tell(connection, stored, now, stored.fleet is None and self._deserves_notice(stored, per_second))

    def _survey(self, connection: Connection, now: float) -> None:
        """What changes too seldom, and costs too much, to look at in every review."""
        self._n_regular, gap, self._reports_per_second = stored_incidents.cadence(connection, _FEWEST_GAPS + 1)
        self._usual_gap, self._surveyed = min(gap, _LONGEST_PERIOD), now
        for told in stored_incidents.told_and_gone(connection):
            incident = msgspec.json.decode(told)
            whose = "its model was" if incident["model"] else "its models were"
            closing = {"state": "closed", "closed": now, "summary": f"{whose} deleted or reset"}
            stored_incidents.add_notice(connection, "closed", now, msgspec.json.encode(incident | closing))
        # The end of a fleet incident must not be the last word on a member that is still in trouble.
        loose = {"state": "open", "grouped": True, "notified": False}
        members = [each for each in stored_incidents.find(connection, loose, "worst", -1, 0) if each.fleet is not None]
        for fleet in {each.fleet for each in members}:
            whole = stored_incidents.find(connection, {"id": fleet}, "worst", 1, 0)
            if all(now - (each.closed or now) >= _OUTLASTING for each in whole):
                for member in (each for each in members if each.fleet == fleet):
                    self._tell(connection, member, now, self._deserves_notice(member, self._reports_per_second))

    def _points_per_second(self, now: float, n_points: int) -> float:
        self._counts.append((now, n_points))
        while len(self._counts) > 2 and self._counts[1][0] <= now - _PERIOD:
            self._counts.popleft()
        then, before = self._counts[0]
        return max(n_points - before, 0) / max(now - then, _HOLD)

    def _judge_period(self, now: float, period: float, monitored: int, troubled: int, per_second: float) -> float:
        """The chance of so many models with an incident in the last period."""
        rate = self._rate
        points_each = max(per_second * period / max(monitored, 1), period / (self._usual_gap or period))
        rate.least_rate = min(_INCIDENTS_PER_POINT * points_each, _MOST_PRIOR_RATE)
        probability = rate.probability(monitored, troubled) if troubled >= _FEWEST_IN_FLEET else 1.0
        if now - self._period_start >= period:
            # One event must not hide the next, yet a rate that stays high has to be learned.
            usual = monitored * max(rate.least_rate, rate.flagged / max(rate.monitored, 1))
            rate.update(monitored, min(troubled, int(2 * usual) + _FEWEST_IN_FLEET))
            if rate.periods % _RATE_MEMORY == 0:
                rate.monitored, rate.flagged = rate.monitored // 2, rate.flagged // 2
            self._period_start = now
        return probability

    def _tell(self, connection: Connection, stored: StoredIncident, now: float, deserved: bool) -> None:
        told, events = stored.told, []
        if told != TOLD and deserved:
            told, events = TOLD, ["opened"]
        if stored.closed is not None:
            told, events = (TOLD_CLOSED, [*events, "closed"]) if told == TOLD else (PASSED_OVER, [])
        if told != stored.told:
            stored_incidents.set_told(connection, stored.id, told)
        for event in events:
            as_then = stored._replace(told=told, closed=stored.closed if event == "closed" else None)
            stored_incidents.add_notice(connection, event, now, msgspec.json.encode(as_incident(connection, as_then)))

    def _deserves_notice(self, stored: StoredIncident, per_second: float) -> bool:
        is_history = stored.closed is not None and stored.closed < max(stored.noticed, self._started) - HISTORY
        if stored.mark == "expected" or is_history:
            return False
        by_chance = (stored.probability or 0.0) * per_second * 86_400
        return stored.size >= _SUSTAINED or by_chance <= self._chance_notices
