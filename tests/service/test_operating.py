"""What an operator relies on: health, metrics, the log and a clean stop."""

import logging
import shutil
import socket
import subprocess
import sys
from collections import Counter

import pytest
from running import PATIENCE_SECONDS, InProcess, noise, serving

from anomaly import Store
from anomaly.cli.parser import parse
from anomaly.cli.serve import service_options
from anomaly.errors import SettingError
from anomaly.service.health import Health
from anomaly.service.logs import FailureLog, log, logging_to_stderr
from anomaly.service.messages import failure
from anomaly.service.metrics import Metrics
from anomaly.service.options import ServiceOptions

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses signals and /proc")


def samples(text):
    pairs = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, value in pairs}


def test_health_needs_no_token_and_may_be_asked_by_address(store, pump):
    http = InProcess(store, token="secret")
    response = http("GET", "/healthz", headers={"host": "192.0.2.1:8811"})
    assert (response.status_code, response.json()) == (200, {"status": "ok"})
    assert http("HEAD", "/healthz").status_code == 200
    assert http("GET", "/metrics").status_code == 401


@on_linux
@pytest.mark.parametrize("name", ["anomaly.db", "anomaly.db-wal"])
@pytest.mark.parametrize("replaced", [False, True])
def test_health_fails_without_naming_the_store_once_its_file_is_gone(http, store, name, replaced):
    (store.folder / name).unlink()
    if replaced:
        (store.folder / name).touch()
    response = http("GET", "/healthz")
    assert (response.status_code, response.headers["retry-after"]) == (503, "5")
    assert response.json() == {"status": "error", "message": "The store cannot be used."}
    assert samples(http("GET", "/metrics").text)["anomaly_store_up"] == 0


@pytest.mark.parametrize("path", ["/detect/big", "/api/ingest"])
def test_health_fails_from_a_failed_write_until_writing_works_again(http, store, pump, path):
    def allow_writes(allowed):
        with store.sessions.database.writing() as connection:
            connection.execute(f"PRAGMA max_page_count = {10**9 if allowed else 1}")

    allow_writes(False)
    assert http("GET", "/healthz").status_code == 200
    point = {"temp": 1, "note": "x" * 500_000}
    response = http("POST", path, json={"model": "big", "point": point} if path == "/api/ingest" else point)
    assert (response.status_code, response.headers["retry-after"]) == (503, "5")
    assert http("GET", "/healthz").status_code == 503
    allow_writes(True)
    assert http("GET", "/healthz").status_code == 200
    assert store.sessions.database.fetch_one("SELECT count(*) FROM checkpoints WHERE model = 0", ()) == (0,)


def test_metrics_count_requests_by_route_and_hold_no_name_of_a_model(http, store, pump):
    pump.ingest({"temp": 900, "load": 50, "timestamp": noise(61)[-1]["timestamp"]})
    for name in ("boiler", "boiler", "fan", "not-a-name"):
        http("POST", f"/detect/{name}", json={"temp": 1})
    http("GET", "/models/dynamic/boiler/metadata")
    http("GET", "/boiler")
    text = http("GET", "/metrics").text
    expected = {
        "anomaly_store_up": 1,
        "anomaly_models": 3,
        "anomaly_points_total": 3,
        'anomaly_open_incidents{kind="anomaly"}': 1,
        'anomaly_open_incidents{kind="fleet"}': 0,
        'anomaly_requests_total{route="/detect/{name}",status="202"}': 3,
        'anomaly_requests_total{route="/detect/{name}",status="400"}': 1,
        'anomaly_requests_total{route="/models/dynamic/{name}/metadata",status="200"}': 1,
        'anomaly_requests_total{route="other",status="404"}': 1,
        'anomaly_request_seconds_count{route="/detect/{name}"}': 4,
        "anomaly_store_bytes": sum((store.folder / f"anomaly.db{end}").stat().st_size for end in ("", "-wal")),
    }
    assert {name: samples(text)[name] for name in expected} == expected
    assert "boiler" not in text


def test_a_bucket_counts_the_requests_up_to_its_bound_and_labelled_counts_share_a_family(store):
    metrics = Metrics(store, Health(store), Counter({'lost{cause="a"}': 1, "lost_twice": 5, 'lost{cause="b"}': 2}))
    for seconds in (0.001, 0.002, 99):
        metrics.note_request("/a", 200, seconds)
    text = metrics.metrics(None).body.decode()
    buckets = [samples(text)[f'anomaly_request_seconds_bucket{{route="/a",le="{le}"}}'] for le in (0.001, 30.0, "+Inf")]
    assert buckets == [1, 2, 3]
    assert samples(text)['anomaly_request_seconds_sum{route="/a"}'] == pytest.approx(99.003)
    assert 'anomaly_lost_total counter\nanomaly_lost_total{cause="a"} 1\nanomaly_lost_total{cause="b"} 2\n' in text


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus's promtool")
def test_promtool_finds_no_fault_in_the_metrics(http):
    http("POST", "/detect/pump", json={"temp": 1})
    http("POST", "/detect/pump", content=b"{")
    text = http("GET", "/metrics").text
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_repeated_failures_are_logged_once_a_minute_with_their_number(caplog):
    moments = iter([0, 1, 2, 3, 61])
    failures = FailureLog(lambda: next(moments))
    for status in (401, 401, 503, 404, 401, 401):
        failures.note({"method": "GET", "client": ("127.0.0.1", 1)}, "/a", failure(status, "why"))
    assert caplog.messages == [
        "401 for GET /a from 127.0.0.1: why",
        "503 for GET /a from 127.0.0.1: why",
        "401 for GET /a from 127.0.0.1 (and 2 more since the last such line): why",
    ]


def test_the_log_hides_secrets_that_an_error_quotes_and_keeps_a_message_on_one_line(capsys):
    path = "/services/T000/B000/s3cret-path"
    address = f"http://me:s3cret-word@127.0.0.1:1{path}?key=s3cret-key"
    options = ServiceOptions(token="s3cret-full", ingest_token="s3cret-full-2", webhooks=(("slack", address),))
    with logging_to_stderr(options):
        log.info("one\n%s", options.ingest_token)
        logging.getLogger("uvicorn.error").error(path, exc_info=ValueError(f"{address} {options.token}"))
    lines = [line.partition(" ")[2] for line in capsys.readouterr().err.splitlines()]
    assert lines == ["INFO one [hidden]", "ERROR [hidden]", "[hidden] [hidden]"]


def test_an_unexpected_error_is_a_500_whose_cause_is_only_in_the_log(http, store, monkeypatch, caplog):
    monkeypatch.setattr(store, "delete", lambda _: {}["the cause"])
    response = http("DELETE", "/delete_model/pump")
    assert (response.status_code, "the cause'" in response.text, "'the cause'" in caplog.text) == (500, False, True)


def test_flags_and_variables_become_options(monkeypatch):
    monkeypatch.setenv("ANOMALY_TOKEN", "full\n")
    monkeypatch.setenv("ANOMALY_INGEST_TOKEN", "part")
    monkeypatch.setenv("ANOMALY_WEBHOOK", "http://127.0.0.1:1/a http://127.0.0.1:1/b")
    monkeypatch.setenv("ANOMALY_SLACK_WEBHOOK", "http://127.0.0.1:1/c")
    monkeypatch.delenv("ANOMALY_ALERTMANAGER", raising=False)
    flags = "--webhook http://127.0.0.1:1/a --alertmanager http://127.0.0.1:1/d --max-columns 7 --max-body-mb 2"
    forms = zip(["json", "json", "slack", "alertmanager"], "abcd", strict=True)
    assert service_options(parse(["serve", *flags.split(), "--no-dashboard", "--chance-notices=3"])) == ServiceOptions(
        token="full",
        ingest_token="part",
        new_models={"max_columns": 7},
        dashboard=False,
        max_body_bytes=2 << 20,
        webhooks=tuple((form, f"http://127.0.0.1:1/{end}") for form, end in forms),
        chance_notices=3,
    )


@pytest.mark.parametrize("tokens", [(None, "s3cret"), ("s3cret", "s3cret"), ("s3cret", "s3\ncret")])
def test_an_ingest_token_that_cannot_work_is_refused_unquoted(tokens):
    with pytest.raises(SettingError, match="ANOMALY_INGEST_TOKEN") as refusal:
        ServiceOptions(token=tokens[0], ingest_token=tokens[1])
    assert "s3" not in str(refusal.value)


@on_linux
def test_sigterm_lets_a_request_under_way_finish_and_the_log_holds_no_token(tmp_path):
    tokens = {"ANOMALY_TOKEN": "s3cret-full", "ANOMALY_INGEST_TOKEN": "s3cret-part"}
    with serving("-s", tmp_path, "--max-models", 1, env=tokens) as (process, client):
        assert client.get("/metrics?token=s3cret-full").status_code == 401
        client.headers["authorization"] = "Bearer s3cret-part"
        assert client.post("/detect/pump", json={"timestamp": "s3cret-part", "temp": 1}).status_code == 400
        assert [client.post(f"/detect/{name}", json={"temp": 1}).status_code for name in ("pump", "fan")] == [202, 413]
        address = "127.0.0.1", client.base_url.port
        with socket.create_connection(address, PATIENCE_SECONDS) as link, link.makefile("rb") as answers:
            headers = b"Authorization: Bearer s3cret-part\r\nContent-Length: 10\r\nExpect: 100-continue"
            link.sendall(b"POST /detect/pump HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n" % headers)
            assert answers.readline().startswith(b"HTTP/1.1 100")
            process.terminate()
            while "stopping" not in (said := process.stderr.readline()):
                assert said and "s3cret" not in said
            link.sendall(b'{"temp":2}')
            assert b"HTTP/1.1 202" in answers.read()
        assert process.wait(PATIENCE_SECONDS) == 0
        assert process.stderr.read().endswith("INFO stopped\n")
    with Store(tmp_path) as store:
        assert [point["temp"] for point in store.model("pump").points()] == [1, 2]
