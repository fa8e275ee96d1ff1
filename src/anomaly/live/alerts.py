"""Which flags open an incident, and which belong to the one before."""

from enum import Enum

from msgspec import Struct

_GAP, _LINGERING_GAP = 30, 100
_ALERTS_IN_HAND, _POINTS_PER_ALERT, _QUIET = 5, 2000, 500


class Cause(Enum):
    FAR = "the point is far out, as others may have been"
    NEW = "the stretch that it ends is unlike the past, and may stay so for a while"
    FAR_AND_NEW = "both"


class Alerts(Struct):
    """A flag within 30 points of another joins its incident; within 100, if only its stretch is unusual.

    A model that has just opened five incidents is flapping: its flags join the last one, until it has been
    quiet for 500 points or does something new. It earns another alert every 2,000 points.
    """

    opened: int = 0
    """The lifetime number of the point that opened the newest incident."""
    last_flag: int = -_QUIET - 1
    last_news: int = -_QUIET - 1
    debt: int = 0
    """In points, as of the last flag."""

    def closes_at(self, number: int) -> bool:
        """Whether the newest incident has just been calm for long enough. A flag may still reopen it."""
        return number - self.last_flag == _GAP

    def flag(self, number: int, cause: Cause) -> bool:
        """Count point `number` as flagged. True if it opens an incident."""
        calm, self.last_flag = number - self.last_flag, number
        self.debt = max(self.debt - calm, 0)
        flapping = self.debt > (_ALERTS_IN_HAND - 1) * _POINTS_PER_ALERT
        gap = _LINGERING_GAP if cause is Cause.NEW else _GAP
        opens = calm > (_QUIET if flapping else gap)
        if cause is not Cause.FAR:
            opens |= flapping and number - max(self.last_news, self.opened) > gap
            self.last_news = number
        if not opens:
            return False
        self.opened, self.debt = number, min(self.debt + _POINTS_PER_ALERT, _ALERTS_IN_HAND * _POINTS_PER_ALERT)
        return True
