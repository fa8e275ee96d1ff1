"""The peers of whole analyses: what a competent user would write, knowing the columns and the period.

python scripts.py VERB METHOD PERIOD FILE OUTPUT, where an OUTPUT that ends in .html is a report.
"""

import math
import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from sampling import sampled, skipped

VALUES = pl.col("^sensor_.*$")
READERS = {".csv": pl.read_csv, ".parquet": pl.read_parquet, ".xlsx": pl.read_excel, ".jsonl": pl.read_ndjson}


def read(path: str) -> pl.DataFrame:
    table = READERS[Path(path).suffix](path)  # parsing times afterwards is faster than asking the reader to
    return table.with_columns(pl.col("time").str.to_datetime()) if table.schema.get("time") == pl.String else table


def read_spreadsheet(path: str) -> pl.DataFrame:
    table = pl.read_csv(path, separator=";", decimal_comma=True)
    return table.with_columns(pl.col("time").str.to_datetime("%d.%m.%Y %H:%M"))


def as_series(table: pl.DataFrame) -> np.ndarray:
    """Columns x series x times, from a table that is sorted and has no holes."""
    values = np.ascontiguousarray(table.select(VALUES).to_numpy().T)
    return values.reshape(len(values), table["key"].n_unique() if "key" in table else 1, -1)


def robust_z(values: np.ndarray) -> np.ndarray:
    gaps = np.abs(values - np.median(values, axis=-1, keepdims=True))
    return gaps / (1.4826 * np.median(gaps, axis=-1, keepdims=True))


def judged(table: pl.DataFrame, scores: np.ndarray) -> pl.DataFrame:
    """Probabilities along the last axis: by rank, and in the top tenth by a Pareto tail fitted by moments."""
    length, order = scores.shape[-1], scores.argsort(axis=-1)
    top = np.take_along_axis(scores, order[..., -(length // 10) - 1 :], -1)
    excess = top[..., 1:] - top[..., :1] + 1e-12
    mean = excess.mean(axis=-1, keepdims=True)
    shape = np.maximum((1 - mean**2 / (excess.var(axis=-1, keepdims=True) + 1e-99)) / 2, 1e-3)
    ranked, probability = np.broadcast_to(np.arange(length, 0, -1) / length, scores.shape).copy(), np.empty(order.shape)
    ranked[..., -(length // 10) :] = 0.1 * (1 + shape * excess / (mean * (1 - shape))) ** (-1 / shape)
    np.put_along_axis(probability, order, ranked, -1)
    return table.with_columns(probability=probability.ravel(), anomaly=probability.ravel() < 0.001)


def stl_settings(period: int, robust: bool) -> tuple[dict, dict]:
    """R's default jumps and passes."""
    trend = math.ceil(1.5 * period / (1 - 1.5 / 7)) | 1
    jumps = {"trend_jump": math.ceil(trend / 10), "low_pass_jump": math.ceil((period + 1) / 10)}
    return jumps, {"inner_iter": 1 if robust else 2, "outer_iter": 15 * robust}


def stl(values: np.ndarray, period: int, robust: bool = False) -> np.ndarray:
    import tsecon

    jumps, passes = stl_settings(period, robust)
    return tsecon.stl(values, period, seasonal=7, robust=robust, **jumps, **passes)["resid"]


def spectral_residual(values: np.ndarray, fft=np.fft) -> np.ndarray:
    from bottleneck import move_mean

    length = values.shape[-1]
    grain = 1 << max(length.bit_length() - 4, 0)  # leaves the padded length only small factors
    padding = [(0, 0)] * (values.ndim - 1) + [(0, 5 + -(length + 5) % grain)]
    spectrum = fft.rfft(np.pad(values, padding, "edge"))
    spectrum *= np.exp(-move_mean(np.log(np.abs(spectrum) + 1e-8), 3, 1))
    saliency = np.abs(fft.irfft(spectrum)[..., :length])
    return saliency / move_mean(saliency, 40, 1) - 1


def forest(rows: np.ndarray) -> np.ndarray:
    from coniferest.isoforest import IsolationForest

    rows = np.ascontiguousarray(rows, np.float32)
    return -IsolationForest(n_trees=100, n_subsamples=min(256, len(rows)), n_jobs=1).fit(rows).score_samples(rows)


def cut_forest(values: np.ndarray, period: int) -> np.ndarray:
    import rcf3

    step = rcf3.Forest(1, shingle_size=8, num_trees=50, capacity=256, internal_shingling=True).update_and_score
    pieces = np.array_split(stl(values, period)[:, None], math.ceil(len(values) / 2000))
    if len(pieces) < 3:
        return np.array([step(point) for piece in pieces for point in piece.tolist()])
    scores = sampled(lambda piece: [step(point) for point in piece.tolist()], pieces)
    return np.resize(np.concatenate(scores), len(values))


def times(table: pl.DataFrame, method: str, period: int) -> pl.DataFrame:
    from bottleneck import move_mean, move_median

    values = as_series(table)
    flat = values.reshape(-1, values.shape[-1])
    if method == "hampel":
        scores = robust_z(flat - move_median(np.pad(flat, [(0, 0), (10, 10)], "reflect"), 21)[:, 20:])
    elif method == "spectral":
        scores = spectral_residual(flat)
    elif method == "cut_forest":
        scores = np.array(sampled(partial(cut_forest, period=period), flat))
    else:
        scores = robust_z(np.array([stl(row, period) for row in flat]))
    if method == "auto":  # also shifts of level and, from 256 values on, strange stretches
        level = move_mean(flat, period)[:, period - 1 :]
        inner = scores[:, period : 1 - period]
        np.maximum(inner, robust_z(level[:, period:] - level[:, :-period]), out=inner)
        if flat.shape[1] >= 256:
            stretches = np.array(sampled(forest, sliding_window_view(flat, 16, axis=1)))
            scores[:, 15:] = np.maximum(scores[:, 15:], robust_z(stretches))
    return judged(table, scores.reshape(values.shape).max(axis=0))


def surprisals(points: np.ndarray, centres: int | None = None) -> np.ndarray:
    """Under unit normal kernels on the first `centres` points but its own, in float32 blocks that stay in the cache."""
    halves = (points**2).sum(axis=1, keepdims=True) / -2
    left = np.hstack([points, halves, np.ones_like(halves)], dtype=np.float32)
    right = np.hstack([points, np.ones_like(halves), halves], dtype=np.float32)[:centres].T.copy()
    sums, step = np.empty(len(points)), 200_000 // right.shape[1]
    for start in range(0, len(points), step):
        np.exp(terms := left[start : start + step] @ right, out=terms)
        np.fill_diagonal(terms[:, start:], 0)
        sums[start : start + step] = terms.sum(axis=1)
    return -np.log(sums + 1e-45)


def whitened(rows: np.ndarray) -> np.ndarray:
    return (rows - rows.mean(axis=0)) @ np.linalg.inv(np.linalg.cholesky(np.cov(rows.T))).T


def rows(table: pl.DataFrame, method: str, period: int = 0) -> pl.DataFrame:
    values = table.select(VALUES).to_numpy()
    if method == "kde":
        return judged(table, surprisals(whitened(values) * 2000 ** (1 / (values.shape[1] + 4)), 2000))
    scores = forest(values)
    if method == "auto":  # also broken relations, and single values
        views = np.array([scores, np.linalg.norm(whitened(values), axis=1), robust_z(values.T).max(axis=0)])
        scores = robust_z(views).max(axis=0)
    return judged(table, scores)


def series(table: pl.DataFrame, method: str, period: int) -> pl.DataFrame:
    from pycatch22_rs import compute_batch

    features = np.nan_to_num(compute_batch(as_series(table)[0]))
    features = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-12)
    places = whitened(features @ np.linalg.eigh(features.T @ features)[1][:, -2:]) * len(features) ** (1 / 6)
    found = pl.DataFrame(places, ["sensor_0", "sensor_1"]).with_columns(table["key"].unique(maintain_order=True))
    return judged(found, surprisals(places))


def watch(table: pl.DataFrame, method: str, period: int) -> pl.DataFrame:
    """Refits as often as `watch` does: at each month, or else every 12 and later 96 steps with the season taken out."""
    values = as_series(table)[0]
    length, errors = values.shape[1], np.zeros(values.shape)
    if period == 12:
        from vectrix.engine.ets import AutoETS

        starts = range(36, length)
    else:
        from statsforecast.models import AutoETS

        starts = [*range(36, min(length, 1000), 12), *range(1008, length, 96)]
        values = values - np.mean([np.roll(values, period * back, axis=1) for back in range(1, 9)], axis=0)

    def follow(stretch: tuple[int, int, int]) -> None:
        row, start, stop = stretch
        known, fresh = values[row, max(start - 1000, 0) : stop], stop - start
        if period == 12:
            (model := AutoETS(period=12)).fit(known[:-1])
            forecasts = model.predict(1)[0]
        else:
            model = AutoETS(model="ZZN").fit(known[:-fresh])
            forecasts = model.forward(known, 1, fitted=True)["fitted"][-fresh:]
        errors[row, start:stop] = known[-fresh:] - forecasts

    stretches = list(zip(starts, [*starts[1:], length], strict=True))
    sampled(follow, [(row, *stretch) for row in range(len(values)) for stretch in stretches])
    return judged(table, np.abs(errors))


def report(found: pl.DataFrame, path: str) -> None:
    """A page that opens offline: up to six columns or series with their flags, and the probabilities."""
    from plotly.subplots import make_subplots

    parts = found.partition_by("key")[:6] if "key" in found and "time" in found else [found]
    panels = [(part, name) for part in parts for name in found.select(VALUES).columns][:6]
    figure, across = make_subplots(len(panels) + 1), "time" if "time" in found else "sensor_1"
    for row, (part, name) in enumerate(panels, 1):
        for drawn, mode in [(part, "lines" if across == "time" else "markers"), (part.filter("anomaly"), "markers")]:
            figure.add_scattergl(x=drawn[across].to_numpy(), y=drawn[name].to_numpy(), mode=mode, row=row, col=1)
    figure.add_scatter(y=found["probability"].bottom_k(500).sort().to_numpy(), row=len(panels) + 1, col=1)
    figure.write_html(path)


def main(verb: str, method: str, period: str, path: str, output: str) -> None:
    found = globals()[verb](read(path), method, int(period))
    if output.endswith(".html"):
        report(found, output)
    else:
        (found.select("probability") if output.endswith(".tsv") else found).write_csv(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
    print("skipped", sum(skipped), file=sys.stderr)
