"""Loaded by schemathesis. Random names and bytes stop at the first check, so most are replaced by ones that pass."""

import zlib

import schemathesis

_TABLE = "time,temp,load\n" + "".join(f"{1_700_000_000 + 60 * n},{n * 7 % 11},{n * 5 % 13}\n" for n in range(80))
_SPARE_FOR = ("/delete_model/", "/reset", "/settings")

schemathesis.serializer.alias(["application/x-ndjson", "application/x-protobuf"], "application/octet-stream")


@schemathesis.hook
def before_call(context, case, kwargs):
    if zlib.crc32(repr((case.path_parameters, case.query, case.media_type)).encode()) % 4 == 0:
        return
    if "name" in case.path_parameters:
        case.path_parameters["name"] = "spare" if any(part in case.path for part in _SPARE_FOR) else "pump"
    if "id" in case.path_parameters:
        case.path_parameters["id"] = 1
    if case.query and case.media_type in ("text/csv", "application/octet-stream"):
        case.body = _TABLE.encode()
    if case.media_type == "application/json" and case.path == "/detect_anomalies" and isinstance(case.body, dict):
        case.body = case.body | {"file_path": "table.csv"}
