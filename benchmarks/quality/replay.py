"""A table through a live model, which judges each row before it learns it."""

import numpy as np
import polars as pl

import anomaly

_POINTS_PER_COMMIT = 5000


def replay(table: pl.DataFrame, **settings) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `anomaly` and `alert`."""
    points = table.with_columns(pl.col("timestamp").dt.epoch("s"))
    with anomaly.Store(":memory:") as store:
        model = store.model("replay", **settings)
        batches = (model.ingest_many(batch.to_dicts()) for batch in points.iter_slices(_POINTS_PER_COMMIT))
        flags, alerts = np.array([(verdict.anomaly, verdict.alert) for batch in batches for verdict in batch]).T
    return flags, alerts
