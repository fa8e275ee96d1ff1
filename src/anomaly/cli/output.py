"""Results to standard output, and notes to standard error."""

import sys
from collections.abc import Iterable
from typing import Any


def print_lines(objects: Iterable[Any]) -> None:
    import msgspec  # late, since the verbs on files print only notes

    sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(objects))
    sys.stdout.buffer.flush()


def print_indented(content: Any) -> None:
    import msgspec

    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(content)) + b"\n")


def note(message: str) -> None:
    print(f"anomaly: {message}", file=sys.stderr, flush=True)
