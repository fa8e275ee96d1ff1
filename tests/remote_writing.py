"""Remote-write requests, encoded by hand from the specification, so that they share no code with the receiver."""

import struct

STALE = struct.pack("<Q", 0x7FF0000000000002)
COUNTER, GAUGE, HISTOGRAM, GAUGE_HISTOGRAM, SUMMARY = range(1, 6)
HEADERS = {"content-type": "application/x-protobuf", "content-encoding": "snappy"}


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    content = content.encode() if isinstance(content, str) else content
    return varint(number << 3 | 2) + varint(len(content)) + content


def label(name, value):
    return field(1, field(1, name) + field(2, value))


def sample(seconds, value):
    double = value if isinstance(value, bytes) else struct.pack("<d", value)
    return field(2, b"\x09" + double + b"\x10" + varint(round(seconds * 1000)))


def series(metric, *samples, more=b"", **labels):
    pairs = {"__name__": metric, **labels}.items()
    return field(1, b"".join([*(label(*pair) for pair in pairs), *(sample(*each) for each in samples), more]))


def metadata(family, kind):
    return field(3, b"\x08" + varint(kind) + field(2, family) + field(4, "some help"))


def snappy(plain):
    """Snappy's block format, as one literal."""
    return varint(len(plain)) + (b"\xfc" + struct.pack("<I", len(plain) - 1) + plain if plain else b"")
