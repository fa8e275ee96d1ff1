"""The dashboard's pages, and the routes that feed them. None of those opens or locks a model."""

from starlette.requests import Request
from starlette.responses import Response

from anomaly.live.alpha_preview import AlphaPreview, preview
from anomaly.live.catalogue import ModelPage, ModelQuery, find_models
from anomaly.live.store import Store
from anomaly.live.timeline import Timeline, TimelineQuery, timeline
from anomaly.live.traces import Traces
from anomaly.service.endpoints import Endpoint, query_of
from anomaly.service.messages import answer
from anomaly.service.options import ServiceOptions
from anomaly.service.pages import Pages


class Dashboard:
    def __init__(self, store: Store, options: ServiceOptions) -> None:
        self._database, self._pages, self._traces = store.sessions.database, Pages(options), Traces()

    def endpoints(self) -> list[Endpoint]:
        one = "/api/models/{name}"
        return [
            Endpoint("GET", "/api/models", self.models, "A page of models in brief", ModelQuery, answer=ModelPage),
            Endpoint("GET", f"{one}/timeline", self.timeline, "A period, thinned", TimelineQuery, answer=Timeline),
            Endpoint("GET", f"{one}/alphas", self.alphas, "What other alphas would have raised", answer=AlphaPreview),
            *self._pages.endpoints(),
        ]

    def models(self, request: Request) -> Response:
        query = query_of(request, ModelQuery)
        with self._database.reading() as connection:
            return answer(find_models(connection, query))

    def timeline(self, request: Request) -> Response:
        query = query_of(request, TimelineQuery)
        with self._database.reading() as connection:
            return answer(timeline(connection, self._traces, request.path_params["name"], query))

    def alphas(self, request: Request) -> Response:
        with self._database.reading() as connection:
            return answer(preview(connection, self._traces, request.path_params["name"]))
