"""What the verbs on a store share."""

import gc
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from anomaly.cli.output import note
from anomaly.errors import ModelNotFoundError, StoreError
from anomaly.live.model import Model
from anomaly.live.store import Store
from anomaly.store.database import IN_MEMORY

_SETTING_FLAGS = ("preset", "alpha", "timezone", "direction", "min_deviation", "min_points", "max_points")


def settings_from_flags(arguments: Namespace) -> dict[str, Any]:
    return {flag: value for flag in _SETTING_FLAGS if (value := getattr(arguments, flag, None)) is not None}


def existing_store(arguments: Namespace) -> Store:
    """For a verb that adds nothing: a mistyped `--store` must not pass for an empty store, or become one."""
    if arguments.store and arguments.store != IN_MEMORY and not Path(arguments.store).expanduser().exists():
        raise StoreError(f"There is no store in {arguments.store}.")
    return Store(arguments.store)


@contextmanager
def existing_model(arguments: Namespace, *, new_store: bool = False) -> Iterator[tuple[Store, Model]]:
    with Store(arguments.store) if new_store else existing_store(arguments) as store:
        try:
            yield store, store.model(arguments.model, create=False)
        except ModelNotFoundError:
            raise ModelNotFoundError(f"model not found: {arguments.model}") from None


def note_ignored_settings(store: Store, name: str, settings: dict[str, Any]) -> None:
    if settings and name in store:
        current = store.model(name).metadata()["settings"]
        if ignored := " ".join(f"--{key} {value}" for key, value in settings.items() if current[key] != value):
            note(f"{name} already exists, so {ignored} is ignored; change it with: anomaly config {name} {ignored}")


@contextmanager
def lasting() -> Iterator[None]:
    """For a verb that runs until it is stopped: collect garbage in short pauses, and unwind on SIGTERM.

    That closes the store and removes temporary files. uvicorn raises the signal again once its requests are done.
    """
    gc.set_threshold(50_000)
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
