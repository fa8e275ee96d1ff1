"""The routes behind the dashboard, against the points and verdicts that the library gives."""

import re
from itertools import accumulate

import numpy as np
import pytest
from running import START, InProcess, csv_text, noise

from anomaly.live import timeline as timelines
from anomaly.live.store import Arrival
from anomaly.service import uploads

PAGES = ["/", "/modelmanager.html", "/modeltrainer.html", "/visualize.html", "/anomalies.html", "/report.html"]


def spiked(count, *places):
    points = noise(count)
    for place in places:
        points[place]["temp"] += 40 if place % 2 else -40
    return points


def timeline(http, name="m", **query):
    response = http("GET", f"/api/models/{name}/timeline", params=query)
    assert response.status_code == 200, response.text
    return response.json()


def test_models_are_paged_and_searched_without_being_opened(store, http):
    store.ingest_batch(Arrival(f"m{n:02}", {"x": 1}, labels={"job": "API" if n % 10 == 0 else "db"}) for n in range(30))
    store.model("troubled", preset="light").ingest_many(spiked(200, 199))
    for name in store.names():
        store.sessions.cache.drop(name)

    def found(**query):
        page = http("GET", "/api/models", params=query).json()
        return page["total"], page["troubled"], [model["name"] for model in page["models"]]

    assert found(limit=2, offset=5) == (31, 1, ["m05", "m06"])
    assert found(search="api") == (3, 0, ["m00", "m10", "m20"])
    assert found(search="%") == (0, 0, [])
    assert found(order="trouble", limit=2) == (31, 1, ["troubled", "m00"])
    troubled, warming = http("GET", "/api/models?order=trouble&limit=2").json()["models"]
    assert (troubled["state"], troubled["open_incident"], troubled["n_points_seen"]) == ("trained", "anomaly", 200)
    assert (warming["state"], warming["open_incident"], warming["labels"]) == ("warming", None, {"job": "API"})
    timeline(http, "troubled")
    assert not any(map(store.sessions.cache.get, store.names()))


@pytest.mark.parametrize(
    ("search", "total"),
    [
        ("job=AP", 1),
        ("job=db", 0),
        ("ob=api", 0),
        ("?q=1", 1),
        ("url=/a?q=1", 1),
        ("C:\\tmp", 1),
        ('"x"', 1),
        ('"job"', 0),
    ],
)
def test_models_and_incidents_are_found_by_labels_as_they_are_shown(store, http, search, total):
    labels = {"job": "api", "url": "/a?q=1", "path": 'C:\\tmp "x"'}
    store.ingest_batch((Arrival("m", point, labels=labels) for point in spiked(100, 99)), preset="light")
    for path in ("/api/models", "/api/incidents"):
        assert http("GET", path, params={"search": search}).json()["total"] == total


def test_a_model_with_damaged_settings_is_listed_as_such(store, http, pump):
    with store.sessions.database.writing() as connection:
        connection.execute("UPDATE descriptions SET description = x'00'")
    assert [model["state"] for model in http("GET", "/api/models").json()["models"]] == ["damaged"]


def test_thinning_keeps_every_stretchs_extremes_and_every_flag(store, http):
    points = spiked(3000, 700, 1501, 1503, 2999)
    for point in points[1000:1100]:
        point["temp"], point["load"] = None, 50.0
    verdicts = store.model("m", preset="light").ingest_many(points)
    shown = timeline(http, width=20)
    flagged = [verdict.timestamp for verdict in verdicts if verdict.anomaly]
    assert [flag["time"] for flag in shown["flags"]] == flagged
    assert {START + 60 * at for at in (700, 1501, 1503, 2999)} <= set(flagged)
    assert (shown["points"], shown["scored"], shown["flagged"]) == (3000, 2951, len(flagged))
    assert min(shown["probabilities"]["values"]) == min(verdict.probability for verdict in verdicts[49:])
    for series in shown["series"]:
        given = {point["timestamp"]: point[series["name"]] for point in points if point[series["name"]] is not None}
        drawn = {(time, value) for time, value in zip(series["times"], series["values"], strict=True) if value}
        assert drawn <= given.items()
        assert len(drawn) <= 2 * 20 + 4 + len(flagged)
        assert {time for time in flagged if time in given} <= set(series["times"])
        for stretch in range(20):
            inside = [value for time, value in given.items() if min((time - START) * 20 // (60 * 2999), 19) == stretch]
            assert {min(inside), max(inside)} <= set(series["values"])
        values = list(given.values())
        expected = [len(values), np.mean(values), np.std(values), min(values), max(values)]
        assert list(series["statistics"].values()) == pytest.approx(expected)


def test_too_many_flags_are_thinned_to_the_worst_and_still_counted(store, http, monkeypatch):
    monkeypatch.setattr(timelines, "MOST_FLAGS", 10)
    verdicts = store.model("m", preset="light", alpha=0.3).ingest_many(spiked(400, 301))
    shown = timeline(http)
    assert shown["flagged"] == sum(verdict.anomaly for verdict in verdicts) > len(shown["flags"]) == 10
    assert START + 60 * 301 in [flag["time"] for flag in shown["flags"]]


@pytest.mark.parametrize("preset", ["light", "default"])
def test_the_band_at_a_flag_is_the_range_in_its_reason(store, http, preset):
    model = store.model("m", preset=preset, schedule={"below_max": 1000})
    model.ingest_many(noise(700))
    model.configure(margins={"distance": 0.25})
    reason = model.ingest({"timestamp": START + 60 * 700, "temp": 60.0, "load": 50.0}).reasons[0]
    temp = timeline(http)["series"][0]
    assert reason.version == "distance"
    assert (temp["lower"][-1], temp["upper"][-1]) == pytest.approx((reason.lower, reason.upper))
    ordinary = list(zip(temp["lower"], temp["values"], temp["upper"], strict=True))[50:-1]
    assert all(lower < value < upper for lower, value, upper in ordinary)


def test_a_timeline_that_followed_the_points_equals_one_made_at_once(store, http):
    model, points = store.model("m", preset="light"), spiked(500, 301)
    points[400]["timestamp"] = START + 30
    for part in (points[:5], points[5:6], points[6:399], points[399:]):
        model.ingest_many(part)
        followed = timeline(http)
    assert followed == timeline(InProcess(store))
    assert followed["series"][0]["times"] == sorted(point["timestamp"] for point in points)
    model.reset()
    assert (timeline(http, columns="1")["points"], timeline(http)["extent"]) == (0, None)


def test_a_timeline_holds_only_the_ring_and_the_period_asked_for(store, http):
    model = store.model("m", preset="light", max_points=100)
    for part in (noise(400)[:120], noise(400)[120:150], noise(400)[150:]):
        model.ingest_many(part)
        assert timeline(http)["series"][0]["values"] == [point["temp"] for point in model.points()]
    assert timeline(http, last=120)["series"][1]["values"] == [point["load"] for point in model.points(3)]
    zoomed = timeline(http, start=START + 60 * 350, end=START + 60 * 351, columns="1")
    assert [(series["name"], len(series["times"])) for series in zoomed["series"]] == [("load", 2)]
    assert timeline(http, start=0, end=1)["series"][0]["statistics"]["count"] == 0


def test_an_excluded_period_is_drawn_and_does_not_move_the_band(store, http):
    points = noise(300)
    for point in points[200:260]:
        point["temp"] += 100
    model = store.model("m", preset="light")
    model.ingest_many(points)
    assert timeline(http)["series"][0]["lower"][259] > 100
    model.exclude(START + 60 * 200, START + 60 * 259)
    shown = timeline(http)
    assert shown["excluded"] == [[START + 60 * 200, START + 60 * 259]]
    assert shown["series"][0]["values"][259] > 100 > shown["series"][0]["upper"][259]


def test_counters_are_drawn_as_rises_and_categories_by_name(store, http):
    rises = [10 + at % 3 for at in range(100)]
    points = [
        {"timestamp": START + at, "sent": total, "errors": 7 * (at >= 90), "mode": "ab"[at % 2], "on": "2024-01-01"}
        for at, total in enumerate(accumulate(rises))
    ]
    store.model("m", preset="light", column_types={"errors": "counter"}).ingest_many(points)
    sent, errors, mode = timeline(http)["series"]
    assert (sent["kind"], sent["values"][-80:]) == ("counter", rises[-80:])
    assert (errors["kind"], errors["values"][-11:]) == ("counter", [0, 7, *[0] * 9])
    assert [mode["categories"][int(code)] for code in mode["values"]] == [point["mode"] for point in points]


def counted(rises):
    return [{"timestamp": START + 60 * at, "sent": total} for at, total in enumerate(accumulate(rises))]


def drawn_at(series, minute):
    at = series["times"].index(START + 60 * minute)
    return series["lower"][at], series["values"][at], series["upper"][at]


def test_a_counter_keeps_to_its_band_over_a_gap_and_a_reset_even_if_it_ends_as_a_gauge(store, http):
    rises = [round(point["load"]) for point in noise(300)]
    rises[200] -= sum(rises[:200])
    points, model = counted(rises), store.model("m", preset="light")
    model.ingest_many(points[:100] + points[105:])
    [sent] = timeline(http)["series"]
    lower, rise, upper = drawn_at(sent, 105)
    assert 0 < lower < rise == pytest.approx(np.mean(rises[100:106])) and rise < upper < 100
    assert START + 60 * 200 not in sent["times"] and drawn_at(sent, 201)[1] == rises[201]
    model.ingest_many({"timestamp": START + 60 * at, "sent": points[-1]["sent"] - at} for at in range(300, 310))
    [sent] = timeline(http)["series"]
    lower, total, upper = drawn_at(sent, 105)
    assert sent["kind"] == "number"
    assert lower < total == points[105]["sent"] < upper


def test_excluding_a_counters_jump_leaves_its_rises_as_they_were(store, http):
    rises = [round(point["load"]) for point in noise(300)]
    rises[200] = 5000
    model = store.model("m", preset="light")
    model.ingest_many(counted(rises))
    model.exclude(START + 60 * 200, START + 60 * 210)
    assert timeline(http)["series"][0]["values"][-200:] == rises[-200:]


def test_an_outage_breaks_the_line(store, http):
    store.model("m", preset="light").ingest_many(noise(300)[:100] + noise(300)[200:])
    for width in (10, 600):
        temp = timeline(http, width=width)["series"][0]
        at = temp["values"].index(None)
        assert (temp["times"][at - 1], temp["times"][at + 1]) == (START + 60 * 99, START + 60 * 200)


def test_huge_values_and_a_model_with_no_distance_version_are_drawn(store, http):
    points = [{"timestamp": START + at, "x": (-1) ** at * 1.7e308} for at in range(60)]
    for preset in ("light", "classic"):
        store.model(preset, preset=preset).ingest_many(points)
        [series] = timeline(http, preset)["series"]
        assert series["values"] == [point["x"] for point in points]
    assert set(series["lower"]) == {None}
    assert not http("GET", "/api/models/classic/alphas").json()["exact"]


def test_the_preview_tells_what_a_model_with_that_alpha_raised(store, http):
    points, only_far = spiked(1500, 301, 305, 900), dict.fromkeys(("novelty", "time_of_day", "frozen"), False)
    store.model("m", preset="light", versions=only_far, alpha=2e-4).ingest_many(points)
    preview = http("GET", "/api/models/m/alphas").json()
    outcomes = {each["alpha"]: (each["flags"], each["alerts"]) for each in preview["outcomes"]}
    assert (preview["alpha"], preview["scored"], preview["exact"]) == (2e-4, 1451, True)
    for number, alpha in enumerate((2e-4, 1e-2)):
        verdicts = store.model(f"twin{number}", preset="light", versions=only_far, alpha=alpha).ingest_many(points)
        assert outcomes[alpha] == (sum(each.anomaly for each in verdicts), sum(each.alert for each in verdicts))
    assert outcomes[1e-2] > outcomes[2e-4] >= (3, 2)


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/api/models/none/timeline", 404, "Model none not found"),
        ("/api/models/a-b/alphas", 400, "Invalid model name"),
        ("/api/models/pump/timeline?columns=temp", 400, "columns"),
        ("/api/models/pump/timeline?columns=0,1,2,3,4,5,6", 400, "at most 6"),
        ("/api/models/pump/timeline?start=nan", 400, "start"),
        ("/api/models?limit=-1", 400, "limit"),
        ("/dashboard/pages.py", 404, "File not found"),
    ],
)
def test_bad_requests_are_refused_with_their_cause(http, pump, path, status, cause):
    response = http("GET", path)
    assert response.status_code == status
    assert cause in response.json()["message"]


def test_pages_need_no_token_and_admit_nothing_inline_or_foreign(store):
    http = InProcess(store, token="secret")
    for path in PAGES:
        page = http("GET", path)
        policy = page.headers["content-security-policy"]
        assert (page.status_code, page.headers["content-type"]) == (200, "text/html; charset=utf-8")
        assert policy.startswith("default-src 'none'; script-src 'self';")
        assert "unsafe" not in policy
        assert {http("GET", link).status_code for link in re.findall(r'(?:src|href)="(.*?)"', page.text)} == {200}
    assert "sandbox allow-scripts;" in http("GET", "/dashboard/frame.html").headers["content-security-policy"]
    for method, path in ("GET", "/api/models"), ("GET", "/api/models/m/timeline"), ("POST", "/api/report"):
        assert http(method, path).status_code == 401


def test_plotly_is_sent_once(http):
    script = http("GET", "/dashboard/plotly.js")
    assert b"plotly.js v" in script.content[:100]
    assert http("GET", "/dashboard/plotly.js", headers={"If-None-Match": script.headers["etag"]}).status_code == 304
    assert "content-encoding" not in http("GET", "/dashboard/dom.js", headers={"Accept-Encoding": "identity"}).headers


def test_without_the_dashboard_no_file_is_served(store, tmp_path):
    (tmp_path / "modelmanager.html").write_text("ours")
    http = InProcess(store, dashboard=False, webroot=tmp_path)
    assert {http("GET", path).status_code for path in [*PAGES, "/dashboard/dom.js"]} == {404}


def test_an_upload_over_the_limit_or_with_a_wrong_column_is_refused(http, monkeypatch):
    text = csv_text(noise(50))
    wrong = http("POST", "/api/report?value=pressure", content=text)
    assert (wrong.status_code, "pressure" in wrong.json()["message"]) == (400, True)
    monkeypatch.setattr(uploads, "MAX_FILE_BYTES", 100)
    assert http("POST", "/api/report", content=text).status_code == 413
