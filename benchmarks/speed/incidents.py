"""Reviewing and listing in a store of 10,000 models, 200,000 incidents and 10,000 notices. There is no peer."""

import random
import tempfile

import msgspec
from timing import best_seconds

from anomaly import Store
from anomaly.live.monitor import Monitor

NOW, MODELS, INCIDENTS, OPEN, NOTICES = 1.8e9, 10_000, 200_000, 500, 10_000


def fill(store: Store) -> None:
    """Rows are written directly, as so many real incidents would take weeks of points."""
    draw = random.Random(0).uniform
    with store.sessions.database.writing() as connection:
        connection.executemany(
            "INSERT INTO models (name, arrived, reports, longest_gap, labels) VALUES (?, ?, 100, 10, ?)",
            ((f"cpu_{n}", NOW, f'{{"instance":"web-{n}:9100","job":"node"}}') for n in range(MODELS)),
        )
        connection.executemany(
            """INSERT INTO incidents (kind, model, position, opened, updated, noticed, closed, probability, told)
            VALUES ('anomaly', ?1, ?2, ?3, ?3, ?3, iif(?4, NULL, ?3 + 300), ?5, iif(?4, 0, 3))""",
            ((n % MODELS + 1, n, NOW - 100 - 10 * n, n < OPEN, 10 ** -draw(4, 6)) for n in range(INCIDENTS)),
        )
    told = [(msgspec.json.encode(store.incident(number + 1)),) for number in range(NOTICES)]
    with store.sessions.database.writing() as connection:
        connection.executemany("INSERT INTO notices (event, made, incident) VALUES ('opened', 0, ?)", told)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Store(folder, clock=lambda: NOW) as store:
        fill(store)
        jobs = {
            "a review": Monitor(store, 10).review,
            "the longer review of once a minute": lambda: Monitor(store, 10).review(),
            "100 open incidents, worst first": lambda: store.incidents(state="open", grouped=True),
            "100 of all, newest first": lambda: store.incidents(order="newest"),
            "100 of all, worst first": store.incidents,
            "a search of names and labels": lambda: store.incidents(search="web-77"),
        }
        for name, seconds in zip(jobs, best_seconds(list(jobs.values())), strict=True):
            print(f"{name}: {seconds * 1e3:.1f} ms")
