"""The messages of Prometheus's remote write 1.0, as far as they are read here.

A request's parts are declared as bytes, which is the same on the wire. So each is decoded only
when its turn comes, and one that is damaged spoils no other.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_FIELDS = {
    "Label": {1: "string name", 2: "string value"},
    "Sample": {1: "double value", 2: "int64 timestamp"},
    "TimeSeries": {1: "repeated Label labels", 2: "repeated Sample samples", 4: "repeated bytes histograms"},
    "MetricMetadata": {1: "int32 type", 2: "string metric_family_name"},
    "WriteRequest": {1: "repeated bytes timeseries", 3: "repeated bytes metadata"},
}


def _classes(*names: str) -> list[Any]:
    file = descriptor_pb2.FileDescriptorProto(name="remote_write.proto", syntax="proto3")
    for message_name, fields in _FIELDS.items():
        message = file.message_type.add(name=message_name)
        for number, declaration in fields.items():
            *repeated, kind, name = declaration.split()
            label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            if kind in _FIELDS:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


WriteRequest, TimeSeries, MetricMetadata = _classes("WriteRequest", "TimeSeries", "MetricMetadata")
