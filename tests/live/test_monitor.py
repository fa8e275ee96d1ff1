from contextlib import contextmanager
from unittest.mock import patch

import pytest
from feeding import START, as_points, noise

from anomaly import Store, StoreError
from anomaly.live.monitor import Monitor
from anomaly.store import incidents, queries


class Scraped:
    """Models reduced to their reports and flags. Each is scraped every `gap` seconds, at a moment of its own."""

    def __init__(self, store, clock, size, gap):
        self.store, self.clock, self.size, self.gap = store, clock, size, gap
        self.step, self.elapsed = max(gap // 30, 1), 0
        self.monitor = Monitor(store, 10)
        for number in range(size):
            store.model(f"m{number}", preset="light")
        self.run(12 * gap + 60)

    def run(self, seconds, flagged=(), silent=(), probability=1e-12):
        for _ in range(seconds // self.step):
            self.elapsed += self.step
            now = self.clock[0] = self.clock[0] + self.step
            with self.store.sessions.database.writing() as connection:
                for number in set(range(self.size)) - set(silent):
                    is_due = (self.elapsed - number * 37 % self.size * self.gap // self.size) % self.gap < self.step
                    if is_due and (head := queries.head(connection, f"m{number}")):
                        queries.note_report(connection, head.id, now)
                        queries.save_head(connection, head._replace(n_seen=head.n_seen + 1))
                        if number in flagged:
                            incidents.add_flag(connection, head.id, 0, now, now, probability, b"")
            self.monitor.review()

    def told(self):
        return [(notice.event, notice.incident.kind) for notice in self.store.notices()]


@contextmanager
def scraped(size, gap):
    clock = [float(START)]
    with Store(":memory:", clock=lambda: clock[0]) as store:
        yield Scraped(store, clock, size, gap)


@pytest.mark.parametrize("gap", [1, 15, 60, 300])
@pytest.mark.parametrize(("trouble", "size"), [("flagged", 20), ("silent", 20), ("silent", 60)])
def test_one_event_is_one_notice_however_slowly_the_models_are_scraped(gap, trouble, size):
    with scraped(60, gap) as fleet:
        fleet.run(5 * gap + 60, **{trouble: range(size)})
        assert fleet.told() == [("opened", "fleet")]
        assert [each.size for each in fleet.store.incidents(grouped=True).incidents] == [size]


def test_neither_a_restart_nor_an_outage_tells_a_flag_that_chance_explains():
    with scraped(40, 10) as fleet:
        fleet.run(10, flagged={0}, probability=1e-4)
        fleet.run(20)
        fleet.monitor = Monitor(fleet.store, 10)
        fleet.run(10)
        assert fleet.store.incidents(state="open").total == 1 and fleet.told() == []
        fleet.run(150, silent=range(40))
        assert fleet.told() == [("opened", "fleet")]


def test_history_replayed_into_many_models_is_no_fleet_incident():
    rows = noise(300, 1)
    rows[250] = 50
    with Store(":memory:", clock=lambda: START + 1e6) as store:
        for name in "abcdefgh":
            store.model(name, preset="light").ingest_many(as_points(rows))
        Monitor(store, 10).review()
        assert [each.kind for each in store.incidents().incidents] == ["anomaly"] * 8


def test_the_end_of_a_deleted_models_incident_is_told_once():
    with scraped(3, 10) as fleet:
        fleet.run(10, flagged={0, 1})
        fleet.store.delete("m0")
        fleet.run(180)
        *_, closing = notices = fleet.store.notices()
        assert [each.event for each in notices] == ["opened", "opened", "closed"]
        assert (closing.incident.model, closing.incident.state) == ("m0", "closed")


def test_a_fleet_incident_goes_with_the_last_of_its_models_and_its_end_is_told():
    with scraped(10, 10) as fleet:
        fleet.run(20, flagged=range(10))
        for name in fleet.store.names():
            assert fleet.store.incidents(kind="fleet", state="open").total == 1
            fleet.store.delete(name)
            fleet.monitor.review()
        assert fleet.store.incidents().total == 0
        fleet.run(70)
        assert fleet.told() == [("opened", "fleet"), ("closed", "fleet")]
        assert fleet.store.notices()[1].incident.summary == "its models were deleted or reset"


def test_models_that_join_a_marked_fleet_incident_take_its_mark():
    with scraped(20, 10) as fleet:
        fleet.run(10, flagged=range(10))
        fleet.store.mark_incident(fleet.store.incidents(kind="fleet").incidents[0].id, "expected")
        fleet.run(10, flagged=range(15))
        assert fleet.store.incidents(mark="expected", kind="anomaly").total == 15


def test_time_in_which_the_store_took_no_writes_is_no_silence():
    with scraped(3, 10) as fleet:
        fleet.clock[0] += 600
        full = patch.object(fleet.store.sessions.database, "writing", side_effect=StoreError("full"))
        with full, pytest.raises(StoreError):
            fleet.monitor.review()
        fleet.run(20)
        assert fleet.store.incidents().total == 0


def test_time_in_which_another_process_held_the_lock_is_no_silence():
    with scraped(3, 10) as fleet:
        database = fleet.store.sessions.database
        writing = database.writing

        def after_a_wait():
            fleet.clock[0] += 600
            return writing()

        with patch.object(database, "writing", after_a_wait):
            fleet.monitor.review()
        fleet.run(20)
        assert fleet.store.incidents().total == 0


def test_a_member_that_outlasts_its_fleet_incident_by_ten_minutes_is_told_on_its_own():
    with scraped(20, 60) as fleet:
        fleet.run(300, silent=range(20))
        fleet.run(400, silent={0, 1})
        fleet.run(200, silent={0})
        assert fleet.told() == [("opened", "fleet"), ("closed", "fleet")]
        fleet.run(300, silent={0})
        fleet.run(120)
        assert [(each.event, each.incident.model) for each in fleet.store.notices(2)] == [
            ("opened", "m0"),
            ("closed", "m0"),
        ]
