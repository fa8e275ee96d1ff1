"""The command and the service, run in this process or as real ones on a free loopback port."""

import asyncio
import io
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

import httpx

from anomaly.cli import main
from anomaly.service.app import Service
from anomaly.service.options import ServiceOptions

COMMAND = [sys.executable, "-m", "anomaly"]
START = 1_700_000_000
PATIENCE_SECONDS = 120


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def json(self):
        return json.loads(self.out)


def noise(count, seed=0):
    """Ordinary points, a minute apart."""
    draw = random.Random(seed).gauss
    return [
        {"timestamp": START + 60 * n, "temp": round(draw(20, 1), 3), "load": round(draw(50, 5), 3)}
        for n in range(count)
    ]


def json_lines(points):
    return "".join(json.dumps(point) + "\n" for point in points)


def csv_text(points):
    return "".join(",".join(map(str, row)) + "\n" for row in [points[0], *(point.values() for point in points)])


def pairs(point):
    return [f"{column}={value}" for column, value in point.items()]


def until(condition, pause=0.01):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause)
    return found


def call(*arguments, stdin=""):
    """Run the command in this process."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with tempfile.TemporaryFile("w+", encoding="utf-8") as feed:
        feed.write(stdin)
        feed.seek(0)
        with patch("sys.stdin", feed), redirect_stdout(out), redirect_stderr(err):
            try:
                code = main([str(argument) for argument in arguments])
            except SystemExit as stop:
                code = stop.code
    return Outcome(code, out.buffer.getvalue().decode(), err.getvalue())


@contextmanager
def started(*arguments, env=None, **options):
    """The command as a real process, which does not outlive the block."""
    ours = {key: value for key, value in os.environ.items() if key not in ("ANOMALY_TOKEN", "ANOMALY_WEBROOT")}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, env=ours | (env or {}), text=True, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def run(*arguments, stdin="", **options):
    """Run the command as a real process, to its end."""
    with started(*arguments, **options) as process:
        out, err = process.communicate(stdin, PATIENCE_SECONDS)
    return Outcome(process.returncode, out, err)


class Running(NamedTuple):
    process: subprocess.Popen
    client: httpx.Client

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE_SECONDS)


@contextmanager
def serving(*arguments, verb="serve", **options):
    with started(verb, "--addr", "127.0.0.1:0", *arguments, **options) as process:
        said = ""
        while not (found := re.search(r"listening on (http://[\d.:]+)", said)):
            line = process.stderr.readline()
            assert line, f"the service did not start: {said}"
            said += line
        with httpx.Client(base_url=found[1], timeout=PATIENCE_SECONDS, trust_env=False, verify=False) as client:
            yield Running(process, client)


def async_client(store, **options):
    transport = httpx.ASGITransport(Service(store, ServiceOptions(**options)))
    return httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1:8811", trust_env=False)


class InProcess:
    """The service with no socket. Call it with the arguments of `httpx.request`."""

    def __init__(self, store, **options):
        self._client = async_client(store, **options)

    def __call__(self, method, path, **options):
        return asyncio.run(self._client.request(method, path, **options))
