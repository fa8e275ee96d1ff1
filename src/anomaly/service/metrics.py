"""`/metrics`, in Prometheus's text format. No series is per model."""

import os
import shutil
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, get_args

from starlette.requests import Request
from starlette.responses import Response

from anomaly import __version__
from anomaly.errors import StoreError
from anomaly.live.incidents import Kind
from anomaly.live.store import Store
from anomaly.service.endpoints import Endpoint
from anomaly.service.health import Health
from anomaly.store import vitals

_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, float("inf"))


class _Family(NamedTuple):
    name: str
    help: str
    samples: dict[str, float]
    """By what follows the name: a suffix, labels, or nothing."""
    type: str = "gauge"

    def text(self) -> str:
        lines = (f"{self.name}{rest} {value}\n" for rest, value in self.samples.items())
        return f"# HELP {self.name} {self.help}\n# TYPE {self.name} {self.type}\n{''.join(lines)}"


class _Timings:
    def __init__(self) -> None:
        self.buckets, self.seconds = [0] * len(_BOUNDS), 0.0
        self.statuses: defaultdict[int, int] = defaultdict(int)


class Metrics:
    def __init__(self, store: Store, health: Health, counts: Counter[str]) -> None:
        self._sessions, self._health, self._counts = store.sessions, health, counts
        self._routes: defaultdict[str, _Timings] = defaultdict(_Timings)
        self._started = time.time()

    def endpoints(self) -> list[Endpoint]:
        return [Endpoint("GET", "/metrics", self.metrics, "Figures for Prometheus", answer="text/plain")]

    def note_request(self, route: str, status: int, seconds: float) -> None:
        timings = self._routes[route]
        timings.buckets[bisect_left(_BOUNDS, seconds)] += 1
        timings.seconds += seconds
        timings.statuses[status] += 1

    def metrics(self, _: Request) -> Response:
        families = *self._of_store(), *self._of_counts(), *self._of_requests(), *self._of_process()
        return Response("".join(family.text() for family in families), media_type="text/plain; version=0.0.4")

    def _of_store(self) -> Iterator[_Family]:
        database, cache, most = self._sessions.database, self._sessions.cache, self._sessions.max_models
        yield _Family("anomaly_store_up", "Whether the store can be used.", {"": int(self._health.is_good())})
        yield _Family("anomaly_cache_bytes", "Memory of the open models.", {"": cache.used_bytes})
        yield _Family("anomaly_cache_limit_bytes", "The budget for open models.", {"": cache.budget_bytes})
        if most is not None:
            yield _Family("anomaly_models_limit", "The most models that the store may hold.", {"": most})
        with suppress(StoreError, OSError):  # the other figures matter most when the store has failed
            held = vitals.contents(database)
            yield _Family("anomaly_models", "Models in the store.", {"": held.models})
            by_kind = {f'{{kind="{kind}"}}': held.open_incidents.get(kind, 0) for kind in get_args(Kind)}
            yield _Family("anomaly_open_incidents", "Incidents that are open.", {**by_kind})
            if database.folder:
                yield _Family("anomaly_store_bytes", "Size of the database and its log.", {"": held.file_bytes})
                free = shutil.disk_usage(database.folder).free
                yield _Family("anomaly_store_free_bytes", "Room left on the store's disk.", {"": free})

    def _of_counts(self) -> Iterator[_Family]:
        by_name: defaultdict[str, dict[str, float]] = defaultdict(dict)
        for key, count in sorted(dict(self._counts).items()):
            name, brace, labels = key.partition("{")
            by_name[name][brace + labels] = count
        for name, samples in by_name.items():
            yield _Family(f"anomaly_{name}_total", f"{name.replace('_', ' ').capitalize()}.", samples, "counter")

    def _of_requests(self) -> Iterator[_Family]:
        answers: dict[str, float] = {}
        times: dict[str, float] = {}
        for route, timings in sorted(dict(self._routes).items()):
            label, below = f'route="{route}"', list(accumulate(timings.buckets.copy()))
            answers |= {f'{{{label},status="{status}"}}': n for status, n in sorted(dict(timings.statuses).items())}
            for bound, n in zip((*_BOUNDS[:-1], "+Inf"), below, strict=True):
                times[f'_bucket{{{label},le="{bound}"}}'] = n
            times |= {f"_sum{{{label}}}": timings.seconds, f"_count{{{label}}}": below[-1]}
        yield _Family("anomaly_requests_total", "Requests answered.", answers, "counter")
        yield _Family("anomaly_request_seconds", "Time from a request's headers to its answer.", times, "histogram")

    def _of_process(self) -> Iterator[_Family]:
        yield _Family("anomaly_build_info", "The release.", {f'{{version="{__version__}"}}': 1})
        yield _Family("process_start_time_seconds", "When the service started, in Unix time.", {"": self._started})
        yield _Family("process_cpu_seconds_total", "Processor time used.", {"": time.process_time()}, "counter")
        with suppress(OSError):  # only Linux has these
            process = Path("/proc/self")
            resident = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            yield _Family("process_resident_memory_bytes", "Resident memory.", {"": resident})
            yield _Family("process_open_fds", "Open files and sockets.", {"": len(list((process / "fd").iterdir()))})
            yield _Family("process_max_fds", "The limit on those.", {"": os.sysconf("SC_OPEN_MAX")})
