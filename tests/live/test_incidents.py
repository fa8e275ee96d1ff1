import numpy as np
import pytest
from feeding import START, as_points, flagged, noise
from scipy.stats import binom

from anomaly import IncidentNotFoundError, LimitError, SettingError, Store
from anomaly.live.incidents import reason_text
from anomaly.live.monitor import Monitor
from anomaly.live.store import Arrival
from anomaly.live.verdict import Reason
from anomaly.store import incidents


class Fleet:
    """Light models that each get a point every 10 seconds of a clock that the test moves."""

    def __init__(self, size, path=":memory:", chance_notices=10):
        self.now, self.size, self.rng = float(START), size, np.random.default_rng(0)
        self.store = Store(path, clock=lambda: self.now)
        self.monitor = Monitor(self.store, chance_notices)

    def run(self, rounds, shifted=(), silent=(), by=30):
        for _ in range(rounds):
            for half in (0, 1):
                self.now += 5
                arrivals = [
                    Arrival(f"m{n}", {"x": self.rng.uniform(-1, 1) + by * (n in shifted)}, labels={"host": f"Web-{n}"})
                    for n in range(half, self.size, 2)
                    if n not in silent
                ]
                self.store.ingest_batch(arrivals, preset="light")
                self.monitor.review()

    def told(self):
        return [(notice.event, notice.incident.kind, notice.incident.model) for notice in self.store.notices()]


def test_an_incident_opens_grows_and_closes(store):
    rows = noise(400)
    rows[[300, 310], 1] = 15, 40
    model, points = store.model("pump"), as_points(rows)
    model.ingest_many(points[:301])
    [opened] = store.incidents().incidents
    assert (opened.state, opened.model, opened.size, opened.opened) == ("open", "pump", 1, points[300]["timestamp"])
    worst = model.ingest_many(points[301:340])[9]
    [grown] = store.incidents(state="open").incidents
    assert (grown.id, grown.size, grown.probability) == (opened.id, 2, worst.probability)
    assert grown.summary.startswith("c1 is 40, outside the expected -") and grown.reasons[0]["value"] == 40
    model.ingest_many(points[340:])
    assert store.incident(opened.id).closed == points[340]["timestamp"] and store.incidents(state="open").total == 0


def test_a_value_within_its_range_is_not_said_to_be_outside_it():
    usual = {"column": "x", "expected": 5.0, "lower": 2.0, "upper": 8.0, "version": "daily"}
    assert reason_text(Reason(value=9.0, **usual)) == "x is 9, outside the expected 2 to 8"
    assert reason_text(Reason(value=3.0, **usual)) == "x is 3, within the usual 2 to 8, but adds to the score"


def test_incidents_are_filtered_ranked_and_paged(store):
    for name, size in {"small": 12, "huge": 500, "large": 50}.items():
        rows = noise(320, 1)
        rows[[200, 300]] = size
        store.model(name, preset="light").ingest_many(as_points(rows))

    def models(**query):
        return [each.model for each in store.incidents(**query).incidents]

    assert models(state="open") == ["huge", "large", "small"]
    assert models(state="open", limit=1, offset=1) == ["large"] and store.incidents(limit=0).total == 6
    assert models(search="UG", until=START + 250 * 300) == ["huge"] == models(model="huge", since=START + 250 * 300)
    assert models(search="%") == models(kind="silence") == []
    store.mark_incident(store.incidents(state="open").incidents[0].id, "expected")
    assert models(state="open") == ["large", "small", "huge"] and models(mark="expected") == ["huge"]


@pytest.mark.parametrize("query", [{"state": "new"}, {"limit": 5000}, {"sate": "open"}, {"search": "\ud800"}])
def test_a_bad_query_is_refused(store, query):
    with pytest.raises(SettingError):
        store.incidents(**query)


def test_an_unknown_incident_or_mark_is_refused(store):
    for number in (1, 2**70):
        with pytest.raises(IncidentNotFoundError):
            store.mark_incident(number, "expected")
    with pytest.raises(SettingError, match="expected or confirmed"):
        store.mark_incident(1, "fine")


def test_incidents_go_with_a_reset_or_a_deletion_and_outlast_new_settings(store):
    rows = noise(330, 1)
    rows[290] = 50
    for name in "abc":
        store.model(name).ingest_many(as_points(rows[:300]))
    store.model("a").reset()
    store.delete("b")
    store.model("c").configure(timezone="Asia/Tokyo")
    assert [each.model for each in store.incidents(state="open").incidents] == ["c"]
    store.model("c").ingest_many(as_points(rows)[300:])
    assert [each.state for each in store.incidents().incidents] == ["closed"]


@pytest.mark.parametrize("preset", ["default", "light"])
def test_an_excluded_period_is_unlearned_and_stays_stored(store, preset):
    rows = noise(700, 1)
    rows[450:690] *= 40
    model, points = store.model("m", preset=preset), as_points(rows)
    model.ingest_many(points)
    assert not model.score({"c0": 12}).anomaly
    model.exclude(points[450]["timestamp"], points[689]["timestamp"])
    assert model.score({"c0": 12}).anomaly and model.points() == points


def test_a_period_to_come_can_be_excluded_and_restarts_agree(tmp_path):
    rows = noise(500, 1)
    rows[300:380] += 50
    points, settings = as_points(rows), {"excluded": [[START + 300 * 300, START + 379 * 300]]}
    with Store(":memory:") as store:
        whole = store.model("m", **settings).ingest_many(points)
    assert [verdict.anomaly for verdict in whole[300:]] == [True] * 80 + [False] * 120
    for start in range(0, 500, 70):
        with Store(tmp_path) as store:
            assert store.model("m", **settings).ingest_many(points[start : start + 70]) == whole[start : start + 70]


def test_a_counters_jump_in_an_excluded_period_is_not_charged_to_later_points(store):
    totals = np.random.default_rng(0).poisson(100, 300).cumsum()
    totals[200:] += 5000
    model = store.model("m", preset="light", excluded=[[START + 200 * 300, START + 203 * 300]])
    assert flagged(model.ingest_many(as_points(totals))) == [200]


def test_marking_can_exclude_the_incidents_period(store):
    rows = noise(400, 1)
    rows[300:305] = 50
    store.model("m").ingest_many(as_points(rows))
    marked = store.mark_incident(store.incidents().incidents[0].id, "confirmed", exclude=True)
    assert marked.mark == "confirmed"
    assert list(map(list, store.model("m").metadata()["settings"]["excluded"])) == [[marked.opened, marked.updated]]


def test_one_incident_is_told_once_and_its_end_once():
    fleet = Fleet(8)
    fleet.run(100)
    fleet.run(60, shifted={3})
    assert fleet.told() == [("opened", "anomaly", "m3"), ("closed", "anomaly", "m3")]
    assert fleet.store.notices()[0].incident.labels == {"host": "Web-3"} == fleet.store.model("m3").metadata()["labels"]
    assert fleet.store.incidents(search="web-3", notified=True).total == 1


def test_a_reopened_incident_is_told_again_at_its_eighth_flag():
    fleet, told = Fleet(1), []
    fleet.run(1)
    for _ in range(9):
        with fleet.store.sessions.database.writing() as connection:
            incidents.add_flag(connection, 1, 60, fleet.now, fleet.now, 1e-9, b"")
            incidents.close_all(connection, 1, fleet.now)
        fleet.run(1)
        told.append(len(fleet.told()))
    assert told == [2] * 7 + [4] * 2


def test_many_models_that_shift_together_are_one_incident_and_one_notice():
    fleet = Fleet(60)
    fleet.run(100)
    fleet.run(3, shifted=range(20))
    [whole] = fleet.store.incidents(state="open", grouped=True).incidents
    assert (whole.kind, whole.size, fleet.store.incidents(fleet=whole.id).total) == ("fleet", 20, 20)
    assert whole.probability == pytest.approx(binom.sf(19, 60, 5e-4 * 6), rel=0.01)
    fleet.run(60, shifted=range(20))
    assert fleet.told() == [("opened", "fleet", None), ("closed", "fleet", None)]


def test_a_model_with_an_untold_flag_joins_the_fleet_incident_that_follows():
    fleet = Fleet(60, chance_notices=1e-300)
    fleet.run(100)
    fleet.run(1, shifted={0})
    fleet.run(10)
    fleet.run(4, shifted=range(20))
    assert fleet.told() == [("opened", "fleet", None)]


def test_a_model_that_stops_reporting_is_an_incident_until_it_is_back():
    fleet = Fleet(3)
    fleet.run(20)
    fleet.run(2, silent={1})
    assert fleet.told() == []
    fleet.run(10, silent={1})
    assert fleet.told() == [("opened", "silence", "m1")]
    fleet.run(1)
    assert fleet.told()[1:] == [("closed", "silence", "m1")]


def test_a_collector_that_dies_is_one_notice():
    fleet = Fleet(30)
    fleet.run(20)
    fleet.run(20, silent=range(30))
    [notice] = fleet.store.notices()
    assert notice.incident.kind == "fleet" and "stopped reporting" in notice.incident.summary


def test_a_retired_model_a_replay_and_our_own_downtime_are_no_silence():
    fleet = Fleet(3)
    for point in as_points(noise(30), first=-1000):
        fleet.now += 1
        fleet.store.model("replayed").ingest(point)
    fleet.run(20)
    fleet.store.retire(["m1", "unknown"])
    fleet.run(20, silent={1})
    fleet.now += 3600
    fleet.monitor = Monitor(fleet.store, 10)
    fleet.run(5, silent={1})
    assert fleet.store.incidents().total == 0


def test_replayed_history_is_listed_and_not_told():
    fleet, rows = Fleet(0), noise(400, 1)
    rows[300] = 50
    fleet.store.model("m").ingest_many(as_points(rows, first=-1000))
    fleet.run(2)
    assert fleet.store.incidents().total == 1 and fleet.told() == []


def test_in_a_busy_store_a_lone_flag_that_chance_explains_waits_until_it_grows():
    fleet = Fleet(2, chance_notices=1e-300)
    fleet.run(100)
    fleet.run(1, shifted={0})
    fleet.run(3)
    assert fleet.store.incidents(state="open").total == 1 and fleet.told() == []
    fleet.run(2, shifted={0})
    assert fleet.told() == [("opened", "anomaly", "m0")]


def test_two_monitors_and_a_restart_make_no_notice_twice(tmp_path):
    fleet = Fleet(2, tmp_path)
    fleet.run(100)
    fleet.run(1, shifted={0})
    fleet.store.close()
    with Store(tmp_path, clock=lambda: fleet.now) as store:
        Monitor(store, 10).review()
        assert len(store.notices()) == 1


def test_a_model_past_the_limit_is_refused_alone():
    with Store(":memory:", max_models=2) as store:
        answers = store.ingest_batch([(name, {"x": 1}) for name in "abca"])
        assert [isinstance(each, LimitError) for each in answers] == [False, False, True, False]
        assert store.names() == ["a", "b"]
