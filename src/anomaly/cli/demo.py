"""The `demo` verb: the service on a temporary store, fed by generated streams."""

import os
import tempfile
import threading
import time
from argparse import Namespace
from functools import partial
from itertools import count

from anomaly.cli.common import lasting
from anomaly.cli.demo_streams import HOSTS, SERVICES, Streams
from anomaly.cli.output import note
from anomaly.errors import AnomalyError
from anomaly.live.incidents import reason_text
from anomaly.live.monitor import Monitor
from anomaly.live.store import Arrival, Store
from anomaly.service.options import ServiceOptions
from anomaly.service.server import Server

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_STEP, _HOST_STEP = 5 * _MINUTE, _MINUTE
_FLEET_TROUBLE = 8 * _MINUTE
# From and to how many seconds ago, and the size.
_PAST_FAULTS = {
    "checkout": [(31 * _HOUR, 31 * _HOUR - _STEP, 0.8), (4 * _STEP, 0, 1.0)],
    "freezer": [(9 * _HOUR, 9 * _HOUR - 3 * _STEP, 1.0)],
    "pump": [(20 * _HOUR, 20 * _HOUR - _STEP, 1.0)],
} | {host: [(_FLEET_TROUBLE, 0, 1.0)] for host in HOSTS[:6]}
_LIVE_STEP, _TICKS_PER_HOST_POINT, _TICKS_BETWEEN_FAULTS = 3, 5, 25


@lasting()
def demo(arguments: Namespace) -> None:
    stop = threading.Event()
    with tempfile.TemporaryDirectory(prefix="anomaly-demo-") as folder, Store(folder) as store:
        server = Server(store, arguments.addr, ServiceOptions(token=os.environ.get("ANOMALY_TOKEN")))
        note(f"the dashboard is listening on {server.url}")
        print(f"Try:  curl -d '{{\"temp\": -5}}' {server.url}/detect_only/freezer", flush=True)
        feeder = threading.Thread(target=_feed, args=(store, stop), daemon=True)
        feeder.start()
        try:
            server.run()
        finally:
            stop.set()
            feeder.join()


def _feed(store: Store, stop: threading.Event) -> None:
    streams = Streams()
    _feed_history(store, streams, stop)
    note("three days of history are in; points now arrive live, with a fault now and then")
    for tick in count(1):
        if stop.wait(_LIVE_STEP):
            return
        turn, phase = divmod(tick, _TICKS_BETWEEN_FAULTS)
        faulty = SERVICES[-turn % len(SERVICES) - 1] if 5 <= phase < 8 else None
        names = SERVICES + HOSTS * (tick % _TICKS_PER_HOST_POINT == 0)
        arrivals = [streams.arrival(name, round(time.time(), 3), name == faulty) for name in names]
        for name, verdict in zip(names, store.ingest_batch(arrivals), strict=True):
            if isinstance(verdict, AnomalyError):  # a visitor may have changed a column's type
                note(f"{name}: {verdict}")
            elif verdict.alert:
                print(f"ALERT {name}: {'; '.join(map(reason_text, verdict.reasons))}", flush=True)


def _feed_history(store: Store, streams: Streams, stop: threading.Event) -> None:
    """In stages, each under a clock of its own, so that only the hosts' trouble is seen to come at once."""
    now = int(time.time())
    ages = {name: range(3 * _DAY, 0, -_STEP) for name in SERVICES}
    ages |= {name: range(2 * _HOUR, 0, -_HOST_STEP) for name in HOSTS}

    def arrival(name: str, age: int) -> Arrival:
        fault = sum(size for start, end, size in _PAST_FAULTS.get(name, []) if start >= age >= end)
        return streams.arrival(name, now - age, fault)

    # The first stage needs nothing compiled, so even a first run shows its models at once.
    for names, until in (SERVICES, 3 * _DAY - 1), (SERVICES, _HOUR), (HOSTS, _FLEET_TROUBLE - 1), (SERVICES + HOSTS, 0):
        with Store(store.folder, clock=partial(float, now - until)) as then:
            for name in names:
                if stop.is_set():
                    return
                due = [age for age in ages[name] if age > until]
                ages[name] = ages[name][len(due) :]
                then.ingest_batch(arrival(name, age) for age in due)
            Monitor(then, ServiceOptions.chance_notices).review()
