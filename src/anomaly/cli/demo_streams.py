"""The generated streams of the demo. Each gives its point for a time, with a fault of a size from 0 to 1."""

import math
from random import Random
from typing import Any

from anomaly.live.settings import new_settings
from anomaly.live.store import Arrival

HOSTS = [f"web_{number:02}" for number in range(1, 9)]
SERVICES = ["checkout", "freezer", "pump"]
_LABELS = {
    "checkout": {"team": "payments", "env": "prod"},
    "freezer": {"site": "leeds"},
    "pump": {"site": "leeds", "line": "2"},
} | {host: {"job": "web", "zone": f"eu-{'ab'[at % 2]}"} for at, host in enumerate(HOSTS)}
# Fewer trainings than by default, so that days of history go in quickly.
_OF_SERVICES, _OF_HOSTS = new_settings({"schedule": {"below_max": 400}}), new_settings({"preset": "light"})


class Streams:
    def __init__(self) -> None:
        self._gauss = Random(0).gauss
        self._pumped, self._pumped_at = 1e6, math.inf

    def arrival(self, name: str, time: float, fault: float = 0.0) -> Arrival:
        day = -math.cos(2 * math.pi * (time / 86_400 - 0.1))
        stream = {"checkout": self._checkout, "freezer": self._freezer, "pump": self._pump}.get(name, self._host)
        point = {"timestamp": time} | stream(time, day, fault)
        return Arrival(name, point, None, _OF_HOSTS if name in HOSTS else _OF_SERVICES, _LABELS[name])

    def _checkout(self, _: float, day: float, fault: float) -> dict[str, Any]:
        requests = self._gauss(420 + 160 * day, 14)
        return {
            "latency_ms": round(self._gauss(62 + requests / 18 + 70 * fault, 3), 1),
            "requests": round(requests),
            "cpu_percent": round(self._gauss(8 + requests / 9, 1), 1),
        }

    def _freezer(self, _: float, day: float, fault: float) -> dict[str, Any]:
        return {"temp": round(self._gauss(-18 + 0.7 * day + 3 * fault, 0.12), 2)}

    def _pump(self, time: float, day: float, fault: float) -> dict[str, Any]:
        load = self._gauss(60 + 15 * day, 1.5)
        self._pumped += max(time - self._pumped_at, 0) * self._gauss(load / 10, 0.05)
        self._pumped_at = time
        return {
            "vibration": round(self._gauss(0.5 + load / 200 + 0.7 * fault, 0.03), 3),
            "load": round(load, 1),
            "temp": round(self._gauss(45 + 0.4 * load, 0.4), 2),
            "litres_total": round(self._pumped, 2),
        }

    def _host(self, _: float, day: float, fault: float) -> dict[str, Any]:
        return {"response_ms": round(self._gauss(38 + 5 * day + 45 * fault, 1.5), 1)}
