"""A real Prometheus, on loopback, which scrapes the test's exporter and writes to a real service."""

import json
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from running import PATIENCE_SECONDS, serving, until

from anomaly import Store

pytestmark = pytest.mark.skipif(not shutil.which("prometheus"), reason="needs the program prometheus on the PATH")

PAGE = """\
# TYPE sent counter
sent{{path="/é"}} {n}
# TYPE ram_total gauge
ram_total 64
# TYPE wait histogram
wait_bucket{{le="+Inf"}} {n}
wait_sum {n}
wait_count {n}
ratio NaN
"""


@contextmanager
def exporter(gone):
    class Handler(BaseHTTPRequestHandler):
        scrapes = 0

        def do_GET(self):
            Handler.scrapes += 1
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write((PAGE.format(n=self.scrapes) + ("" if gone.is_set() else "passing 1\n")).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def prometheus(folder, target, url):
    write = {
        "url": f"{url}/api/v1/write",
        "authorization": {"credentials": "ingest"},
        "queue_config": {"batch_send_deadline": "200ms"},
        "metadata_config": {"send_interval": "1s"},
    }
    scrape = {"job_name": "test", "scrape_interval": "500ms", "static_configs": [{"targets": [target]}]}
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape], "remote_write": [write]}))
    flags = "--config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address=127.0.0.1:0 --log.level=warn"
    with subprocess.Popen(["prometheus", *flags.split()], cwd=folder) as process:
        try:
            yield process
        finally:
            process.kill()


def test_prometheus_makes_models_declares_their_types_and_ends_a_series(tmp_path):
    def models():
        described = [store.model(name).metadata() for name in store.names()]
        return {each["labels"]["__name__"]: each for each in described}

    def types():
        return {metric: each["settings"]["column_types"]["value"] for metric, each in models().items()}

    def counted(key):
        [line] = [line for line in client.get("/metrics").text.splitlines() if line.startswith(f"anomaly_{key} ")]
        return float(line.split()[-1])

    def wait_until(condition):
        until(lambda: sender.poll() is not None or condition(), pause=0.2)
        assert sender.poll() is None

    gone, tokens = threading.Event(), {"ANOMALY_TOKEN": "full", "ANOMALY_INGEST_TOKEN": "ingest"}
    counters = dict.fromkeys(["sent", "wait_bucket", "wait_sum", "wait_count"], "counter")
    with (
        serving("-s", tmp_path / "store", env=tokens) as (_, client),
        Store(tmp_path / "store") as store,
        exporter(gone) as target,
        prometheus(tmp_path, target, str(client.base_url).rstrip("/")) as sender,
    ):
        client.headers["authorization"] = "Bearer full"
        wait_until(lambda: types().items() >= (counters | {"ram_total": "gauge", "passing": "gauge"}).items())
        gone.set()
        wait_until(lambda: counted("series_ended_total") > 0 and models()["sent"]["n_points_seen"] >= 4)
        sent = models()["sent"]
        assert sent["labels"] == {"__name__": "sent", "instance": target, "job": "test", "path": "/é"}
        points = store.model(sent["name"]).points()
        assert [point["value"] for point in points] == sorted({point["value"] for point in points})
        assert all(abs(point["timestamp"] - time.time()) < 3 * PATIENCE_SECONDS for point in points)
        assert ("up" in models(), "ratio" in models()) == (True, False)
        assert counted('points_refused_total{cause="not_finite"}') > 0
        assert counted('requests_refused_total{cause="invalid"}') == 0
