"""Timing that is fair on a noisy machine."""

import math
import time
from collections.abc import Callable

ROUNDS = 5


def best_seconds(jobs: list[Callable[[], object]]) -> list[float]:
    """The least CPU time of each job. The jobs take turns, so that noise falls on all alike."""
    best = [math.inf] * len(jobs)
    for _ in range(ROUNDS):
        for index, job in enumerate(jobs):
            start = time.process_time()
            job()
            best[index] = min(best[index], time.process_time() - start)
    return best
