"""Requests a second under wrk, on loopback, beside a bare Starlette echo."""

import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streams import points

from anomaly import Store

ROUNDS = 3
WRK = ["wrk", "-t1", "-c32", "-d4s", "--latency"]
SCRIPT = """
local bodies, at = {%s}, 0
request = function()
  at = at %% #bodies + 1
  return wrk.format("POST", nil, nil, bodies[at])
end
"""


@contextmanager
def serving(command: str, *more: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(
        [sys.executable, "-m", *command.format(port=port).split(), *more], stderr=subprocess.DEVNULL
    ) as server:
        try:
            time.sleep(3)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def load(url: str, script: Path) -> tuple[float, str]:
    report = subprocess.run([*WRK, "-s", script, url], capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in report:
        raise RuntimeError(f"{url} answered with errors:\n{report}")
    return float(re.findall(r"Requests/sec:\s+(\S+)", report)[0]), re.findall(r" 99%\s+(\S+)", report)[0]


def main() -> None:
    if not shutil.which("wrk"):
        print("The service benchmark needs wrk on the PATH.")
        return
    with tempfile.TemporaryDirectory() as folder:
        with Store(folder) as store:
            for name in ("scored", "fed"):
                store.model(name).load_history(points(20_000))
        bodies = [
            json.dumps({key: value for key, value in point.items() if key != "timestamp"}) for point in points(5000, 1)
        ]
        script = Path(folder, "post.lua")
        script.write_text(SCRIPT % ",".join(f"'{body}'" for body in bodies))
        uvicorn = "uvicorn echo:app --port {port} --loop uvloop --http httptools --no-access-log --app-dir"
        with (
            serving(uvicorn, str(Path(__file__).parent)) as echo,
            serving("anomaly serve --addr 127.0.0.1:{port} --store", folder) as ours,
        ):
            urls = {
                "echo": f"{echo}/echo",
                "/detect_only": f"{ours}/detect_only/scored",
                "/detect": f"{ours}/detect/fed",
            }
            rounds = [[load(url, script) for url in urls.values()] for _ in range(ROUNDS)]
    best = [max(results) for results in zip(*rounds, strict=True)]
    print(f"HTTP, a default model of 8 columns and 20,000 points, best of {ROUNDS}: {' '.join(WRK)}")
    for name, (rate, p99) in zip(urls, best, strict=True):
        print(f"{name:<14}{rate:>8,.0f} a second{rate / best[0][0]:>7.0%} of the echo    p99 {p99}")
