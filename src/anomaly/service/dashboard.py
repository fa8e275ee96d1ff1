"""The dashboard's pages, and the routes that feed them."""

from functools import partial
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response

from anomaly.live.store import Store
from anomaly.service.endpoints import Endpoint
from anomaly.service.messages import Refusal
from anomaly.service.options import ServiceOptions

_PAGES = {
    "/": "modelmanager.html",
    **{f"/{page}.html": f"{page}.html" for page in ("modelmanager", "modeltrainer", "visualize", "anomalies")},
}


class Dashboard:
    def __init__(self, store: Store, options: ServiceOptions) -> None:
        self._options = options

    def endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("GET", path, partial(_page, self._options.webroot, file), "A page", answer="text/html")
            for path, file in _PAGES.items()
        ]


def _page(webroot: Path | None, file: str, _: Request) -> Response:
    if webroot is None:
        raise Refusal(404, "Dashboard is not available (no web root configured)")
    if not (webroot / file).is_file():
        raise Refusal(404, f"File not found: {file}")
    return FileResponse(webroot / file, media_type="text/html")
