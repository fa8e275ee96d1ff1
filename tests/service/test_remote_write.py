"""The remote-write receiver, under requests that are made by hand."""

import asyncio
import hashlib
import math
import random
import time

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from remote_writing import (
    COUNTER,
    GAUGE,
    GAUGE_HISTOGRAM,
    HEADERS,
    HISTOGRAM,
    STALE,
    SUMMARY,
    field,
    label,
    metadata,
    sample,
    series,
    snappy,
    varint,
)
from running import START

from anomaly import Store
from anomaly.live.monitor import Monitor
from anomaly.service.app import Service
from anomaly.service.options import ServiceOptions


class Receiver:
    def __init__(self, store, **options):
        self.store, service = store, Service(store, ServiceOptions(**options))
        self.counts = service.counts
        self._client = httpx.AsyncClient(transport=httpx.ASGITransport(service), base_url="http://localhost")

    def post(self, body, **headers):
        return asyncio.run(self._client.post("/api/v1/write", content=body, headers=HEADERS | headers))

    def write(self, *parts):
        answer = self.post(snappy(b"".join(parts)))
        assert (answer.status_code, answer.content) == (204, b"")

    def refused(self):
        return {key.split('"')[1]: n for key, n in self.counts.items() if n and key.startswith("points_refused")}

    def models(self):
        return {self.store.model(name).metadata()["labels"]["__name__"]: name for name in self.store.names()}

    def values(self, metric):
        return [point["value"] for point in self.store.model(self.models()[metric]).points()]

    def types(self):
        described = {metric: self.store.model(name).metadata() for metric, name in self.models().items()}
        return {metric: each["settings"]["column_types"]["value"] for metric, each in described.items()}


@pytest.fixture
def receiver(store):
    return Receiver(store)


def test_a_series_becomes_a_light_model_named_by_its_labels_in_any_order(store):
    receiver = Receiver(store, new_models={"preset": "classic", "alpha": 0.01})
    receiver.write(series("job:load", (START + 0.25, 1.5), job="db", zone="é"))
    receiver.write(series("job:load", (START + 10, 2.5), zone="é", empty="", job="db"))
    name = "job_load_" + hashlib.sha256('{"__name__":"job:load","job":"db","zone":"é"}'.encode()).hexdigest()[:16]
    assert store.names() == [name]
    described = store.model(name).metadata()
    assert described["labels"] == {"__name__": "job:load", "job": "db", "zone": "é"}
    assert (described["settings"]["preset"], described["settings"]["alpha"]) == ("light", 0.01)
    assert store.model(name).points() == [
        {"timestamp": START + 0.25, "value": 1.5},
        {"timestamp": START + 10, "value": 2.5},
    ]


def test_names_that_clean_alike_or_are_long_stay_apart(receiver, store):
    metrics = ["a.b", "a:b", "a_b", "x" * 400 + "1", "x" * 400 + "2", "温度"]
    receiver.write(*(series(metric, (START, 1)) for metric in metrics), field(1, label("job", "a") + sample(START, 1)))
    assert len(store.names()) == 7
    assert max(map(len, store.names())) == 255


def test_a_batch_that_is_sent_again_is_stored_once_even_after_a_restart(receiver, store):
    batch = [series(f"m{n}", (START, n), (START + 10, n + 1)) for n in range(130)]
    receiver.write(*batch[:70])
    receiver.write(*batch, *batch)
    again = Receiver(store)
    again.write(*batch)
    assert {store.model(name).metadata()["n_points_seen"] for name in store.names()} == {2}
    assert (receiver.counts["points"], receiver.refused()) == (260, {"not_newer": 400})
    assert (again.counts["points"], again.refused()) == (0, {"not_newer": 260})


def test_bad_samples_and_series_are_counted_and_spoil_nothing_else(receiver, caplog):
    bad_values = [(START + n, value) for n, value in enumerate([math.nan, math.inf, -math.inf] * 100, 1)]
    bad_times = [(time.time() + 7200, 9), (9e15, 9), (-5, 9)]
    receiver.write(
        series("good", (START, 1), *bad_values, *bad_times, (START + 500, 2)),
        series("only_nan", (START, math.nan)),
        series("native", more=field(4, b"\x08\x01") * 2),
        series("not_text", (START, 1), job=b"\xff"),
        series("twice", (START, 1), more=label("__name__", "again")),
        series("wide", (START, 1), **{f"label{n}": "x" for n in range(64)}),
        series("long", (START, 1), job="x" * 9000),
        field(1, sample(START, 1)),
        field(1, b"\x0a\xff"),
        field(3, b"\x12\xff"),
        series("last", (START, 3), more=field(3, b"an exemplar")),
    )
    assert (list(receiver.models()), receiver.values("good"), receiver.values("last")) == (
        ["good", "last"],
        [1, 2],
        [3],
    )
    assert receiver.refused() == {"not_finite": 301, "bad_time": 3, "native_histogram": 2, "bad_series": 6}
    assert sorted(record.args[1] for record in caplog.records) == sorted(receiver.refused())


def test_series_past_the_cap_are_counted_and_the_others_go_on(caplog):
    with Store(":memory:", max_models=2) as store:
        receiver = Receiver(store)
        for second in range(2):
            receiver.write(*(series(metric, (START + second, second)) for metric in "abcde"))
        assert (receiver.values("b"), receiver.refused()) == ([0, 1], {"too_many_models": 6})
    [logged] = caplog.messages
    assert "--max-models" in logged


def test_a_stale_marker_ends_a_series_quietly_where_a_silent_one_is_an_incident():
    now = [START]
    with Store(":memory:", clock=lambda: now[0]) as store:
        receiver, monitor = Receiver(store), Monitor(store, 10)
        for _ in range(12):
            now[0] += 10
            receiver.write(*(series(metric, (now[0], 1)) for metric in ("ended", "silent", "back")))
        receiver.write(
            *(series(metric, (now[0] + 1, STALE)) for metric in ("ended", "unknown", "back")),
            series("back", (now[0] + 2, 1)),
        )
        now[0] += 600
        monitor.review()
        assert {each.labels["__name__"] for each in store.incidents(kind="silence").incidents} == {"silent", "back"}
        assert (len(receiver.values("ended")), len(store.names())) == (12, 3)
        assert (receiver.refused(), receiver.counts["series_ended"]) == ({}, 1)


def test_a_counters_reset_is_no_anomaly_but_its_leap_is_and_so_is_a_rising_gauges_fall(receiver, store):
    draw, total, samples = random.Random(1).gauss, 1e6, []
    for n in range(400):
        total = 0.0 if n == 200 else total + draw(100, 5) + 400 * (n == 300)
        samples.append((START + 10 * n, total))
    receiver.write(*(series(metric, *samples) for metric in ("sent_total", "sent_count", "disk_bytes")))
    flagged = {
        metric: [n for n, verdict in enumerate(store.model(name).verdicts()) if verdict]
        for metric, name in receiver.models().items()
    }
    assert (flagged["sent_total"][0], flagged["sent_count"][0], flagged["disk_bytes"][0]) == (300, 300, 200)
    assert receiver.counts["flags"] == sum(map(len, flagged.values())) >= receiver.counts["alerts"] >= 3


@pytest.mark.parametrize("metadata_first", [True, False])
def test_metadata_overrules_the_suffix_whenever_it_comes(receiver, metadata_first):
    families = {"sent": COUNTER, "ram_total": GAUGE, "jobs_count": GAUGE, "wait": HISTOGRAM, "gc": SUMMARY}
    told = [metadata(*each) for each in (*families.items(), ("queue", GAUGE_HISTOGRAM), ("sent_total", 0))]
    told += [metadata("heap", COUNTER), metadata("heap", GAUGE), metadata("heap", COUNTER)]
    counters = ["sent", "sent_total", "wait_count", "wait_sum", "wait_bucket", "gc_count", "heap_total"]
    gauges = ["sent_a", "ram_total", "jobs_count", "gc", "queue_bucket", "heap"]
    samples = [series(metric, (START, 1)) for metric in counters + gauges]
    for parts in (told, samples) if metadata_first else (samples, told):
        receiver.write(*parts)
    assert receiver.types() == dict.fromkeys(counters, "counter") | dict.fromkeys(gauges, "gauge")
    assert receiver.values("sent") == [1]


def test_whole_requests_that_cannot_be_read_are_refused_for_good(store):
    receiver, good = Receiver(store, max_body_bytes=1 << 20), snappy(series("up", (START, 1)))
    version_two = "application/x-protobuf;proto=io.prometheus.write.v2.Request"
    for body, headers, status, cause in (
        (good, {"content-type": version_two}, 415, "1.0"),
        (good, {"content-encoding": "zstd"}, 415, "snappy"),
        (good[:-3], {}, 400, "Snappy"),
        (b"", {}, 400, "Snappy"),
        (snappy(b"\x0a\xff"), {}, 400, "WriteRequest"),
        (varint(2**32 - 1) + b"\0a", {}, 413, "decompressed"),
        (bytes(2 << 20), {}, 413, "1048576"),
        (snappy(field(1, b"") * 100_001), {}, 413, "100,000"),
    ):
        answer = receiver.post(body, **headers)
        assert (answer.status_code, cause in answer.json()["message"]) == (status, True)
    assert store.names() == []
    assert [receiver.counts[f'requests_refused{{cause="{cause}"}}'] for cause in ("invalid", "too_large")] == [5, 3]
    receiver.write()
    named = {"content-type": "application/x-protobuf; proto=prometheus.WriteRequest"}
    assert receiver.post(good, **named).status_code == 204


def test_a_damaged_request_is_never_the_services_fault():
    whole = series("up_total", (START, 1), (START + 1, 1e308), job="a") + metadata("up_total", GAUGE)
    with Store(":memory:") as store:
        receiver = Receiver(store)

        @settings(max_examples=150, deadline=None, derandomize=True, database=None)
        @given(st.integers(0, len(whole)), st.binary(min_size=1, max_size=3))
        def check(at, noise):
            assert receiver.post(snappy(whole[:at] + noise + whole[at + len(noise) :])).status_code in (204, 400)

        check()


def test_extreme_values_and_gaps_fail_no_batch_which_a_sender_would_repeat_for_ever(receiver):
    draw, extremes = random.Random(0), [0.0, -0.0, 5e-324, 1.0, 2.0**63, 1.7e308, -1.7e308]
    times = [0.001, *(1e9 + n / 1000 for n in range(100)), *range(START, START + 10**7, 10**5)]
    for metric in ("wild", "wild_total", "wild_count"):
        receiver.write(series(metric, *((each, draw.choice(extremes)) for each in times)))
        receiver.write(series(f"late_{metric}", *((each, 1.7e308 * (each > START)) for each in times)))
    assert (receiver.counts["points"], receiver.refused()) == (6 * len(times), {})
