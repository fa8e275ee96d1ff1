"""`/openapi.json`, made from the endpoints and their types."""

import re
from collections.abc import Sequence
from functools import cached_property
from http import HTTPStatus
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from anomaly import __version__
from anomaly.live.points import MAX_RETRY_KEY
from anomaly.live.settings import MAX_NAME_LENGTH
from anomaly.service.endpoints import Endpoint
from anomaly.service.messages import Error, answer

_ERRORS = {
    "400": "Bad JSON, name, value, time, setting or file; or too few points for what was asked.",
    "401": "The token is missing or wrong.",
    "403": "A foreign Host, a cross-site request, the ingest token, or a file outside the data folder.",
    "404": "No such model, incident, file or route.",
    "409": "An Idempotency-Key that was used for a different point.",
    "413": "A limit on size, columns or models.",
    "415": "A content type or encoding that the route does not take.",
    "503": "The store cannot be used, too many points are waiting, or the service is stopping.",
    "default": "Any other error.",
}
_RETRY_AFTER = {"Retry-After": {"description": "Seconds to wait.", "required": True, "schema": {"type": "integer"}}}
_MODEL_NAME = {"type": "string", "pattern": "^[a-zA-Z0-9_]+$", "maxLength": MAX_NAME_LENGTH, "examples": ["pump"]}
_RETRY_KEY = {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string", "maxLength": MAX_RETRY_KEY}}
_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}


class OpenApi:
    def __init__(self, endpoints: Sequence[Endpoint], needs_token: bool) -> None:
        self._endpoints, self._needs_token = [*endpoints, *self.endpoints()], needs_token

    def endpoints(self) -> list[Endpoint]:
        return [Endpoint("GET", "/openapi.json", self.serve, "This document", answer=dict[str, Any], access="public")]

    def serve(self, _: Request) -> Response:
        return answer(self._document)

    @cached_property
    def _document(self) -> dict[str, Any]:
        return _Writer(self._endpoints, self._needs_token).document()


class _Writer:
    def __init__(self, endpoints: Sequence[Endpoint], needs_token: bool) -> None:
        self._endpoints, self._needs_token = endpoints, needs_token
        used = [Error]
        for endpoint in endpoints:
            for part in (endpoint.query, endpoint.body, endpoint.answer):
                used += [kind for kind in _alternatives(part) if not isinstance(kind, str)]
        # All in one call, so that types of the same name are told apart.
        schemas, self._components = msgspec.json.schema_components(
            used, schema_hook=_anything, ref_template="#/components/schemas/{name}"
        )
        self._schemas = dict(zip(used, schemas, strict=True))

    def document(self) -> dict[str, Any]:
        paths: dict[str, dict[str, Any]] = {}
        for endpoint in self._endpoints:
            path = endpoint.route().path_format
            for method in endpoint.methods.lower().split():
                if method != "head":
                    name = "_".join([method, *re.findall(r"[a-zA-Z0-9]+", path)])
                    paths.setdefault(path, {})[method] = {"operationId": name, **self._operation(endpoint)}
        errors = {
            f"Error{status.capitalize()}": {"description": text, **self._content(Error)}
            | ({"headers": _RETRY_AFTER} if status == "503" else {})
            for status, text in _ERRORS.items()
        }
        bearer = {"type": "http", "scheme": "bearer"}
        tokens = {
            "token": bearer | {"description": "ANOMALY_TOKEN"},
            "ingest_token": bearer | {"description": "ANOMALY_INGEST_TOKEN"},
        }
        return {
            "openapi": "3.1.0",
            "info": {"title": "anomaly", "version": __version__},
            "paths": paths,
            "components": {"schemas": self._components, "responses": errors, "securitySchemes": tokens},
        }

    def _operation(self, endpoint: Endpoint) -> dict[str, Any]:
        parameters = self._parameters(endpoint)
        possible = {
            "400": parameters or endpoint.body,
            "401": endpoint.access != "public",
            "404": "{" in endpoint.path,
            "409": _stores_one_point(endpoint),
            "413": endpoint.body,
            "415": isinstance(endpoint.body, str),
        }
        responses = {
            str(status): {"description": HTTPStatus(status).phrase, **self._content(kind)}
            for status, kind in _answers(endpoint).items()
        } | {
            status: {"$ref": f"#/components/responses/Error{status.capitalize()}"}
            for status in _ERRORS
            if possible.get(status, True)
        }
        operation: dict[str, Any] = {"summary": endpoint.summary, "parameters": parameters, "responses": responses}
        if endpoint.body:
            operation["requestBody"] = {"required": True, **self._content(endpoint.body)}
        if self._needs_token and endpoint.access != "public":
            operation["security"] = [{"token": []}, *([{"ingest_token": []}] if endpoint.access == "ingest" else [])]
        return operation

    def _parameters(self, endpoint: Endpoint) -> list[dict[str, Any]]:
        parameters: list[dict[str, Any]] = []
        for name, converter in re.findall(r"{(\w+):?(\w*)}", endpoint.path):
            schema = {"type": "integer", "minimum": 0} if converter == "int" else {"type": "string"}
            schema = _MODEL_NAME if name == "name" else schema
            parameters.append({"name": name, "in": "path", "required": True, "schema": schema})
        if endpoint.query:
            query = self._components[self._schemas[endpoint.query]["$ref"].rpartition("/")[2]]
            parameters += [
                {"name": name, "in": "query", "required": name in query["required"], "schema": _without_null(schema)}
                for name, schema in query["properties"].items()
            ]
        return [*parameters, _RETRY_KEY] if _stores_one_point(endpoint) else parameters

    def _content(self, kinds: Any) -> dict[str, Any]:
        content: dict[str, Any] = {}
        for kind in _alternatives(kinds):
            if not isinstance(kind, str):
                content["application/json"] = {"schema": self._schemas[kind]}
            elif kind == "application/json":
                content[kind] = {}
            else:
                content[kind] = {"schema": _FORM if kind == "multipart/form-data" else _FILE}
        return {"content": content} if content else {}


def _anything(kind: type) -> dict[str, Any]:
    if kind is not object:
        raise NotImplementedError
    return {"description": "Any JSON value."}


def _alternatives(kinds: Any) -> tuple[Any, ...]:
    """A body or an answer may be a tuple of the forms that it can take."""
    return kinds if isinstance(kinds, tuple) else () if kinds is None else (kinds,)


def _answers(endpoint: Endpoint) -> dict[int, Any]:
    statuses = [204] if endpoint.answer is None else [200, 202] if _stores_one_point(endpoint) else [200]
    return dict.fromkeys(statuses, endpoint.answer)


def _stores_one_point(endpoint: Endpoint) -> bool:
    return endpoint.path.startswith("/detect/")


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    """A query parameter is left out, not null."""
    plain = {key: value for key, value in schema.items() if value is not None and key != "anyOf"}
    choices = [choice for choice in schema.get("anyOf", []) if choice != {"type": "null"}]
    return plain | ({"anyOf": choices} if len(choices) > 1 else choices[0] if choices else {})
