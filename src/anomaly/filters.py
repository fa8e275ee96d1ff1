"""`direction` and `min_deviation`, which mean the same in files and in live models."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

Side: TypeAlias = Literal["both", "up", "down"]
OTHER_COLUMNS = "*"


def by_column(setting: object) -> Mapping[str, Any]:
    """A setting is one value for all columns, or a mapping from column to value."""
    return setting if isinstance(setting, Mapping) else {OTHER_COLUMNS: setting}


def passes(direction: object, min_deviation: object, column: str, gaps: Any) -> Any:
    """Whether a value of `column` that lies `gaps` above the expected may be flagged; for an array, each."""
    sides, distances = by_column(direction), by_column(min_deviation)
    side = sides.get(column, sides.get(OTHER_COLUMNS, "both"))
    right_way = gaps > 0 if side == "up" else gaps < 0 if side == "down" else True
    return right_way & (abs(gaps) >= distances.get(column, distances.get(OTHER_COLUMNS, 0.0)))
