"""Seconds from starting a command to its exit."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from streams import points

from anomaly import Store

ROUNDS = 5


def seconds(arguments: list[str], **environment: str) -> float:
    # Without cached bytecode, imports take several times as long as they do for users.
    inherited = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "anomaly", *arguments], env=inherited | environment, capture_output=True, check=True
    )
    return time.perf_counter() - start


def main() -> None:
    values = [f"sensor_{column}=0.5" for column in range(8)]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as empty_cache:
        with Store(folder) as store:
            store.model("small").ingest_many(points(200))
            store.model("full").load_history(points(150_000))
            store.model("full").ingest_many(points(990, 150_000))  # the longest replay that opening can need
        commands = {
            "--help": ["--help"],
            "ls": ["ls"],
            "info": ["info", "full"],
            "detect, 200 points": ["detect", "small", *values],
            "detect, full ring": ["detect", "full", *values],
        }
        print(f"Commands, median of {ROUNDS} runs.")
        for label, arguments in commands.items():
            median = statistics.median(seconds(arguments, ANOMALY_HOME=folder) for _ in range(ROUNDS))
            print(f"{label:<26}{median:>6.2f} s")
        first = seconds(["detect", "small", *values], ANOMALY_HOME=folder, NUMBA_CACHE_DIR=empty_cache)
        print(f"{'detect, compiling':<26}{first:>6.2f} s")
