"""The `backup` verb."""

import signal
from argparse import Namespace

from anomaly.store.backup import back_up
from anomaly.store.database import default_folder


def backup(arguments: Namespace) -> None:
    # SIGTERM acts as Ctrl-C: the unfinished copy is removed, and the status is not 0.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        size = back_up(arguments.store or default_folder(), arguments.folder)
    finally:
        signal.signal(signal.SIGTERM, previous)
    print(f"copied the store to {arguments.folder} ({size / 1e6:,.1f} MB)")
