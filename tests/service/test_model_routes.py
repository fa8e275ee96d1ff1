import asyncio
import sqlite3
import time
from contextlib import closing

import pytest
from running import START, InProcess, async_client, noise

from anomaly import Store

FORESTS = ["short_term", "daily", "weekly", "seasonal", "timevector"]
NO_POINT = "No parameters provided. Need at least one numeric parameter."
ON_EXISTING_MODELS = [
    ("POST", "/detect_only/{}"),
    ("GET", "/force_train/{}"),
    ("POST", "/force_train/{}"),
    ("GET", "/models/dynamic/{}/metadata"),
    ("GET", "/models/dynamic/{}/data"),
    ("POST", "/models/dynamic/{}/reset"),
    ("GET", "/delete_model/{}"),
    ("DELETE", "/delete_model/{}"),
    ("PUT", "/api/dynamic/{}/schedule"),
    ("POST", "/api/dynamic/{}/finetune"),
    ("GET", "/api/dynamic/{}/settings"),
]


def refusal(response):
    assert response.json()["status"] == "error"
    return response.status_code, response.json()["message"]


def test_49_points_are_collected_and_the_50th_gets_a_verdict(http):
    *warming, first = [http("POST", "/detect/pump", json=point) for point in noise(50)]
    for count, response in enumerate(warming, 1):
        assert response.status_code == 202
        assert response.json() == {
            "status": "collecting",
            "message": f"Collecting data ({count}/50 points).",
            "data_points": count,
            "min_data_points": 50,
            "model_name": "pump",
            "timestamp": START + 60 * (count - 1),
        }
    verdict = first.json()
    assert (first.status_code, verdict["status"], verdict["model"]) == (200, "success", "pump")
    assert (verdict["anomaly"], verdict["data_points"], verdict["data_point"]) == (False, 50, noise(50)[-1])
    assert set(FORESTS) <= verdict["versions"].keys()
    assert verdict["score"] == min(version["score"] for version in verdict["versions"].values())


def test_a_spike_is_flagged_by_the_margin_rule_with_its_column_named(http, pump):
    verdict = http("POST", "/detect/pump", json=noise(61)[-1] | {"temp": 500}).json()
    assert (verdict["anomaly"], verdict["alert"], verdict["reasons"][0]["column"]) == (True, True, "temp")
    assert verdict["probability"] < 1e-4
    for version in verdict["versions"].values():
        assert version.keys() == {"anomaly", "score", "threshold_info"}
        assert version["anomaly"] == (version["score"] <= -version["threshold_info"]["margin"])


@pytest.mark.parametrize("body", [b"{}", b'{"mode": "auto"}', b'\xef\xbb\xbf{"temp": 1}'])
def test_any_object_is_a_point_whatever_its_content_type(http, store, body):
    assert http("POST", "/detect/new", content=body, headers={"content-type": "text/plain"}).status_code == 202
    assert len(store.model("new").points()) == 1


def test_detect_only_takes_stored_rows_and_unknown_columns_and_writes_nothing(http, pump):
    before = pump.metadata(), pump.points()
    point = http("GET", "/models/dynamic/pump/data").json()["data"][-1] | {"extra": 3}
    verdict = http("POST", "/detect_only/pump", json=point).json()
    assert (verdict["model"], verdict["data_point"], verdict["score"]) == ("pump", point, pump.score(point).score)
    assert (pump.metadata(), pump.points()) == before


def test_an_untrained_model_cannot_score_train_or_fine_tune(http):
    http("POST", "/detect/new", json={"temp": 1})
    not_trained = (400, "Model new exists but is not trained yet.")
    assert refusal(http("POST", "/detect_only/new", json={"temp": 1})) == not_trained
    assert refusal(http("POST", "/api/dynamic/new/finetune")) == not_trained
    assert refusal(http("POST", "/force_train/new")) == (400, "Not enough data to train")


@pytest.mark.parametrize(("method", "path"), ON_EXISTING_MODELS)
@pytest.mark.parametrize("body", ["junk", '{"temp": 1}'])
def test_an_unknown_model_is_404_whatever_the_body(http, store, method, path, body):
    assert refusal(http(method, path.format("ghost"), content=body)) == (404, "Model ghost not found")
    assert store.names() == []


@pytest.mark.parametrize(
    ("method", "path"), [*ON_EXISTING_MODELS, ("POST", "/detect/{}"), ("PUT", "/api/dynamic/{}/settings")]
)
def test_a_bad_name_is_refused_before_anything_else(http, store, method, path):
    for name in ("a-b", "%2E%2E", "a%2Fb", "caf%C3%A9", ""):
        expected = (400, "Invalid model name. Use only letters, numbers, and underscores.")
        assert refusal(http(method, path.format(name), content="junk")) == expected
    assert store.names() == []


BAD_POINTS = {
    "cut short": (b'{"temp": ', 400, "not valid JSON"),
    "empty": (b"", 400, NO_POINT),
    "an array": (b"[1, 2]", 400, NO_POINT),
    "not UTF-8": (b'{"mode": "\xff"}', 400, "not valid JSON"),
    "NaN": (b'{"temp": NaN}', 400, "Parameter 'temp' must be a finite number"),
    "overflow": (b'{"temp": 1e999}', 400, "Parameter 'temp' must be a finite number"),
    "infinite text": (b'{"temp": "inf"}', 400, "Parameter 'temp' must be a finite number"),
    "a bad time": (b'{"timestamp": "noon"}', 400, "Parameter 'timestamp' must be a valid ISO timestamp"),
    "the future": (b'{"timestamp": "2999-01-01"}', 400, "more than a day ahead"),
    "nested": (b'{"a": ' + b"[" * 40 + b"]" * 40 + b"}", 413, "nested more than 32 levels"),
    "nested without end": (b'{"a": ' + b"[" * 100_000, 413, "nested more than 32 levels"),
    "too large": (b'{"a": "' + b"x" * 2**20 + b'"}', 413, "limit of 1048576 bytes"),
}


@pytest.mark.parametrize("case", BAD_POINTS)
def test_a_bad_point_is_refused_with_its_cause_and_changes_nothing(http, store, pump, case):
    body, status, cause = BAD_POINTS[case]
    before = pump.metadata(), pump.points()
    for path in ("/detect/pump", "/detect_only/pump", "/detect/new"):
        response = http("POST", path, content=body)
        assert refusal(response)[0] == status
        assert cause in response.text
    assert (pump.metadata(), pump.points(), store.names()) == (*before, ["pump"])


def test_a_value_of_the_wrong_type_is_refused_and_adds_no_column(http, store):
    http("POST", "/detect/new", json={"temp": 1, "seen": "2024-01-01T00:00:00Z"})
    before = store.model("new").metadata()
    for column, expected in (("temp", "a numeric value"), ("seen", "a valid ISO timestamp")):
        response = http("POST", "/detect/new", json={"extra": 1, column: "warm"})
        assert refusal(response) == (400, f"Parameter '{column}' must be {expected}.")
    assert store.model("new").metadata() == before


def test_a_body_of_undeclared_length_is_cut_off_at_the_limit(http):
    sent = []

    async def chunks():
        while len(sent) < 100:
            sent.append(b" " * 2**16)
            yield sent[-1]

    assert refusal(http("POST", "/detect/new", content=chunks()))[0] == 413
    assert len(sent) == 17


def test_a_retry_with_the_same_key_gets_the_first_answer_and_stores_nothing(http, pump):
    point, key = noise(61)[-1], {"Idempotency-Key": "abc"}
    first = http("POST", "/detect/pump", json=point, headers=key)
    http("POST", "/detect/pump", json=noise(62)[-1])
    assert http("POST", "/detect/pump", json=point, headers=key).json() == first.json()
    status, message = refusal(http("POST", "/detect/pump", json={"temp": 1}, headers=key))
    assert (status, "already used for a different point" in message) == (409, True)
    assert refusal(http("POST", "/detect/pump", json=point, headers={"Idempotency-Key": "k" * 256}))[0] == 400
    assert pump.metadata()["n_points_seen"] == 62


@pytest.fixture
def commits(monkeypatch):
    """The number of points in each."""
    sizes, ingest_batch = [], Store.ingest_batch

    def counted(self, arrivals, before_waiting):
        sizes.append(len(arrivals))
        return ingest_batch(self, arrivals, before_waiting)

    monkeypatch.setattr(Store, "ingest_batch", counted)
    return sizes


def test_concurrent_requests_share_a_commit_and_a_bad_one_spoils_none(store, commits):
    async def post_all(points):
        async with async_client(store) as client:
            return await asyncio.gather(*(client.post("/detect/pump", json=point) for point in points))

    points = [*noise(20), {"timestamp": "noon"}, *noise(40)[20:]]
    responses = asyncio.run(post_all(points))
    assert [response.status_code for response in responses] == [202] * 20 + [400] + [202] * 20
    assert commits == [41]
    assert store.model("pump").points() == noise(40)


def test_senders_are_served_in_halves_only_after_a_commit_for_many_models_with_forests(store, commits):
    async def post_rounds(*n_models):
        async with async_client(store) as client:
            for count in n_models:
                posts = (client.post(f"/detect/m{at % count}", json={"temp": at}) for at in range(20))
                assert all(response.is_success for response in await asyncio.gather(*posts))

    asyncio.run(post_rounds(20, 20, 1, 1))
    assert commits == [20, 10, 10, 10, 10, 20]


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_force_train_reports_the_points_used(http, pump, method):
    expected = {"status": "success", "message": "Model pump trained", "points_used": 60}
    assert http(method, "/force_train/pump").json() == expected
    assert pump.metadata()["last_trained_at"] == 60


def test_models_are_listed_by_name_without_the_unreadable(http, store, pump):
    for name in ("zebra", "broken", "ant"):
        http("POST", f"/detect/{name}", json={"temp": 1})
    with closing(sqlite3.connect(store.folder / "anomaly.db")) as database, database:
        database.execute(
            "UPDATE descriptions SET description = x'00' WHERE model = (SELECT id FROM models WHERE name = 'broken')"
        )
    listing = http("GET", "/models/dynamic").json()
    assert list(listing["models"]) == ["ant", "pump", "zebra"]
    assert listing.pop("models")["pump"] == pump.metadata()
    assert listing == {
        "status": "success",
        "total": 4,
        "min_data_points": 50,
        "max_data_points": 150_000,
        "unreadable_models": ["broken"],
    }
    assert refusal(http("GET", "/models/dynamic/broken/metadata"))[0] == 503


def test_metadata_has_the_keys_that_old_clients_read(http, pump):
    metadata = http("GET", "/models/dynamic/pump/metadata").json()
    assert "status" not in metadata
    assert list(metadata)[:6] == ["name", "created", "column_types", "categories", "feature_names", "scaler"]
    assert (metadata["model_name"], metadata["feature_names"]) == ("pump", ["temp", "load"])
    assert (metadata["n_points_seen"], metadata["last_trained_at"]) == (60, 50)
    assert metadata["schedule"] == {"below_max": 50, "at_max": 1000}
    assert [metadata["versions"][name]["n_estimators"] for name in FORESTS] == [200, 300, 350, 400, 200]


def test_data_gives_the_newest_points_and_a_junk_limit_means_100(http, store):
    points = noise(120)
    store.model("pump", preset="light").ingest_many(points)
    counts = {"3": 3, "999": 120, "all": 120, "max": 120, "*": 120, "0": 100, "-4": 100, "x": 100, "": 100}
    for limit, count in counts.items():
        assert http("GET", "/models/dynamic/pump/data", params={"limit": limit}).json() == {
            "status": "success",
            "model_name": "pump",
            "data_points_count": 120,
            "data": points[-count:],
        }


def test_a_point_without_a_time_is_shown_with_whole_seconds_of_the_wall_clock(http):
    before = int(time.time())
    http("POST", "/detect/new", json={"temp": 1})
    [stored] = http("GET", "/models/dynamic/new/data").json()["data"]
    assert type(stored["timestamp"]) is int
    assert before <= stored["timestamp"] <= time.time()


def test_reset_forgets_points_and_keeps_settings(http, pump):
    pump.configure(schedule={"below_max": 7}, margins={"daily": 0.3})
    created = pump.metadata()["created"]
    assert http("POST", "/models/dynamic/pump/reset").json() == {"status": "success", "message": "Model pump reset"}
    after = pump.metadata()
    assert (after["n_points_seen"], after["last_trained_at"], after["column_types"]) == (0, 0, {})
    assert (after["created"], after["schedule"]["below_max"]) == (created, 7)
    assert after["versions"]["daily"]["decision_margin"] == 0.3


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_delete_removes_the_model_but_head_does_not(http, store, pump, method):
    assert http("HEAD", "/delete_model/pump").status_code == 405
    expected = {"status": "success", "message": "Model pump deleted successfully"}
    assert http(method, "/delete_model/pump").json() == expected
    assert store.names() == []


def test_the_schedule_changes_only_where_a_positive_value_is_given(http, pump):
    path = "/api/dynamic/pump/schedule"
    assert http("PUT", path, json={"below_max_retrain_frequency": 5, "at_max_retrain_frequency": -1}).json() == {
        "status": "success",
        "message": "Training schedule updated for model pump",
        "training_schedule": {"below_max": 5, "at_max": 1000},
    }
    assert refusal(http("PUT", path, content="junk")) == (400, "No data provided")
    assert refusal(http("PUT", path, json={})) == (400, "No training schedule parameters provided")
    wrong = http("PUT", path, json={"at_max_retrain_frequency": "often"})
    assert refusal(wrong) == (400, "at_max_retrain_frequency must be a whole number")
    assert pump.metadata()["schedule"] == {"below_max": 5, "at_max": 1000}


def test_fine_tuned_margins_are_live_at_once(http, pump):
    tuned = http("POST", "/api/dynamic/pump/finetune", content="ignored").json()
    assert (tuned["status"], tuned["message"]) == ("success", "Successfully fine-tuned model pump")
    versions = http("POST", "/detect_only/pump", json=noise(61)[-1]).json()["versions"]
    for name in FORESTS:
        assert tuned["adjusted_margins"][name] == pytest.approx(0.95 * abs(tuned["max_anomaly_scores"][name]))
        assert versions[name]["threshold_info"]["margin"] == tuned["adjusted_margins"][name]


def test_settings_create_and_edit_a_model_and_can_be_sent_back(http):
    path = "/api/dynamic/new/settings"
    http("PUT", path, json={"preset": "light", "min_points": 10})
    edited = http("PUT", path, json={"direction": "up"}).json()
    settings = edited["settings"]
    assert (settings["preset"], settings["min_points"], settings["direction"]) == ("light", 10, "up")
    assert http("PUT", path, json=settings).json() == http("GET", path).json() == edited
    assert http("POST", "/detect/new", json={"temp": 1}).json()["message"] == "Collecting data (1/10 points)."


@pytest.mark.parametrize("bad", [{"alpha": 2}, {"alhpa": 0.1}, {"timezone": "Mars/Olympus"}, {"preset": "heavy"}])
def test_a_bad_setting_is_named_and_changes_nothing(http, store, pump, bad):
    before = pump.metadata()
    for name in ("pump", "new"):
        status, message = refusal(http("PUT", f"/api/dynamic/{name}/settings", json={"direction": "up"} | bad))
        assert (status, next(iter(bad)) in message) == (400, True)
    assert (pump.metadata(), store.names()) == (before, ["pump"])


def test_the_services_settings_apply_to_new_models_alone(store, pump):
    http = InProcess(store, new_models={"preset": "light", "alpha": 0.01})
    http("POST", "/detect/posted", json={"temp": 1})
    http("PUT", "/api/dynamic/configured/settings", json={"direction": "up"})
    http("PUT", "/api/dynamic/pump/settings", json={"direction": "up"})
    alphas = {name: store.model(name).metadata()["settings"]["alpha"] for name in store.names()}
    assert alphas == {"configured": 0.01, "posted": 0.01, "pump": 1e-4}


def test_unknown_routes_and_methods_are_json_errors(http):
    assert refusal(http("GET", "/nowhere")) == (404, "Not Found: GET /nowhere")
    response = http("GET", "/detect/pump")
    assert (refusal(response)[0], response.headers["allow"]) == (405, "POST")


def test_pages_come_from_the_web_root(store, tmp_path):
    without = InProcess(store, dashboard=False)
    assert refusal(without("GET", "/")) == (404, "Dashboard is not available (no web root configured)")
    (tmp_path / "modelmanager.html").write_text("<h1>Modèles</h1>", encoding="utf-8")
    with_pages = InProcess(store, webroot=tmp_path)
    for path in ("/", "/modelmanager.html"):
        page = with_pages("GET", path)
        assert (page.text, page.headers["content-type"]) == ("<h1>Modèles</h1>", "text/html; charset=utf-8")
    for file in ("modeltrainer.html", "visualize.html", "anomalies.html"):
        assert refusal(with_pages("GET", f"/{file}")) == (404, f"File not found: {file}")
    assert with_pages("GET", "/store/anomaly.db").status_code == 404


def test_the_list_of_models_is_paged_across_chunks(http, store, monkeypatch):
    monkeypatch.setattr("anomaly.store.browsing._CHUNK_MODELS", 3)
    store.ingest_batch([(f"m{7 * n % 10}", {"temp": n}, None, None, {"rack": f'"{n}"'}) for n in range(10)])
    whole = [(name, store.model(name).metadata()) for name in store.names()]
    for query, part in (("", whole), ("limit=4&offset=2", whole[2:6]), ("offset=9", whole[9:]), ("offset=11", [])):
        page = http("GET", f"/models/dynamic?{query}").json()
        assert (list(page["models"].items()), page["total"]) == (part, 10)
    assert http("GET", "/models/dynamic?limit=-1").status_code == 400


def test_odd_paths_are_404_and_a_405_names_every_method(http, pump):
    assert http("GET", f"/api/incidents/{'9' * 5000}").status_code == 404
    assert http("DELETE", "/delete_model/pump%0A").status_code == 404
    assert http("POST", "/api/dynamic/pump/settings").headers["allow"] == "GET, PUT"
