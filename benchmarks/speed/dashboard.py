"""The dashboard's routes on a large store, beside the routes that give every model or every point."""

import asyncio
import tempfile
import time
from collections.abc import Callable

import numpy as np
from timing import best_seconds

from anomaly import Store
from anomaly.live.monitor import Monitor
from anomaly.live.store import Arrival
from anomaly.service.app import Service
from anomaly.service.options import ServiceOptions

MODELS, TROUBLED, RING = 10_000, 500, 150_000


def fill(store: Store) -> None:
    draw, now = np.random.default_rng(0), int(time.time())
    day = np.sin(np.arange(RING) * 2 * np.pi / 8640)[:, None]
    rows = (50 + 10 * day + draw.normal(size=(RING, 3)) + 30 * (draw.random((RING, 3)) < 1e-4)).round(3).tolist()
    store.model("ring", schedule={"below_max": 50_000}).ingest_many(
        {"timestamp": now - 10 * (RING - at), "a": a, "b": b, "c": c} for at, (a, b, c) in enumerate(rows)
    )
    for first in range(0, MODELS, TROUBLED):
        values = draw.normal(size=(TROUBLED, 1 if first else 60))
        values[:, -1] += 1000
        arrivals = (
            Arrival(f"series_{number}", {"value": value}, labels={"job": f"job{number % 40}", "host": f"h{number}"})
            for number, row in enumerate(values.tolist(), first)
            for value in row
        )
        store.ingest_batch(arrivals, preset="light")
    Monitor(store, 10).review()


def get(service: Service, address: str) -> int:
    """The size of the answer."""
    path, _, query = address.partition("?")
    scope = {"type": "http", "method": "GET", "path": path, "query_string": query.encode(), "headers": []}
    sent = []

    async def send(message: dict) -> None:
        sent.append(message)

    asyncio.run(service(scope, asyncio.Event().wait, send))
    assert sent[0]["status"] == 200, sent
    return len(sent[1]["body"])


def measure(store: Store) -> None:
    service, timeline = Service(store, ServiceOptions()), "/api/models/ring/timeline"

    def asking(address: str) -> Callable[[], int]:
        return lambda: get(service, address)

    def after_a_point() -> int:
        store.model("ring").ingest({"a": 50.0, "b": 50.0, "c": 50.0})
        return get(service, timeline)

    groups = {
        f"{MODELS:,} models, {TROUBLED} with an open incident": {
            "every model's metadata": asking("/models/dynamic"),
            "a page of models": asking("/api/models"),
            "the last page, incidents first": asking(f"/api/models?order=trouble&offset={MODELS - 50}"),
            "a search of labels": asking("/api/models?search=job17"),
            "the open incidents": asking("/api/incidents?state=open&grouped=true&limit=25"),
        },
        f"A ring of {RING:,} points of 3 columns": {
            "every point": asking("/models/dynamic/ring/data?limit=all"),
            "the first timeline": lambda: get(Service(store, ServiceOptions()), timeline),
            "a point, and the timeline again": after_a_point,
            "a zoom to an hour": asking(f"{timeline}?last=3600"),
            "the alphas, once read": asking("/api/models/ring/alphas"),
        },
    }
    for title, jobs in groups.items():
        print(f"{title}: CPU time, size, and the first line's time over this one's")
        seconds = best_seconds(list(jobs.values()))
        for (name, job), took in zip(jobs.items(), seconds, strict=True):
            print(f"  {name:34}{took * 1000:8.1f} ms{job() / 1000:9,.0f} kB{seconds[0] / took:8.1f}x")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Store(folder) as store:
        fill(store)
        measure(store)
