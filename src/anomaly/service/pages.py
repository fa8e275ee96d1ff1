"""The dashboard's files: the packaged ones, or the pages of a web root."""

import gzip
import hashlib
import re
from base64 import b64encode
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response

from anomaly.charts.page import POLICY as REPORT_POLICY
from anomaly.service.endpoints import Endpoint
from anomaly.service.messages import Refusal
from anomaly.service.options import ServiceOptions

_FOLDER = files("anomaly.service") / "static"
_PAGES = ("modelmanager.html", "modeltrainer.html", "visualize.html", "anomalies.html", "report.html")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_PLOTLY, _FRAME = "plotly.js", "frame.html"
_PLOTLY_STYLES = re.compile(rb'createElement\("style"\);[^`]{0,200}textContent=`([^`]*)`')
# A report has inline scripts, so it runs with no origin and no network.
_FRAME_POLICY = f"{REPORT_POLICY}; sandbox allow-scripts; form-action 'none'; frame-ancestors 'self'"


class Pages:
    """They hold no data, so they need no token."""

    def __init__(self, options: ServiceOptions) -> None:
        self._enabled, self._webroot = options.dashboard, options.webroot

    def endpoints(self) -> list[Endpoint]:
        pages = {"/": _PAGES[0] if self._webroot else "overview.html"} | {f"/{page}": page for page in _PAGES}
        public = partial(Endpoint, "GET", access="public")
        return [
            *(public(path, partial(self._page, file), "A page", answer="text/html") for path, file in pages.items()),
            public("/dashboard/{file}", self._asset, "A script or style of the pages", answer="*/*"),
        ]

    def _page(self, file: str, request: Request) -> Response:
        self._check_enabled()
        if self._webroot is None:
            return _packaged(file, request)
        if not (self._webroot / file).is_file():
            raise _not_found(file)
        return FileResponse(self._webroot / file, media_type="text/html")

    def _asset(self, request: Request) -> Response:
        self._check_enabled()
        file = request.path_params["file"]
        if file not in _asset_names():
            raise _not_found(file)
        return _packaged(file, request)

    def _check_enabled(self) -> None:
        if not self._enabled:
            raise Refusal(404, "Dashboard is not available (no web root configured)")


def _not_found(file: str) -> Refusal:
    return Refusal(404, f"File not found: {file}")


@cache
def _asset_names() -> set[str]:
    return {_PLOTLY, _FRAME, *(each.name for each in _FOLDER.iterdir() if each.name.endswith((".js", ".css", ".svg")))}


def _content(file: str) -> bytes:
    return (files("plotly") / "package_data" / "plotly.min.js" if file == _PLOTLY else _FOLDER / file).read_bytes()


@cache
def _policy() -> str:
    """Nothing inline is admitted but the style elements that Plotly adds: its own text, and an empty one."""
    styles = b"", *_PLOTLY_STYLES.findall(_content(_PLOTLY))
    hashes = " ".join(f"'sha256-{b64encode(hashlib.sha256(style).digest()).decode()}'" for style in styles)
    return (
        f"default-src 'none'; script-src 'self'; style-src 'self' {hashes}; img-src 'self'; connect-src 'self'; "
        "frame-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )


@cache
def _compressed(file: str) -> tuple[bytes, str]:
    """With its entity tag."""
    content = _content(file)
    return gzip.compress(content, 4), f'W/"{hashlib.blake2b(content, digest_size=12).hexdigest()}"'


def _packaged(file: str, request: Request) -> Response:
    content, tag = _compressed(file)
    headers = {
        "ETag": tag,
        "Cache-Control": "no-cache",  # kept, and asked about by its tag, so that an upgrade shows at once
        "Vary": "Accept-Encoding",
        "Content-Security-Policy": _FRAME_POLICY if file == _FRAME else _policy(),
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
    }
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers=headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        headers["Content-Encoding"] = "gzip"
    else:
        content = gzip.decompress(content)
    return Response(content, headers=headers, media_type=_TYPES[Path(file).suffix])
