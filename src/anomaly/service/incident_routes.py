"""The routes that list and mark incidents."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from anomaly.live.incidents import Incident, IncidentQuery, Mark
from anomaly.live.parameters import converted
from anomaly.live.store import Store
from anomaly.service.endpoints import Endpoint, query_of
from anomaly.service.messages import answer, read_object


class IncidentList(Struct, kw_only=True):
    status: str = "success"
    total: int
    limit: int
    offset: int
    incidents: list[Incident]


class OneIncident(Struct, kw_only=True):
    status: str = "success"
    incident: Incident


class Marking(Struct, forbid_unknown_fields=True):
    mark: Mark | None
    exclude: Annotated[bool, Meta(description="Also keep the incident's period out of later trainings.")] = False


class IncidentRoutes:
    def __init__(self, store: Store) -> None:
        self._store = store

    def endpoints(self) -> list[Endpoint]:
        one = "/api/incidents/{id:int}"
        return [
            Endpoint("GET", "/api/incidents", self.find, "List incidents", IncidentQuery, answer=IncidentList),
            Endpoint("GET", one, self.one, "One incident", answer=OneIncident),
            Endpoint("PUT", f"{one}/mark", self.mark, "Mark an incident", body=Marking, answer=OneIncident),
        ]

    def find(self, request: Request) -> Response:
        query = query_of(request, IncidentQuery)
        page = self._store.incidents(**msgspec.structs.asdict(query))
        return answer(IncidentList(total=page.total, limit=query.limit, offset=query.offset, incidents=page.incidents))

    def one(self, request: Request) -> Response:
        return answer(OneIncident(incident=self._store.incident(request.path_params["id"])))

    async def mark(self, request: Request) -> Response:
        body, _ = await read_object(request.scope, request.receive, 'Send {"mark": "expected"}, "confirmed" or null.')
        marking, number = converted(body, Marking), request.path_params["id"]
        marked = await run_in_threadpool(self._store.mark_incident, number, marking.mark, exclude=marking.exclude)
        return answer(OneIncident(incident=marked))
