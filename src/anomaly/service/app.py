"""The service as an ASGI application."""

from functools import partial
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from anomaly.live.settings import new_settings
from anomaly.live.store import Store
from anomaly.service.file_routes import FileRoutes
from anomaly.service.guard import Guard
from anomaly.service.messages import Refusal, failure, failure_for
from anomaly.service.model_routes import ModelRoutes
from anomaly.service.options import ServiceOptions
from anomaly.service.point_routes import PointRoutes

_PAGES = {
    "/": "modelmanager.html",
    **{f"/{page}.html": f"{page}.html" for page in ("modelmanager", "modeltrainer", "visualize", "anomalies")},
}


class Service:
    """Every error, the router's own included, is answered in one JSON shape."""

    def __init__(self, store: Store, options: ServiceOptions) -> None:
        new_settings(options.new_models)  # a bad --preset or --alpha stops the start, not every request
        data_dir = options.data_dir or (store.folder / "files" if store.folder else None)
        pages = [Route(path, partial(_page, options.webroot, file)) for path, file in _PAGES.items()]
        routes = [*ModelRoutes(store, options.new_models).routes(), *FileRoutes(data_dir).routes(), *pages]
        self._router = Router(routes, redirect_slashes=False)
        self._points = PointRoutes(store, options.new_models)
        self._guard = Guard(options)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._router(scope, receive, send)
            return
        try:
            response = self._guard.refusal(scope)
            if response is None and (judged := self._points.handle(scope, receive)):
                response = await judged
            if response is None:
                scope["app"] = self  # has the router raise its 404 and 405, where it would send plain text
                await self._router(scope, receive, send)
                return
        except HTTPException as error:
            response = failure(error.status_code, f"{error.detail.rstrip('.')}: {scope['method']} {scope['path']}")
            response.headers.update(error.headers or {})
        except Exception as error:
            response = failure_for(error)
        await response(scope, receive, send)


def _page(webroot: Path | None, file: str, _: Request) -> Response:
    if webroot is None:
        raise Refusal(404, "Dashboard is not available (no web root configured)")
    if not (webroot / file).is_file():
        raise Refusal(404, f"File not found: {file}")
    return FileResponse(webroot / file, media_type="text/html")
