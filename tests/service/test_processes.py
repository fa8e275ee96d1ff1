"""The service as a real process: restarts, neighbours, kills and failing disks."""

import itertools
import random
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
from running import PATIENCE_SECONDS, call, json_lines, noise, run, serving, started

from anomaly import Store
from anomaly.store import database

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses signals and prlimit")


def stored_points(folder, name):
    """The model's points, once its counters are seen to agree with them."""
    with Store(folder) as store:
        model = store.model(name, create=False)
        points, metadata = model.points(), model.metadata()
    assert len(points) == metadata["n_points_seen"] == metadata["data_points"] >= metadata["last_trained_at"]
    return points


def test_the_service_retrains_after_a_restart(tmp_path):
    points = noise(149)
    with serving("-s", tmp_path) as first:
        statuses = [first.client.post("/detect/pump", json=point).status_code for point in points[:75]]
        assert first.stop() == 0
    with serving("-s", tmp_path) as second:
        statuses += [second.client.post("/detect/pump", json=point).status_code for point in points[75:]]
        for _ in range(20_000):  # the training runs behind the requests
            if (mark := second.client.post("/detect_only/pump", json=points[-1]).json()["trained_at"]) > 50:
                break
        second.process.send_signal(signal.SIGINT)
        assert second.process.wait(PATIENCE_SECONDS) == 0
    assert statuses == [202] * 49 + [200] * 100
    assert mark == 100
    assert stored_points(tmp_path, "pump") == points
    with Store(tmp_path) as store, store.sessions.reading() as session:
        assert session.open("pump", None).n_to_replay == 0  # a clean stop writes a checkpoint


def test_the_flags_and_the_token_reach_the_service(tmp_path):
    (tmp_path / "modelmanager.html").write_text("<p>ours</p>")
    (tmp_path / "rows.csv").write_text("a\n1\n2\n3\n")
    flags = ["--preset", "light", "--alpha", 0.01, "--allowed-host", "proxy.example", "-w", tmp_path]
    with serving("-s", tmp_path, *flags, "--data-dir", tmp_path, env={"ANOMALY_TOKEN": "secret"}) as (_, client):
        assert client.get("/models/dynamic").status_code == 401
        client.headers["authorization"] = "Bearer secret"
        assert client.get("/", headers={"host": "proxy.example"}).text == "<p>ours</p>"
        assert client.post("/detect_anomalies", json={"file_path": "rows.csv"}).json()["result"]["total_rows"] == 3
        client.post("/detect/new", json={"temp": 1})
        settings = client.get("/api/dynamic/new/settings").json()["settings"]
    assert (settings["preset"], settings["alpha"]) == ("light", 0.01)


def test_no_dashboard_serves_the_api_alone(tmp_path):
    (tmp_path / "modelmanager.html").write_text("<p>ours</p>")
    with serving("-s", tmp_path, "--no-dashboard", env={"ANOMALY_WEBROOT": str(tmp_path)}) as (_, client):
        assert (client.get("/").status_code, client.get("/models/dynamic").status_code) == (404, 200)


def test_the_service_does_not_start_with_a_bad_setup(tmp_path, monkeypatch):
    monkeypatch.delenv("ANOMALY_TOKEN", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for flags, cause in (
            ([], "cannot bind"),
            (["-a", f"0.0.0.0:{port}"], "ANOMALY_TOKEN"),
            (["-a", "nonsense"], "HOST:PORT"),
            (["--alpha", 2], "alpha"),
            (["--max-models", 0], "--max-models"),
            (["--max-columns", 0], "max_columns"),
            (["--max-body-mb", 0], "--max-body-mb"),
            (["--cache-mb", -1], "--cache-mb"),
            (["--chance-notices", "nan"], "--chance-notices"),
            (["--slack-webhook", "no-scheme"], "slack"),
            (["--public-url", "no-scheme"], "--public-url"),
            (["--data-dir", tmp_path / "absent"], "not a folder"),
        ):
            outcome = call("-a", f"127.0.0.1:{port}", "serve", "-s", tmp_path, *flags)
            assert (outcome.code, outcome.out, cause in outcome.err) == (1, "", True)


def test_the_demo_answers_and_cleans_up_on_sigterm(tmp_path):
    with serving(verb="demo", env={"TMPDIR": str(tmp_path)}) as demo:
        assert any("history are in" in line for line in demo.process.stderr)
        assert list(demo.client.get("/models/dynamic").json()["models"])[:3] == ["checkout", "freezer", "pump"]
        incidents = demo.client.get("/api/incidents?state=open&grouped=true").json()["incidents"]
        assert incidents[0]["kind"] == "fleet"
        assert any(each["summary"].startswith("latency_ms is") for each in incidents if each["model"] == "checkout")
        assert demo.client.post("/detect_only/freezer", json={"temp": -5}).json()["anomaly"]
        assert len(list(tmp_path.glob("anomaly-demo-*"))) == 1
        assert demo.stop() == 0
    assert list(tmp_path.glob("anomaly-demo-*")) == []


def test_a_stop_does_not_wait_for_a_store_that_another_process_has_locked(tmp_path):
    with serving("-s", tmp_path, "--preset", "light") as running:
        for point in noise(90):  # enough since the last checkpoint to be worth another
            running.client.post("/detect/pump", json=point).raise_for_status()
        with closing(sqlite3.connect(tmp_path / "anomaly.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            running.process.terminate()
            assert running.process.wait(database.PATIENCE_SECONDS / 2) == 0
    with Store(tmp_path) as store:
        assert len(store.model("pump").points()) == 90


def test_the_command_and_the_service_write_to_one_model_at_once(tmp_path):
    def feed(numbers):
        for number in numbers:
            follower.stdin.write(json_lines([{"id": number}]))
            follower.stdin.flush()
            yield follower.stdout.readline()

    with (
        ThreadPoolExecutor(1) as pool,
        serving("-s", tmp_path) as (_, client),
        started("ingest", "pump", "-s", tmp_path) as follower,
    ):
        next(feed([0]))
        lines = pool.submit(list, feed(range(1, 120)))
        responses = [client.post("/detect/pump", json={"id": number}) for number in range(120, 240)]
        assert all('"data_points"' in line for line in lines.result(PATIENCE_SECONDS))
        assert all(response.is_success for response in responses)
        assert client.post("/detect/pump", json={"id": 240}).json()["data_points"] == 241
    assert sorted(point["id"] for point in stored_points(tmp_path, "pump")) == list(range(241))


def test_every_answered_point_survives_kill_9(tmp_path):
    moments, numbers, answered = random.Random(9), itertools.count(), {"a": [], "b": []}

    def load(client, name, answers):
        try:
            for number in numbers:
                client.post(f"/detect/{name}", json={"id": number}).raise_for_status()
                answered[name].append(number)
                answers.release()
        except httpx.TransportError:
            return

    for _ in range(4):
        answers = threading.Semaphore(0)
        with ThreadPoolExecutor(6) as pool, serving("-s", tmp_path) as (process, client):
            loads = [pool.submit(load, client, name, answers) for name in "ababab"]
            for _ in range(moments.randrange(40, 200)):
                assert answers.acquire(timeout=PATIENCE_SECONDS)
            process.kill()
            for each in loads:
                each.result()
        for name, expected in answered.items():
            stored = [point["id"] for point in stored_points(tmp_path, name)]
            assert set(expected) <= set(stored)
            assert len(set(stored)) == len(stored)


def test_a_full_disk_is_an_error_that_loses_nothing_and_passes(tmp_path):
    import resource

    points = noise(200)
    with serving("-s", tmp_path) as (process, client):
        for point in points[:60]:
            client.post("/detect/pump", json=point).raise_for_status()
        room = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        full = (tmp_path / "anomaly.db-wal").stat().st_size + 50_000
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (full, room[1]))
        kept = 60
        while (response := client.post("/detect/pump", json=points[kept])).is_success:
            kept += 1
        assert (response.status_code, "cannot be used" in response.json()["message"]) == (503, True)
        assert client.post("/detect_only/pump", json=points[kept]).json()["data_points"] == kept
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, room)
        assert client.post("/detect/pump", json=points[kept]).json()["data_points"] == kept + 1
    assert stored_points(tmp_path, "pump") == points[: kept + 1]


def test_a_damaged_store_is_reported_and_left_as_it_is(tmp_path):
    call("ingest", "pump", "-s", tmp_path, stdin=json_lines(noise(60)))
    file = tmp_path / "anomaly.db"
    whole = file.read_bytes()
    file.write_bytes(damaged := b"x" * 100 + whole[100:])
    for outcome in (run("serve", "-s", tmp_path, "-a", "127.0.0.1:0"), call("detect", "pump", "a=1", "-s", tmp_path)):
        assert (outcome.code, outcome.out) == (1, "")
        assert outcome.err.startswith(f"anomaly: The store in {tmp_path} cannot be used")
    assert file.read_bytes() == damaged
    file.write_bytes(whole)
    assert stored_points(tmp_path, "pump") == noise(60)


def test_damage_deeper_in_the_store_is_a_503_that_writes_nothing(tmp_path):
    call("ingest", "pump", "-s", tmp_path, stdin=json_lines(noise(60)))
    file = tmp_path / "anomaly.db"
    whole = file.read_bytes()
    file.write_bytes(damaged := whole[:4096].ljust(len(whole), b"x"))
    with serving("-s", tmp_path) as service:
        assert service.client.post("/detect/pump", json={"temp": 1}).status_code == 503
        assert service.client.get("/models/dynamic").status_code == 503
        assert service.stop() == 0
    assert file.read_bytes() == damaged


def test_no_point_or_review_has_to_load_a_kernel_or_scipy_after_the_start():
    script = """
import gc, sys, numpy
from numba.core.registry import CPUDispatcher
from anomaly import Store
from anomaly.store import database
from anomaly.live.monitor import Monitor
from anomaly.service.server import load_kernels

def loaded():
    kernels = [each for each in gc.get_objects() if type(each) in CPUDispatcher.__subclasses__()]
    return sum(len(each.overloads) for each in kernels), {name for name in sys.modules if name.startswith("scipy")}

load_kernels()
before, store = loaded(), Store(":memory:")
points = [{"x": x, "y": y} for x, y in numpy.random.default_rng(0).normal(size=(300, 2)).tolist()] + [{"x": 9, "y": 9}]
for preset in ("default", "classic", "light"):
    assert store.model(preset, preset=preset).ingest_many(points)[-1].reasons
Monitor(store, 1.0).review()
assert before[0] > 10 and loaded() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
