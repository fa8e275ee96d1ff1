"""Verbs to library calls to text."""

import atexit
import gc
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from io import TextIOWrapper
from typing import NoReturn

from anomaly.cli.parser import parse
from anomaly.errors import AnomalyError


def run() -> NoReturn:
    """The process's entry. Collecting among the objects of imports, and freeing them at exit, is a quarter of a run."""
    gc.set_threshold(500_000)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed at the start
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115, PTH123
    if isinstance(sys.stdout, TextIOWrapper):  # a key need not fit the locale's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main()
    if threading.active_count() > 1:  # such as a cluster's, which the interpreter waits for
        sys.exit(status)
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):  # `main` has reported that
            stream.flush()
    os._exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    """Exit 0 on success, an anomalous verdict included; 1 on failure; 2 on a usage error."""
    arguments = parse(argv)
    # Only the chosen verb's module is loaded, which keeps the light verbs instant.
    module, function = arguments.action.split(":")
    try:
        status: int | None = getattr(import_module(f"anomaly.cli.{module}"), function)(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        return 1
    except (AnomalyError, OSError) as error:
        print(f"anomaly: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status or 0
