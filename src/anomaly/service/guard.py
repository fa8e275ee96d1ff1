"""Who may call: the checks on host, site and token that come before every route."""

import hmac
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import Scope

from anomaly.service.messages import failure
from anomaly.service.options import ServiceOptions, ip_address, is_loopback


class Guard:
    """`access_of` gives the `access` of a request's endpoint. It is not asked about a holder of the full token."""

    def __init__(self, options: ServiceOptions, access_of: Callable[[Scope], str]) -> None:
        self._access_of = access_of
        self._ingest_token = options.ingest_token.encode() if options.ingest_token else None
        self._token = options.token.encode() if options.token else None
        self._allowed = {_host_name(host) for host in options.allowed_hosts}
        self._host_is_ours = lru_cache(64)(self._check_host)

    def refusal(self, scope: Scope) -> Response | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        host = headers.get(b"host", b"localhost")
        if not self._host_is_ours(host):
            return failure(403, "The Host header is not this service's; admit a proxy with --allowed-host.")
        if self._is_cross_site(headers, host) and not (
            scope["method"] == "GET" and _follows_a_link(headers) and self._access_of(scope) == "public"
        ):
            return failure(403, "Cross-site browser requests are refused.")
        if self._token is None:
            return None
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        token = token.strip() if scheme.lower() == b"bearer" else b""
        if hmac.compare_digest(token, self._token) or (access := self._access_of(scope)) == "public":
            return None
        if self._ingest_token and hmac.compare_digest(token, self._ingest_token):
            return None if access == "ingest" else failure(403, "The ingest token may only store points.")
        refusal = failure(401, "A valid token is needed: send the header 'Authorization: Bearer <token>'.")
        refusal.headers["WWW-Authenticate"] = "Bearer"
        return refusal

    def _check_host(self, header: bytes) -> bool:
        """A foreign name may be a web page's own, pointed at us. A bare address cannot be."""
        name = _host_name(header.decode("latin-1"))
        return is_loopback(name) or name in self._allowed or bool(self._token and ip_address(name))

    def _is_cross_site(self, headers: dict[bytes, bytes], host: bytes) -> bool:
        if headers.get(b"sec-fetch-site") not in (None, b"same-origin", b"none"):
            return True
        source = headers.get(b"origin") or headers.get(b"referer")
        if source is None:
            return False
        site = source.partition(b"://")[2].partition(b"/")[0].lower()
        name = _host_name(site.decode("latin-1"))
        # Behind a proxy the page's address is the proxy's, and Host may be ours.
        return site != host.lower() and (name not in self._allowed or is_loopback(name) or not name)


def _follows_a_link(headers: dict[bytes, bytes]) -> bool:
    if b"sec-fetch-site" in headers:
        return (headers.get(b"sec-fetch-mode"), headers.get(b"sec-fetch-dest")) == (b"navigate", b"document")
    # Over plain HTTP, browsers send those headers only to loopback.
    return b"origin" not in headers and headers.get(b"accept", b"").startswith(b"text/html")


def _host_name(address: str) -> str:
    try:
        return urlsplit(address if "://" in address else f"//{address}").hostname or ""
    except ValueError:
        return ""
