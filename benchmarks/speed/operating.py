"""What looking after a store of 10,000 light models costs. There is no peer."""

import asyncio
import tempfile
from itertools import count
from pathlib import Path

from timing import best_seconds

from anomaly import Store
from anomaly.service.app import Service
from anomaly.service.options import ServiceOptions
from anomaly.store.backup import back_up

MODELS = 10_000


async def answer_bytes(service: Service, address: str) -> int:
    path, _, query = address.partition("?")
    sent = []

    async def send(message: dict) -> None:
        sent.append(message)

    scope = {"type": "http", "method": "GET", "path": path, "query_string": query.encode(), "headers": []}
    await service(scope, asyncio.Queue().get, send)
    assert sent[0]["status"] == 200
    return len(sent[1]["body"])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Store(Path(folder, "store")) as store, asyncio.Runner() as runner:
        store.ingest_batch([(f"series_{n}", {"value": n}) for n in range(MODELS)], preset="light")
        service = Service(store, ServiceOptions())
        for address in ("/healthz", "/metrics", "/models/dynamic?limit=100&offset=5000", "/models/dynamic"):
            size = runner.run(answer_bytes(service, address))
            [seconds] = best_seconds([lambda address=address: runner.run(answer_bytes(service, address))])
            print(f"{address}: {seconds * 1e3:.2f} ms for {size:,} bytes")
        copies = (Path(folder, str(number)) for number in count())
        size = back_up(store.folder, next(copies))
        [seconds] = best_seconds([lambda: back_up(store.folder, next(copies))])
        print(f"backup: {seconds:.2f} s for {size / 1e6:.0f} MB")
