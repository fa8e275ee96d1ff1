"""From a request to its endpoint."""

from collections.abc import Sequence
from inspect import iscoroutinefunction

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import Receive, Scope

from anomaly.service.endpoints import Endpoint

_FOUND = "anomaly.found"


class Router:
    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        self._routes = [(endpoint.route(), endpoint) for endpoint in endpoints]

    def access_of(self, scope: Scope) -> str:
        if scope["path"].startswith("/detect/") and scope["method"] == "POST":  # the hot path needs no search
            return "ingest"
        found = self._find(scope)
        return found[1].access if found else "full"

    def name_of(self, scope: Scope) -> str:
        """The route's pattern, which holds nothing that the caller wrote."""
        if scope["path"].startswith("/detect/"):
            return "/detect/{name}"
        if scope["path"].startswith("/detect_only/"):
            return "/detect_only/{name}"
        found = self._find(scope)
        return found[0].path_format if found else "other"

    async def answer(self, scope: Scope, receive: Receive) -> Response:
        if not (found := self._find(scope)):
            allowed = {
                method
                for route, endpoint in self._routes
                if _match(route, scope)[0] is Match.PARTIAL
                for method in endpoint.methods.split()
            }
            raise HTTPException(405, headers={"Allow": ", ".join(sorted(allowed))}) if allowed else HTTPException(404)
        handler, request = found[1].handler, Request(scope, receive)
        response: Response = await (
            handler(request) if iscoroutinefunction(handler) else run_in_threadpool(handler, request)
        )
        return response

    def _find(self, scope: Scope) -> tuple[Route, Endpoint] | None:
        """Searched once for a request, so that the guard and the answer go by the same endpoint."""
        if _FOUND not in scope:
            scope[_FOUND] = None
            for route, endpoint in self._routes:
                match, parameters = _match(route, scope)
                if match is Match.FULL:
                    scope.update({**parameters, _FOUND: (route, endpoint)})
                    break
        found: tuple[Route, Endpoint] | None = scope[_FOUND]
        return found


def _match(route: Route, scope: Scope) -> tuple[Match, Scope]:
    if scope["path"].endswith("\n"):  # the pattern's "$" would pass over it
        return Match.NONE, {}
    try:
        return route.matches(scope)
    except ValueError:  # more digits than int() takes
        return Match.NONE, {}
