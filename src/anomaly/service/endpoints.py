"""A route together with what describes it, from which the router and the OpenAPI document are both made."""

from collections.abc import Callable
from typing import Any, NamedTuple

from starlette.requests import Request
from starlette.routing import Route

from anomaly.live.parameters import Checked, converted


class Endpoint(NamedTuple):
    methods: str
    """Separated by spaces."""
    path: str
    handler: Callable[[Request], Any]
    """Starlette runs a plain function in a thread, and an async one on its loop."""
    summary: str
    query: Any = None
    """A msgspec struct of its query parameters."""
    body: Any = None
    """The type of its JSON body, the media type of another, or a tuple of the forms that it takes."""
    answer: Any = None
    """The type of its JSON answer, or the media type of another. With None it answers 204."""
    access: str = "full"
    """Who may call: "full" needs the token, "ingest" takes the ingest token too, and "public" needs none."""

    def route(self) -> Route:
        route = Route(self.path, self.handler)
        route.methods = set(self.methods.split())  # without the implied HEAD, which must not delete or train
        return route


def query_of(request: Request, kind: type[Checked]) -> Checked:
    """An empty parameter counts as left out."""
    return converted({name: text for name, text in request.query_params.items() if text}, kind)
