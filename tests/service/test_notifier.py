import json
import re
import shutil
import socket
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

import msgspec
import pytest
from running import PATIENCE_SECONDS, noise, until

from anomaly import SettingError, Store, StoreError
from anomaly.live.incidents import Incident, Notice
from anomaly.live.store import Arrival
from anomaly.service.courier import Courier, Pace
from anomaly.service.notice_forms import NoticeForms
from anomaly.service.notifier import Notifier
from anomaly.service.options import ServiceOptions
from anomaly.service.webhooks import Webhook
from anomaly.store import deliveries, incidents

QUICK = Pace(tick=0.01, timeout=PATIENCE_SECONDS, resend=0.05)
INCIDENT = Incident(7, "anomaly", "open", "pump", {}, "temp is 90", 1.7e9, 1.7e9, None, 1, 1e-9, [], None, None, True)
ODD_LABELS = {"__name__": "up", "job": "db", "model": "x", "a.b": "1", "a-b": "2", "9é": "ü", "": "e", "blank": ""}


class Receiver(BaseHTTPRequestHandler):
    """Gives the server's `answers` in turn, and then 200. An answer is a status and headers, or "trickle"."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.answers.pop(0) if self.server.answers else (200, {})
        self.server.posts.append((self.path, self.headers, body))
        if answer == "trickle":
            with suppress(OSError):
                while self.wfile.write(b"H"):
                    time.sleep(0.01)
            return
        self.send_response_only(answer[0])
        for name, value in answer[1].items():
            self.send_header(name, value)
        self.end_headers()


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.answers, server.posts, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def dead():
    """The address of a port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def ids(receiver):
    return [body["id"] for _, _, body in receiver.posts]


def add_notices(store, number=1, age=0):
    with store.sessions.database.writing() as connection:
        for _ in range(number):
            incidents.add_notice(connection, "closed", time.time() - age, msgspec.json.encode(INCIDENT))


def notifier(store, *webhooks, counts=None, **options):
    return Notifier(store, ServiceOptions(webhooks=webhooks, **options), Counter() if counts is None else counts, QUICK)


@contextmanager
def courier_to(store, url, form="json", **pace):
    """One that the test steps, at the real pace."""
    counts, pace = Counter(), Pace(timeout=PATIENCE_SECONDS, **pace)
    courier = Courier(store, Webhook(form, url, 1), NoticeForms(None), counts, pace, threading.Event())
    try:
        yield courier, counts
    finally:
        courier.release()


def shaped(form, public_url=None, **changes):
    notice = Notice(1, "opened", 1.7e9, msgspec.structs.replace(INCIDENT, **changes))
    return json.loads(NoticeForms(public_url).body(form, notice, 1.7e9 + 60))


def feed(store, count, spike=None, labels=None):
    temps = [each["temp"] for each in noise(count)] + [spike] * (spike is not None)
    store.ingest_batch([Arrival("pump", {"temp": temp}, labels=labels) for temp in temps], preset="light")


def test_an_incident_reaches_a_webhook_when_it_opens_and_when_it_closes(store, receiver):
    address = receiver.url.replace("//", "//me:p%40ss@") + "/hook?key=1"
    with notifier(store, ("json", address), public_url="https://example.org/a/"):
        feed(store, 250, spike=900)
        until(lambda: receiver.posts)
        feed(store, 40)
        until(lambda: len(receiver.posts) == 2)
    (path, headers, opened), (_, _, closed) = receiver.posts
    assert (path, headers["Content-Type"]) == ("/hook?key=1", "application/json")
    assert headers["Authorization"] == "Basic bWU6cEBzcw=="
    assert (opened["event"], closed["event"], closed["title"]) == ("opened", "closed", "Closed: Anomaly in pump")
    assert opened["url"] == "https://example.org/a/anomalies.html?model=pump&incident=1"
    assert closed["incident"] == msgspec.to_builtins(store.incident(1))


def test_reviews_go_on_with_no_webhook_and_through_errors_that_are_logged_once(store, caplog):
    counts = Counter()
    feed(store, 250, spike=900)
    with ExitStack() as trouble:
        trouble.enter_context(patch.object(store.sessions.database, "writing", side_effect=StoreError("disk is full")))
        with notifier(store, counts=counts):
            until(lambda: counts["notifier_errors"] >= 3)
            trouble.close()
            until(store.notices)
    assert caplog.text.count("disk is full") == 1


@pytest.mark.parametrize(("steps", "silences"), [([3600, 1, 1], 0), ([3600] + [5] * 7, 1)])
def test_time_in_which_the_service_stood_still_makes_no_silence(store, monkeypatch, steps, silences):
    now, steps = [time.time()], list(steps)
    monkeypatch.setattr(store.sessions, "clock", lambda: now[0])
    for _ in range(12):
        now[0] += 1
        feed(store, 1)

    def pass_time(_):
        if not steps:
            return True
        now[0] += steps.pop(0)
        return False

    reviewer = notifier(store)
    monkeypatch.setattr(reviewer._stopping, "wait", pass_time)
    reviewer._review()
    assert store.incidents(kind="silence").total == silences


def test_a_new_target_gets_no_backlog_and_a_known_one_resumes_after_a_restart(tmp_path, receiver):
    with Store(tmp_path) as store:
        add_notices(store, 2)
        with notifier(store, ("json", receiver.url)):
            pass
        add_notices(store, 3)
    key = Webhook("json", receiver.url, 1).key
    for last in (5, 6):
        with Store(tmp_path) as store:
            with notifier(store, ("json", receiver.url)):
                until(lambda store=store, last=last: saved_place(store, key) == last)
            add_notices(store)
    assert ids(receiver) == [3, 4, 5, 6]


def saved_place(store, key):
    with store.sessions.database.reading() as connection:
        return deliveries.cursor(connection, key)


@pytest.mark.parametrize("status", [503, 401, 404])
def test_a_failure_is_retried_in_order_with_a_growing_wait(store, receiver, status):
    receiver.answers += [(status, {})] * 8
    with courier_to(store, receiver.url) as (courier, counts):
        add_notices(store, 2)
        assert [courier.step() for _ in range(11)] == [1, 2, 4, 8, 16, 32, 60, 60, 0, 0, 1]
    assert ids(receiver) == [1] * 9 + [2]
    assert +counts == {'notices_sent{target="json-1"}': 2, 'webhook_failures{target="json-1"}': 8}


def test_retry_after_is_honoured_as_seconds_or_as_a_date_within_reason(store, receiver):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=1800), usegmt=True)
    receiver.answers += [(429, {"Retry-After": wait}) for wait in ("90", "9" * 500, "soon", date)]
    with courier_to(store, receiver.url, "slack") as (courier, _):
        add_notices(store)
        assert [courier.step() for _ in range(5)] == [90, 3600, 4, pytest.approx(1800, abs=PATIENCE_SECONDS), 1]


@pytest.mark.parametrize(("status", "tries"), [(400, 1), (410, 1), (307, 1), (403, 6)])
def test_what_is_refused_or_redirected_is_dropped_and_the_next_goes_on(store, receiver, caplog, status, tries):
    receiver.answers += [(status, {"Location": f"{receiver.url}/elsewhere"})] * tries
    with courier_to(store, receiver.url) as (courier, counts):
        add_notices(store, 2)
        for _ in range(8):
            courier.step()
    assert ids(receiver) == [1] * tries + [2] and {path for path, _, _ in receiver.posts} == {"/"}
    assert counts['notices_dropped{target="json-1",cause="refused"}'] == 1 and f"HTTP {status}" in caplog.text


def test_notices_that_are_too_many_or_too_old_are_counted_and_logged(store, receiver, caplog):
    with courier_to(store, receiver.url) as (courier, counts), patch.object(incidents, "KEPT_NOTICES", 151):
        add_notices(store, 160, age=90_000)
        add_notices(store)
        courier.step()
    assert ids(receiver) == [161] and re.findall(r"lost (\d+)", caplog.text) == ["10", "150"]
    assert [counts[f'notices_dropped{{target="json-1",cause="too_{why}"}}'] for why in ("many", "old")] == [10, 150]


def test_a_full_disk_does_not_repeat_a_notice(store, receiver):
    counts = Counter()
    with patch.object(deliveries, "advance", side_effect=StoreError("disk is full")):
        with notifier(store, ("json", receiver.url), counts=counts):
            add_notices(store, 2)
            until(lambda: len(receiver.posts) >= 2 and counts["notifier_errors"] > 5)
        assert ids(receiver) == [1, 2]


def test_a_dead_and_a_stuck_target_hold_up_neither_another_nor_ingest_nor_the_stop(store, receiver, dead):
    receiver.answers.append("trickle")
    with notifier(store, ("json", dead), ("json", f"{receiver.url}/a"), ("json", f"{receiver.url}/b")):
        add_notices(store, 3)
        until(lambda: len(receiver.posts) == 4)
        feed(store, 5)
    assert sorted(ids(receiver)) == [1, 1, 2, 3]
    until(lambda: not any(thread.name.startswith("anomaly-json") for thread in threading.enumerate()))


def test_an_answer_that_trickles_in_for_ever_times_out(receiver):
    receiver.answers.append("trickle")
    assert Webhook("json", receiver.url, 1).post(b"{}", 0.2).status is None


def test_of_two_services_one_sends_and_the_other_takes_over(store, receiver):
    with Store(store.folder) as other, courier_to(other, receiver.url) as (second, _):
        with courier_to(store, receiver.url) as (first, _):
            add_notices(store, 2)
            first.step(), second.step(), first.save()
            assert ids(receiver) == [1]
        second.step(), second.step()
    assert ids(receiver) == [1, 2]


def test_no_part_of_an_address_shows_in_logs_counts_or_the_store(store, dead, caplog):
    counts, address = Counter(), dead.replace("//", "//hunter2:hunter2@") + "/hunter2"
    with notifier(store, ("slack", address), counts=counts):
        add_notices(store)
        until(lambda: "slack-1 failed" in caplog.text)
    files = "".join(path.name + path.read_text("latin-1") for path in store.folder.iterdir() if path.is_file())
    assert not re.search(r"hunter2|127\.0\.0\.1", caplog.text + repr(counts) + files)


@pytest.mark.parametrize(
    "address",
    [
        "hunter2",
        "ftp://h/hunter2",
        "http:///hunter2",
        "http://me:hunter2/",
        "http://h/hunter2\n",
        "http://[hunter2",
        "http://me:12#hunter2@h/",
        "http://a..hunter2/",
    ],
)
def test_a_bad_address_stops_the_start_and_is_not_quoted(store, address):
    with pytest.raises(SettingError, match="webhook json-1") as refusal:
        notifier(store, ("json", address))
    assert "hunter2" not in str(refusal.value) and refusal.value.__context__ is None


@pytest.mark.parametrize(
    "options", [{"public_url": "example.org"}, {"public_url": "http://me:pw@h"}, {"chance_notices": float("nan")}]
)
def test_other_bad_options_stop_the_start(store, options):
    with pytest.raises(SettingError, match=next(iter(options)).replace("_", "-")):
        notifier(store, **options)


def test_users_text_is_plain_to_slack_and_within_its_limits():
    text = "<!channel> <https://example.org|click> *bold* @here :tada: &"
    message = shaped("slack", "https://example.org", summary=text, labels={text: "😀<" * 4000})
    section, context = message["blocks"]
    *plain, link = section["text"], *context["elements"]
    assert (message["text"], message["mrkdwn"]) == ("Anomaly in pump", False)
    assert link["text"] == "<https://example.org/anomalies.html?model=pump&amp;incident=7|Open the dashboard>"
    assert plain[0]["text"].endswith("&lt;!channel&gt; &lt;https://example.org|click&gt; *bold* @here :tada: &amp;")
    for each in plain:
        assert (each["type"], each["emoji"]) == ("plain_text", False)
        assert not re.search(r"[<>]|&(?!lt;|gt;|amp;)", each["text"]) and len(each["text"].encode("utf-16-le")) <= 6000


def test_a_fleet_incident_links_to_the_overview():
    [alert] = shaped("alertmanager", "http://example.org:8811", kind="fleet", model=None)
    assert alert["generatorURL"] == "http://example.org:8811/?incident=7"
    assert alert["labels"] == {"alertname": "FleetIncident", "incident": "7"}


def test_an_alert_from_a_sender_whose_clock_is_ahead_still_ends_now():
    [alert] = shaped("alertmanager", opened=1.7e9 + 500, closed=1.7e9 + 900)
    assert alert["startsAt"] == alert["endsAt"] == "2023-11-14T22:14:20Z"


@pytest.mark.parametrize("given", ["/am", "/am/", "/am/api/v2", "/am/api/v2/alerts/"])
def test_alertmanager_takes_its_base_address_or_the_whole_path(receiver, given):
    Webhook("alertmanager", receiver.url + given, 1).post(b"[]", PATIENCE_SECONDS)
    assert receiver.posts[0][0] == "/am/api/v2/alerts"


def test_an_open_alert_is_sent_again_with_the_same_labels_and_a_later_end(store, receiver):
    with notifier(store, ("alertmanager", receiver.url)):
        feed(store, 250, spike=900, labels={"job": "db"})
        until(lambda: len(receiver.posts) >= 3)
    alerts = [alert for _, _, [alert] in receiver.posts]
    labels = {"alertname": "Anomaly", "incident": "1", "model": "pump", "job": "db"}
    assert all(each["labels"] == labels for each in alerts)
    assert (
        datetime.now(UTC) < datetime.fromisoformat(alerts[0]["endsAt"]) < datetime.fromisoformat(alerts[-1]["endsAt"])
    )


def test_a_resolved_alert_is_sent_again_for_five_minutes_unless_it_fires_again(receiver):
    def sent_after(event, seconds):
        incident = msgspec.structs.replace(INCIDENT, closed=1.7e9 if event == "closed" else None)
        with store.sessions.database.writing() as connection:
            incidents.add_notice(connection, event, clock[0], msgspec.json.encode(incident))
        courier.step()
        clock[0] += seconds
        receiver.posts.clear()
        courier.step()
        return [alert["endsAt"] for _, _, alerts in receiver.posts for alert in alerts]

    clock = [1.7e9]
    with (
        Store(":memory:", clock=lambda: clock[0]) as store,
        courier_to(store, receiver.url, "alertmanager", resend=0) as (courier, _),
    ):
        assert sent_after("closed", 290) == ["2023-11-14T22:13:20Z"]
        assert sent_after("opened", 0) == []
        assert sent_after("closed", 310) == []


@pytest.fixture
def alertmanager(tmp_path, receiver):
    """The real one, which passes what it is told on to `receiver`."""
    if not (program := shutil.which("prometheus-alertmanager")):
        pytest.skip("Debian's prometheus-alertmanager is not installed")
    route = {"receiver": "test", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
    config = {"route": route, "receivers": [{"name": "test", "webhook_configs": [{"url": receiver.url}]}]}
    (tmp_path / "config.yml").write_text(json.dumps(config))
    flags = ["--config.file=config.yml", "--storage.path=.", "--web.listen-address=127.0.0.1:0"]
    log = tmp_path / "log"
    with (
        log.open("w") as file,
        subprocess.Popen([program, *flags, "--cluster.listen-address="], cwd=tmp_path, stderr=file) as process,
    ):
        try:
            yield "http://" + until(lambda: re.search(r"Listening on.*?(127\.0\.0\.1:[1-9]\d*)\s", log.read_text()))[1]
        finally:
            process.kill()


def test_the_real_alertmanager_fires_and_resolves_an_incident(store, receiver, alertmanager):
    counts = Counter()
    with notifier(store, ("alertmanager", alertmanager), counts=counts, public_url="http://example.org"):
        feed(store, 250, spike=900, labels=ODD_LABELS)
        until(lambda: receiver.posts)
        feed(store, 40)
        until(lambda: receiver.posts[-1][2]["status"] == "resolved")
    [fired], [resolved] = receiver.posts[0][2]["alerts"], receiver.posts[-1][2]["alerts"]
    assert (fired["status"], fired["fingerprint"]) == ("firing", resolved["fingerprint"])
    assert fired["labels"] == {"alertname": "Anomaly", "incident": "1", "model": "pump", "exported_model": "x"} | {
        "metric": "up",
        "job": "db",
        "a_b": "2",
        "exported_a_b": "1",
        "label_9_": "ü",
        "label_": "e",
    }
    assert fired["annotations"]["description"].startswith("temp is 900")
    assert counts['webhook_failures{target="alertmanager-1"}'] == 0
