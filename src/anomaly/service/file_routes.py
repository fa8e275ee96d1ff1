"""Scoring a whole file, from the data folder or an upload."""

from pathlib import Path
from typing import Annotated, Any, TypedDict

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import Response

from anomaly.errors import LimitError
from anomaly.live.parameters import converted
from anomaly.service.endpoints import Endpoint
from anomaly.service.messages import Done, Refusal, read_object, success
from anomaly.service.uploads import ReadFields, Uploads
from anomaly.store.file import FILE_NAME

_NO_PATH = "file_path is required"
_MOST_DETAILS = 100
_MOST_COLUMNS = 2_000  # judging rows takes time as the cube of their width, and other files wait
_RAW_UPLOAD_TYPES = ("text/csv", "application/octet-stream")


class FileOptions(ReadFields):
    """In the query, they apply to a raw body."""

    has_header: bool = True
    margin: Annotated[float, msgspec.Meta(ge=-1e308, le=1e308)] | None = None


class FileRequest(FileOptions, kw_only=True):
    file_path: str


class FileReport(TypedDict):
    file_path: str
    model_used: str
    total_rows: int
    anomaly_count: int
    anomaly_percentage: float
    has_anomalies: bool
    anomaly_indices: list[int]
    anomaly_details: list[dict[str, float | None]]
    ignored_columns: list[str]


class FileScored(Done):
    result: FileReport


class FileRoutes:
    def __init__(self, data_dir: Path | None, uploads: Uploads) -> None:
        self._data_dir, self._uploads = data_dir.resolve() if data_dir else None, uploads

    def endpoints(self) -> list[Endpoint]:
        bodies = FileRequest, "multipart/form-data", *_RAW_UPLOAD_TYPES
        summary = "Score the rows of a file"
        return [Endpoint("POST", "/detect_anomalies", self.detect_anomalies, summary, FileOptions, bodies, FileScored)]

    async def detect_anomalies(self, request: Request) -> Response:
        async with self._uploads.turn(request) as upload:
            result = await run_in_threadpool(_report, *await self._read(upload))
        return success("Anomaly detection completed", result=result)

    async def _read(self, request: Request) -> tuple[Path | bytes, FileRequest]:
        content_type = request.headers.get("content-type", "").lower()
        if content_type.startswith("multipart/form-data"):
            async with request.form(max_files=1) as form:
                upload = next((value for value in form.values() if isinstance(value, UploadFile)), None)
                if upload is None:
                    raise Refusal(400, _NO_PATH, "The form holds no file.")
                given = {key: value for key, value in form.items() if value is not upload}
                fields = _fields(given | {"file_path": upload.filename or "upload"})
                return await upload.read(), fields
        if content_type.startswith(_RAW_UPLOAD_TYPES):
            fields = _fields({"file_path": "upload", **request.query_params})
            return await request.body(), fields
        fields = _fields((await read_object(request.scope, request.receive, _NO_PATH))[0])
        return self._resolve(fields.file_path), fields

    def _resolve(self, file_path: str) -> Path:
        outside = Refusal(403, "file_path must lie in the service's data folder (--data-dir); or upload the file.")
        if self._data_dir is None:
            raise outside
        try:
            path = (self._data_dir / file_path).resolve()
            if not path.is_relative_to(self._data_dir):
                raise outside
            # Closing one of a store's files would drop this process's locks on it, and commits could then be lost.
            if path.name.lower().startswith(FILE_NAME) or path.match("webhook-*.lock"):
                raise Refusal(403, "file_path names a file of a store, which is not a table.")
            if path.is_file():
                return path
        except (OSError, ValueError, RuntimeError):
            pass
        raise Refusal(404, f"File not found: {file_path}")


def _fields(given: dict[str, Any]) -> FileRequest:
    if "model_name" in given:
        raise Refusal(400, "model_name is not supported: batch scoring trains a stateless forest on the file itself")
    if not given.get("file_path"):
        raise Refusal(400, _NO_PATH)
    return converted(given, FileRequest)


def _report(source: Path | bytes, fields: FileRequest) -> FileReport:
    # Polars loads at the first file, so a service that only judges points does without it.
    from anomaly.analysis.batch import NO_NUMBERS, score_table
    from anomaly.tables.cells import EmptyFileError
    from anomaly.tables.read import read_table

    try:
        table = read_table(source, fields.read_options(fields.has_header, "either"), name=fields.file_path)
    except EmptyFileError as error:
        raise Refusal(400, NO_NUMBERS, str(error)) from None
    if table.width > _MOST_COLUMNS:
        raise LimitError(f"{fields.file_path}: the table is wider than the limit of {_MOST_COLUMNS:,} columns")
    numbers, decisions, flagged = score_table(table, fields.margin)
    indices, judged = flagged.tolist(), set(numbers.columns)
    return {
        "file_path": fields.file_path,
        "model_used": "batch:iforest",
        "total_rows": len(numbers),
        "anomaly_count": len(indices),
        "anomaly_percentage": 100 * len(indices) / len(numbers),
        "has_anomalies": bool(indices),
        "anomaly_indices": indices,
        "anomaly_details": [
            numbers.row(index, named=True) | {"index": index, "anomaly_score": score}
            for index, score in zip(indices, decisions(flagged[:_MOST_DETAILS]).tolist(), strict=False)
        ],
        "ignored_columns": [name for name in table.columns if name not in judged],
    }
