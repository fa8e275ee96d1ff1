"""A real service, on disk, that takes a fleet of light models by remote write every 10 seconds.

python benchmarks/speed/fleet.py [--models N] [--history N] [--rounds N]. It reads /proc, so it needs Linux.
"""

import argparse
import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import cramjam
import numpy as np

from anomaly import Store
from anomaly.service.prompb import TimeSeries, WriteRequest
from anomaly.service.series import model_name

INTERVAL, HISTORY_INTERVAL = 10, 120
BATCH = 500
ORIGINALS, CHECKPOINT_POINTS = 50, 400
SHIFTED_SHARE, SHIFT, SHIFTED_ROUNDS = 0.05, 12.0, 7
LEVEL, NOISE = 100.0, 5.0


class Fleet:
    """Gaussian noise around a level. For three series in ten, that is the rate of a counter."""

    def __init__(self, size: int) -> None:
        self.random = np.random.default_rng(0)
        self.counters = np.arange(size) % 10 < 3
        self.totals, self.time = np.zeros(size), time.time()
        self.labels = [
            {
                "__name__": f"app_metric_{n % 100}_{'total' if counter else 'bytes'}",
                "instance": f"host{n // 100}.example:9100",
                "job": "app",
                "region": "north",
            }
            for n, counter in enumerate(self.counters)
        ]

    def store_history(self, folder: str, history: int) -> None:
        """Feed a few models point by point and copy them. Their ages differ, as their checkpoints must."""
        with Store(folder) as store:
            for n in range(ORIGINALS):
                count, counter = history + n * (CHECKPOINT_POINTS - 1) // ORIGINALS, self.counters[n]
                values = self.random.normal(LEVEL, NOISE, count)
                values = np.cumsum(values * HISTORY_INTERVAL) if counter else values
                times = (self.time - HISTORY_INTERVAL * np.arange(count)[::-1]).round(3)
                points = [{"timestamp": t, "value": v} for t, v in zip(times.tolist(), values.tolist(), strict=True)]
                kind = "counter" if counter else "gauge"
                model = store.model(f"original{n}", preset="light", column_types={"value": kind})
                model.ingest_many(points[:history])
                model.ingest_many(points[history:])
                self.totals[n::ORIGINALS] = values[-1]
        with closing(sqlite3.connect(Path(folder, "anomaly.db"))) as database:
            database.execute("PRAGMA journal_mode = OFF")
            self._copy_originals(database)
            database.commit()
        with Store(folder) as store:
            for n in range(ORIGINALS):
                store.delete(f"original{n}")

    def _copy_originals(self, database: sqlite3.Connection) -> None:
        columns = {
            table: ", ".join(row[1] for row in database.execute(f"PRAGMA table_info({table})") if row[1] != "model")
            for table in ("descriptions", "checkpoints", "blocks", "points")
        }
        for n, labels in enumerate(self.labels):
            original, counts = n % ORIGINALS + 1, "generation, revision, n_seen, ring_start"
            copy = database.execute(
                f"INSERT INTO models (name, labels, {counts}) SELECT ?, ?, {counts} FROM models WHERE id = ?",
                (model_name(labels), json.dumps(labels), original),
            ).lastrowid
            for table, names in columns.items():
                query = f"INSERT INTO {table} (model, {names}) SELECT ?, {names} FROM {table} WHERE model = ?"
                database.execute(query, (copy, original))

    def requests(self, shifted: int) -> Iterator[bytes]:
        now, size = round(time.time(), 3), len(self.labels)
        values = self.random.normal(LEVEL, NOISE, size)
        values[np.linspace(0, size - 1, shifted, dtype=int)] += SHIFT * NOISE
        self.totals += values * (now - self.time)
        self.time, values = now, np.where(self.counters, self.totals, values).tolist()
        for start in range(0, size, BATCH):
            series = [
                TimeSeries(
                    labels=[{"name": name, "value": text} for name, text in labels.items()],
                    samples=[{"value": value, "timestamp": round(now * 1000)}],
                ).SerializeToString()
                for labels, value in zip(self.labels[start : start + BATCH], values[start:], strict=False)
            ]
            yield bytes(cramjam.snappy.compress_raw(WriteRequest(timeseries=series).SerializeToString()))


@contextmanager
def webhook() -> Iterator[tuple[str, list[dict]]]:
    notices: list[dict] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            notices.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", notices
        server.shutdown()


@contextmanager
def service(folder: str, hook: str) -> Iterator[tuple[int, str]]:
    command = [sys.executable, "-m", "anomaly", "serve", "--addr", "127.0.0.1:0", "-s", folder, "--webhook", hook]
    ours = {name: value for name, value in os.environ.items() if not name.startswith("ANOMALY_")}
    with subprocess.Popen(command, env=ours, stderr=subprocess.PIPE, text=True) as process:
        relay = threading.Thread(target=sys.stderr.writelines, args=(process.stderr,), daemon=True)
        try:
            while not (found := re.search(r"listening on http://([\d.:]+)", line := process.stderr.readline())):
                if not line:
                    raise RuntimeError("the service did not start")
            relay.start()
            yield process.pid, found[1]
        finally:
            process.terminate()
            if relay.is_alive():
                relay.join()


def feed(address: str, fleet: Fleet, rounds: int, shifted: int = 0) -> float:
    """Returns the seconds that the slowest round took."""
    slowest = 0.0
    for _ in range(rounds):
        start = time.monotonic()
        with closing(HTTPConnection(address)) as connection:
            for body in fleet.requests(shifted):
                headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}
                connection.request("POST", "/api/v1/write", body, headers)
                answer = connection.getresponse()
                if (text := answer.read()) or answer.status != 204:
                    raise RuntimeError(f"the service answered {answer.status}: {text!r}")
        slowest = max(slowest, took := time.monotonic() - start)
        time.sleep(max(INTERVAL - took, 0))
    return slowest


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def figure(pid: int, file: str, name: str) -> int:
    return int(re.findall(rf"^{name}:\s+(\d+)", Path(f"/proc/{pid}/{file}").read_text(), re.M)[0])


def stored_points(folder: str) -> int:
    with closing(sqlite3.connect(Path(folder, "anomaly.db"))) as database:
        return database.execute("SELECT sum(n_seen) FROM models").fetchone()[0]


def listed(notices: list[dict]) -> str:
    line = "\n  {event}: {kind}, size {size}, probability {probability}"
    return str(len(notices)) + "".join(line.format_map(notice["incident"] | notice) for notice in notices)


def main(given: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=10_000, help=f"at least {ORIGINALS}")
    parser.add_argument("--history", type=int, default=2200, help="points; at 2,200 a model has its full size")
    parser.add_argument("--rounds", type=int, default=36, help="that are measured; chance incidents pile up for 30")
    size, history, rounds = vars(parser.parse_args(given)).values()
    fleet, shifted = Fleet(size), round(size * SHIFTED_SHARE)
    print(f"{size:,} light models with {history:,} points or more, by remote write every {INTERVAL} s", flush=True)
    with tempfile.TemporaryDirectory() as folder, webhook() as (hook, notices):
        fleet.store_history(folder, history)
        before = stored_points(folder)
        with service(folder, hook) as (pid, address):
            started = cpu_seconds(pid)
            feed(address, fleet, 1)
            loaded, written = cpu_seconds(pid), figure(pid, "io", "write_bytes")
            print(f"the first round, which opens every model: {loaded - started:.1f} s of CPU", flush=True)
            slowest = feed(address, fleet, rounds)
            spent, written = cpu_seconds(pid) - loaded, figure(pid, "io", "write_bytes") - written
            print(f"the next {rounds}: {spent / rounds / INTERVAL:.2f} of a core (target: under 0.5)")
            print(
                f"a sample: {spent / rounds / size * 1e6:.0f} us of CPU, {written / rounds / size:,.0f} bytes written"
            )
            print(f"the slowest round: {slowest:.1f} s; notices so far: {listed(notices)}", flush=True)
            notices.clear()
            feed(address, fleet, SHIFTED_ROUNDS, shifted)
            print(f"notices in the {SHIFTED_ROUNDS * INTERVAL} s after {shifted} shift (target: 1): {listed(notices)}")
            print(f"peak resident memory: {figure(pid, 'status', 'VmHWM') * 1024 / 1e6:.0f} MB (target: under 1,000)")
        print(f"stored: {stored_points(folder) - before:,} of {size * (1 + rounds + SHIFTED_ROUNDS):,} samples")


if __name__ == "__main__":
    main(sys.argv[1:])
