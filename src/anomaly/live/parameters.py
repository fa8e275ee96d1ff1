"""Checking what a caller gives against a msgspec type."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from anomaly.errors import SettingError

Checked = TypeVar("Checked")
Whole = Annotated[int, Meta(ge=0, le=2**53)]
Time = Annotated[float, Meta(ge=-1e15, le=1e15)]


def converted(given: Any, kind: type[Checked]) -> Checked:
    """Numbers and booleans may be given as text."""
    try:
        return msgspec.convert(given, kind, strict=False)
    except ValueError as error:
        raise SettingError(str(error).replace("`", "").replace("$.", "")) from None
