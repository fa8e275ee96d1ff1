"""What is decided below the application, on a real service's socket."""

import json
import socket
from contextlib import ExitStack
from http.client import HTTPResponse

import pytest
from running import PATIENCE_SECONDS, json_lines, serving

from anomaly.service.connection import MAX_HEAD_BYTES


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with serving("-s", tmp_path_factory.mktemp("store"), "--preset", "light") as running:
        yield running.client.base_url.port


def exchange(port, *requests):
    """The status and JSON of each answer, on one connection."""
    with socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS) as line:
        for request in requests:
            line.sendall(request)
            with HTTPResponse(line) as answer:
                answer.begin()
                yield answer.status, json.loads(answer.read())


@pytest.mark.parametrize("filling", [b"a", b"a\r\nb: "], ids=["one", "many"])
def test_headers_are_taken_up_to_their_limit_and_refused_there(port, filling):
    endless = (b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nb: " + filling * MAX_HEAD_BYTES)[:MAX_HEAD_BYTES]
    longest = endless[:-4].rpartition(b"a")[0].ljust(MAX_HEAD_BYTES - 4, b"a") + b"\r\n\r\n"
    *taken, (status, error) = exchange(port, longest, longest, endless)
    assert taken == [(200, {"status": "ok"})] * 2
    assert (status, "headers" in error["message"]) == (431, True)


@pytest.mark.parametrize(
    "framing", [b"Content-Length: %d\r\n\r\n%s", b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n"]
)
def test_a_body_that_comes_with_an_offer_of_http_2_is_stored(port, framing):
    body = json_lines({"model": "pump", "point": {"temp": n}} for n in range(3)).encode() + b" " * 3 * MAX_HEAD_BYTES
    offer = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    request = b"POST /api/ingest HTTP/1.1\r\nHost: localhost\r\n" + offer + framing % (len(body), body)
    assert [(status, receipt["accepted"]) for status, receipt in exchange(port, request, request)] == [(200, 3)] * 2


@pytest.mark.parametrize("request_", [b"not HTTP\r\n\r\n", b"CONNECT /healthz HTTP/1.1\r\n\r\n"])
def test_what_is_no_request_to_this_service_gets_an_error_of_the_usual_shape(port, request_):
    [(status, error)] = exchange(port, request_)
    assert (status, error["status"]) == (400, "error")


@pytest.mark.parametrize("hosts", [0, 2])
@pytest.mark.parametrize("offer", [b"", b"Connection: Upgrade\r\nUpgrade: h2c\r\n"], ids=["plain", "upgrade"])
def test_a_request_without_exactly_one_host_is_told_so(port, hosts, offer):
    [(status, error)] = exchange(port, b"GET /healthz HTTP/1.1\r\n" + b"Host: localhost\r\n" * hosts + offer + b"\r\n")
    assert (status, "Host" in error["message"]) == (400, True)


def test_a_probe_in_http_1_0_needs_no_host(port):
    assert list(exchange(port, b"GET /healthz HTTP/1.0\r\n\r\n")) == [(200, {"status": "ok"})]


def test_the_shells_limit_on_open_files_does_not_limit_the_senders():
    resource = pytest.importorskip("resource")
    limits = 64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with ExitStack() as stack:
        running = stack.enter_context(
            serving("-s", ":memory:", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits))
        )
        port = running.client.base_url.port
        for _ in range(100):
            stack.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS))
        assert running.client.get("/healthz").status_code == 200
