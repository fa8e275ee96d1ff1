"""The service as an ASGI application."""

from collections import Counter

from starlette.exceptions import HTTPException
from starlette.routing import Match, Router
from starlette.types import Receive, Scope, Send

from anomaly.live.settings import new_settings
from anomaly.live.store import Store
from anomaly.service.dashboard import Dashboard
from anomaly.service.file_routes import FileRoutes
from anomaly.service.guard import Guard
from anomaly.service.incident_routes import IncidentRoutes
from anomaly.service.messages import failure, failure_for
from anomaly.service.model_routes import ModelRoutes
from anomaly.service.options import ServiceOptions
from anomaly.service.point_routes import PointRoutes


class Service:
    """Every error, the router's own included, is answered in one JSON shape."""

    def __init__(self, store: Store, options: ServiceOptions) -> None:
        new_settings(options.new_models)  # a bad --preset or --alpha stops the start, not every request
        data_dir = options.data_dir or (store.folder / "files" if store.folder else None)
        self.counts: Counter[str] = Counter()
        self._points = PointRoutes(store, options, self.counts)
        groups = self._points, IncidentRoutes(store), Dashboard(store, options)
        self._access = [(endpoint.route(), endpoint.access) for group in groups for endpoint in group.endpoints()]
        routes = [route for route, _ in self._access]
        routes += [*ModelRoutes(store, options.new_models).routes(), *FileRoutes(data_dir).routes()]
        self._router = Router(routes, redirect_slashes=False)
        self._guard = Guard(options, self._access_of)

    def _access_of(self, scope: Scope) -> str:
        if scope["method"] == "POST" and scope["path"].startswith("/detect/"):  # found without the router
            return "ingest"
        return next((access for route, access in self._access if route.matches(scope)[0] is Match.FULL), "full")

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
