"""Arrays as streams of points for live models."""

import numpy as np

from anomaly import Store

START = 1_700_000_000


def as_points(rows, step=300, first=0):
    rows = np.asarray(rows, dtype=float)
    return [
        {"timestamp": START + step * at, **{f"c{column}": value for column, value in enumerate(row)}}
        for at, row in enumerate(rows.reshape(len(rows), -1).tolist(), first)
    ]


def noise(count, columns=2, seed=0):
    return np.random.default_rng(seed).normal(size=(count, columns))


def verdicts_on(rows, **settings):
    with Store(":memory:") as store:
        return store.model("stream", **settings).ingest_many(as_points(rows))


def flagged(verdicts):
    return [at for at, verdict in enumerate(verdicts) if verdict.anomaly]
