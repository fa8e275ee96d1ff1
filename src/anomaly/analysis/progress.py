"""How long work says what it is doing. The command line listens; the library is silent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float], None]

listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(activity: str, share_done: float) -> None:
    if listen := listener.get():
        listen(activity, share_done)


@contextmanager
def unheard() -> Iterator[None]:
    """For a part of the work, whose own share done would mislead."""
    token = listener.set(None)
    try:
        yield
    finally:
        listener.reset(token)
