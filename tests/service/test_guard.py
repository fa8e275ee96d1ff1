"""These requests only carry headers to the application in this process: no name in them is ever contacted."""

import pytest
from running import InProcess

TOKEN = {"authorization": "Bearer secret"}
LINK = {"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate", "sec-fetch-dest": "document"}


@pytest.fixture
def pump(store):
    return store.model("pump", preset="light")


@pytest.mark.parametrize("header", [None, "Bearer wrong", "Bearer ", "Basic secret", "secret"])
def test_a_missing_or_wrong_token_is_401(store, pump, header):
    headers = {"authorization": header} if header else {}
    response = InProcess(store, token="secret")("GET", "/delete_model/pump", headers=headers)
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
    assert store.names() == ["pump"]


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        ({"host": "other.example"}, "--allowed-host"),
        ({"host": "localhost.other.example:8811"}, "--allowed-host"),
        ({"host": "192.0.2.1:8811"}, "--allowed-host"),
        ({"host": "[::1"}, "--allowed-host"),
        ({"origin": "https://other.example"}, "Cross-site"),
        ({"origin": "http://127.0.0.1:3000"}, "Cross-site"),
        ({"origin": "null"}, "Cross-site"),
        ({"referer": "https://other.example/127.0.0.1:8811"}, "Cross-site"),
        ({"sec-fetch-site": "cross-site"}, "Cross-site"),
        ({"sec-fetch-site": "same-site"}, "Cross-site"),
    ],
)
def test_foreign_hosts_and_sites_are_403(http, store, pump, headers, cause):
    response = http("GET", "/delete_model/pump", headers=headers)
    assert (response.status_code, cause in response.json()["message"]) == (403, True)
    assert store.names() == ["pump"]


@pytest.mark.parametrize(
    ("options", "headers"),
    [
        ({}, {"host": "localhost:8811"}),
        ({}, {"host": "[::1]:8811"}),
        ({}, {"origin": "http://127.0.0.1:8811", "sec-fetch-site": "same-origin"}),
        ({}, {"sec-fetch-site": "none"}),
        ({"token": "secret"}, TOKEN),
        ({"token": "secret"}, TOKEN | {"host": "192.0.2.1:8811"}),
        ({"allowed_hosts": ("proxy.example",)}, {"host": "Proxy.example:443"}),
        ({"allowed_hosts": ("proxy.example",)}, {"origin": "https://proxy.example"}),
    ],
)
def test_our_own_pages_proxies_and_token_holders_are_admitted(store, options, headers):
    assert InProcess(store, **options)("GET", "/models/dynamic", headers=headers).status_code == 200


def test_a_token_does_not_excuse_a_foreign_name(store):
    response = InProcess(store, token="secret")("GET", "/models/dynamic", headers=TOKEN | {"host": "other.example"})
    assert response.status_code == 403


def test_the_ingest_token_only_stores_points(store, pump):
    http, headers = InProcess(store, token="secret", ingest_token="part"), {"authorization": "Bearer part"}
    assert http("POST", "/detect/pump", json={"temp": 1}, headers=headers).status_code == 202
    assert http("POST", "/api/ingest", json={"model": "pump", "point": {"temp": 2}}, headers=headers).status_code == 200
    admitted = {
        (method, path)
        for path, operations in http("GET", "/openapi.json").json()["paths"].items()
        for method, operation in operations.items()
        if "security" in operation
        and http(method, path.replace("{name}", "pump").replace("{id}", "1"), headers=headers).status_code != 403
    }
    assert admitted == {("post", "/detect/{name}"), ("post", "/api/ingest"), ("post", "/api/v1/write")}
    assert len(pump.points()) == 2
    assert http("POST", "/detect/pump", json={"temp": 1}, headers={"authorization": "Bearer"}).status_code == 401


@pytest.mark.parametrize(
    "link",
    [LINK, {"referer": "https://other.example/", "accept": "text/html,*/*"}],
    ids=["with fetch metadata", "over plain HTTP"],
)
def test_a_link_from_another_site_opens_only_what_is_public(store, pump, link):
    for http in (InProcess(store), InProcess(store, token="secret")):
        assert http("GET", "/healthz", headers=link).status_code == 200
        assert http("GET", "/healthz", headers=link | {"host": "other.example"}).status_code == 403
        assert http("GET", "/delete_model/pump", headers=link | TOKEN).status_code == 403
    assert store.names() == ["pump"]


@pytest.mark.parametrize(
    "headers",
    [
        LINK | {"sec-fetch-dest": "iframe"},
        LINK | {"sec-fetch-mode": "cors"},
        {"referer": "https://other.example/", "accept": "image/*"},
        {"origin": "https://other.example", "accept": "text/html"},
    ],
)
def test_another_site_cannot_frame_or_fetch_what_is_public(http, headers):
    assert http("GET", "/healthz", headers=headers).status_code == 403
