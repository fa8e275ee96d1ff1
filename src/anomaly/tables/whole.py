"""The steps that look across series. Here the table is all of one part; a cluster puts its own `Whole` in place.

Every part must come to these calls in the same order, so no branch around one may rest on a part's own data.
The functions that are handed over may run on another machine, and should not close over anything large.
"""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

Part = TypeVar("Part")
Answer = TypeVar("Answer")


class Whole:
    """The parts hold whole series, and come in the order of their series."""

    def agreed(self, combine: Callable[[Sequence[Part]], Answer], part: Part) -> Answer:
        """One answer for all parts."""
        return combine([part])

    def shared_out(self, combine: Callable[[Sequence[Part]], Iterable[Answer]], part: Part) -> Answer:
        """`combine` gives an answer for each part."""
        return next(iter(combine([part])))

    def noted(self, word: Callable[[Sequence[Part]], list[str]], part: Part) -> list[str]:
        """Notes on all parts, which no later step reads."""
        return word([part])

    def remembered(self, work: Callable[[], Answer]) -> Answer:
        """Long work, which a cluster does not repeat when it goes over a part again."""
        return work()

    def concluded(self, conclude: Callable[..., Answer], *part: Any) -> Answer:
        """The last step, which a cluster takes once for all parts."""
        return conclude(*part)

    def anywhere(self, holds: object) -> bool:
        return self.agreed(any, bool(holds))

    def total(self, number: float) -> float:
        return self.agreed(lambda numbers: sum(numbers), number)


_ONE_PART = Whole()
in_use: ContextVar[Whole | None] = ContextVar("whole", default=None)


def whole() -> Whole:
    return in_use.get() or _ONE_PART
