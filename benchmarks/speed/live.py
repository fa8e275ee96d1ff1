"""Cells for live models. Each point is judged, stored and learned, retraining included."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
import time
from functools import partial
from itertools import count
from pathlib import Path

import floors
import numpy as np
from inputs import points
from matrix import LASTING, Job, Reading, add, each, made, peak_megabytes, python
from servers import cpu_seconds, listening, post, service

import anomaly

HERE = Path(__file__).parent
RING, ROUND = 150_000, 1000  # a round holds a whole number of trainings, even at a full ring
ECHO = "uvicorn echo:app --port 0 --loop uvloop --http httptools --no-access-log --app-dir"
REQUESTS = """
local bodies, at = {%s}, 0
request = function()
  at = at + 1
  return wrk.format("POST", string.format("%s", at %% %d), nil, bodies[at %% #bodies + 1])
end
"""


def write_store(path, preset, models, history, columns):
    with anomaly.Store(path) as store:
        for number in range(models):
            # Their ages differ, so that they do not all retrain at once.
            store.model(f"m{number}", preset=preset).load_history(points(history + number, 0, columns))


def store(*shape):
    """A copy to write to, of `models` models with a `history` of points each."""
    original = made("_".join(map(str, shape)), write_store, *shape)
    copy = shutil.copytree(original, LASTING.enter_context(tempfile.TemporaryDirectory(dir=".")), dirs_exist_ok=True)
    os.sync()  # or the first commits would wait for the copy to be written
    return copy


def library(preset, disk, bulk, history, columns):
    model = anomaly.Store(store(preset, 1, history, columns) if disk else ":memory:").model("m0", preset=preset)
    if not disk:
        model.load_history(points(history, 0, columns))
    firsts = count(history, ROUND)

    def ours():
        new, start = points(ROUND, next(firsts), columns), time.perf_counter()
        model.ingest_many(new) if bulk else each(model.ingest, new).run()
        return Reading(time.perf_counter() - start)

    yield Job(ours, units=ROUND)
    if preset == "light":
        from river.anomaly import HalfSpaceTrees

        trees, log = HalfSpaceTrees(), sqlite3.connect("peer.db", isolation_level=None)
        log.executescript("PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS points (point, score)")

        def step(point):
            score = trees.score_one(point)
            trees.learn_one(point)
            if disk:
                log.execute("INSERT INTO points VALUES (?, ?)", (json.dumps(point), score))

        yield each(step, points(ROUND, 0, columns), "river" + " + SQLite" * disk)
    else:
        from bare_forests import follow

        rows = np.random.default_rng(0).normal(size=(history + ROUND, columns)).astype(np.float32)
        yield Job(partial(follow, rows, history, ROUND if history >= RING else 50), "five forests", ROUND)
    if not bulk:
        yield floors.commit(disk)


def command(verb, new, history, columns, **environment):
    folder, firsts = store("default", 1, history, columns), count(history, new)
    np.save("history.npy", np.random.default_rng(0).normal(size=(min(history, 20_000), columns)))

    def ours():
        fresh = points(new, next(firsts), columns)
        Path("points.jsonl").write_text("\n".join(map(json.dumps, fresh)))
        given = ["points.jsonl"] if verb == "ingest" else [f"{key}={value}" for key, value in fresh[0].items()]
        return python("-m", "anomaly", verb, "m0", *given, "-s", folder, **environment).run()

    yield Job(ours)
    yield python(HERE / "bare_forests.py", "history.npy", "points.jsonl", name="five forests")
    yield floors.imports()


def bodies(columns):
    return [json.dumps(dict(list(point.items())[1:])) for point in points(4999, 1, columns)]


def wrk(address, path, models, columns, seconds):
    Path("post.lua").write_text(REQUESTS % (",".join(f"'{body}'" for body in bodies(columns)), path, models))
    load = ["wrk", "-t1", "-c32", f"-d{seconds}s", "--timeout", "60s", "--latency", "-s", "post.lua", address]
    said = subprocess.run(load, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in said or "Socket errors" in said:
        raise RuntimeError(f"{path} answered with errors:\n{said}")
    rate, (p99, unit) = (
        float(re.findall(r"Requests/sec:\s+(\S+)", said)[0]),
        re.findall(r"99%\s+([\d.]+)(\w+)", said)[-1],
    )
    return Reading(1 / rate, note=f"{rate:,.0f} a second, p99 {float(p99):.3g} {unit}")


def beside_echo(pid, load, columns):
    def ours():
        reading, before = load(), -1
        while (spent := cpu_seconds(pid)) > before + 0.02:  # trainings that are still due would slow the echo
            before = spent
            time.sleep(0.1)
        return reading._replace(megabytes=peak_megabytes(pid))

    yield Job(ours)
    _, echo = LASTING.enter_context(listening(*ECHO.split(), str(HERE)))
    yield Job(partial(wrk, echo, "/echo", 1, columns, 1), "Starlette echo")


def single(route, preset, models, history, columns):
    pid, address = LASTING.enter_context(service(store(preset, models, history, columns)))
    for number, body in enumerate(bodies(columns)[:models]):  # opens each model
        post(address, f"/{route}/m{number}", body.encode(), {})
    yield from beside_echo(
        pid, partial(wrk, address, f"/{route}/m%d", models, columns, 3 if models > 1 else 1), columns
    )


def sent(address, path, requests, headers, size):
    start = time.perf_counter()
    answers = [post(address, path, body, headers) for body in requests]
    seconds = time.perf_counter() - start
    if any(answer and json.loads(answer)["refused"] for answer in answers):
        raise RuntimeError(f"{path} refused points")
    return Reading(seconds / size, note=f"{size / seconds:,.0f} a second")


def lines(preset, models, history, columns):
    pid, address = LASTING.enter_context(service(store(preset, models, history, columns)))
    every = [f'{{"model": "m{at % models}", "point": {body}}}' for at, body in enumerate(bodies(columns))]
    requests = ["\n".join(every[first::7]).encode() for first in range(7)]
    yield from beside_echo(pid, partial(sent, address, "/api/ingest", requests, {}, len(every)), columns)


def remote_write(size):
    from fleet import REMOTE_WRITE, Fleet

    fleet, folder = Fleet(size), f"fleet_{size}"
    fleet.store_history(folder, 110)
    pid, address = LASTING.enter_context(service(folder))
    yield from beside_echo(pid, lambda: sent(address, "/api/v1/write", list(fleet.requests(0)), REMOTE_WRITE, size), 1)


def histories(*shapes, unit="a point, "):
    return {f"{unit}after {history:,} x {columns}": (history, columns) for history, columns in shapes}


def fleets(*shapes):
    return {f"a point, {shape[1]} {shape[0]} of {shape[2]:,} x {shape[3]}": shape for shape in shapes}


USUAL, LIGHT = (23_000, 8), histories((2300, 1), (2300, 11))
DEFAULT = histories(USUAL, (730, 3), (730, 43), (23_000, 43), (RING, 8))
add("ingest, default, in memory", "library", library, DEFAULT, "default", False, False)
add("ingest, default, on disk", "library", library, histories(USUAL), "default", True, False)
add("ingest_many, default, on disk", "library", library, histories(USUAL), "default", True, True)
add("ingest, light, in memory", "library", library, LIGHT, "light", False, False)
add("ingest, light, on disk", "library", library, histories((2300, 1)), "light", True, False)
add("ingest", "command", command, histories((730, 3), (730, 43), unit="130 points, "), "ingest", 130)
add("ingest", "command", command, histories(USUAL, unit="3,700 points, "), "ingest", 3700)
add("detect", "command", command, histories((730, 3), (730, 43), (RING, 8)), "detect", 1)
ONE, HUNDRED, LIGHTS = ("default", 1, *USUAL), ("default", 100, 730, 8), ("light", 100, 310, 1)
add("detect", "HTTP", single, fleets(ONE, ("default", 1, 730, 43), HUNDRED, LIGHTS), "detect", target=0.25)
add("detect_only", "HTTP", single, fleets(ONE, ("default", 1, 730, 43)), "detect_only", target=0.25)
add("ingest, bulk lines", "HTTP", lines, fleets(ONE, HUNDRED, LIGHTS), target=0.25)
add("ingest, remote write", "HTTP", remote_write, {"a point, 1,700 light series": (1700,)}, target=0.25)
