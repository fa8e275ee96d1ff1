"""The `demo` verb: the service on a temporary store, fed by generated streams."""

import math
import os
import random
import tempfile
import threading
import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from anomaly.cli.common import note, unwinding_on_sigterm
from anomaly.errors import AnomalyError
from anomaly.live.store import Store
from anomaly.live.verdict import Verdict
from anomaly.service.options import ServiceOptions
from anomaly.service.server import Server

_HISTORY_POINTS = 600
_POINTS_BETWEEN_FAULTS = 45


def _pump(tick: int, fault: bool, noise: random.Random) -> dict[str, Any]:
    load = 60 + 15 * math.sin(tick / 120) + noise.gauss(0, 1.5)
    return {
        "load": round(load, 1),
        "temp": round(45 + 0.4 * load + noise.gauss(0, 0.4), 2),
        "vibration": round(noise.gauss(0.8, 0.05) + 1.2 * fault, 3),
        "mode": "manual" if tick // 90 % 4 == 0 else "auto",
    }


def _checkout(tick: int, fault: bool, noise: random.Random) -> dict[str, Any]:
    return {
        "requests": round(noise.gauss(400 + 120 * math.sin(tick / 200), 15)),
        "latency_ms": round(noise.gauss(85, 6) + 240 * fault, 1),
    }


def _freezer(tick: int, fault: bool, noise: random.Random) -> dict[str, Any]:
    return {"temp": round(-18 + 0.6 * math.sin(tick / 40) + noise.gauss(0, 0.1) + 4 * fault, 2)}


_STREAMS: dict[str, Callable[[int, bool, random.Random], dict[str, Any]]] = {
    "pump": _pump,
    "checkout": _checkout,
    "freezer": _freezer,
}


@unwinding_on_sigterm()
def demo(arguments: Namespace) -> None:
    noise, stop = random.Random(0), threading.Event()
    with tempfile.TemporaryDirectory(prefix="anomaly-demo-") as folder, Store(folder) as store:
        server = Server(store, arguments.addr, ServiceOptions(token=os.environ.get("ANOMALY_TOKEN")))
        start = int(time.time()) - _HISTORY_POINTS
        for name, stream in _STREAMS.items():
            ticks = range(_HISTORY_POINTS)
            store.model(name).ingest_many(
                stream(tick, tick == 500, noise) | {"timestamp": start + tick} for tick in ticks
            )
        note(f"listening on {server.url}; {', '.join(_STREAMS)} each get a point a second, and now and then a fault")
        print(f"Try:  curl {server.url}/models/dynamic/pump/data?limit=3")
        print(f"      curl -d '{{\"temp\": -5}}' {server.url}/detect_only/freezer", flush=True)
        feeder = threading.Thread(target=_feed, args=(store, noise, stop), daemon=True)
        feeder.start()
        try:
            server.run()
        finally:
            stop.set()
            feeder.join()


def _feed(store: Store, noise: random.Random, stop: threading.Event) -> None:
    seconds = 0
    while not stop.wait(1):
        seconds += 1
        for turn, (name, stream) in enumerate(_STREAMS.items()):
            fault = seconds % _POINTS_BETWEEN_FAULTS == 3 + turn * _POINTS_BETWEEN_FAULTS // len(_STREAMS)
            try:
                verdict = store.model(name).ingest(stream(_HISTORY_POINTS + seconds, fault, noise))
            except AnomalyError as error:  # a visitor may have changed a column's type
                note(f"{name}: {error}")
                continue
            if verdict.alert:
                print(_alert_line(name, verdict), flush=True)


def _alert_line(name: str, verdict: Verdict) -> str:
    reasons = ", ".join(
        f"{reason.column} is {reason.value}"
        + ("" if reason.lower is None else f" (expected {reason.lower:.4g} to {reason.upper:.4g})")
        for reason in verdict.reasons
    )
    return f"ALERT {name}: {reasons}; probability {verdict.probability:.0e}"
