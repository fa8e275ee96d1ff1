"""Cells for the methods alone, which only the library offers."""

import importlib.util
import sys
from functools import partial
from itertools import cycle
from pathlib import Path
from types import ModuleType

import floors
import numpy as np
import scripts
from inputs import cloud, seasonal
from matrix import Job, add, each
from numpy.lib.stride_tricks import sliding_window_view
from sampling import sampled

import anomaly


def tables(*shapes):
    return {f"{rows:,} x {columns}": (rows, columns) for rows, columns in shapes}


def lengths(word, *shapes):
    return {f"{length:,}, {word} {size}": (length, size) for length, size in shapes}


def forest(task, rows, columns):
    def job(model, data, name=""):
        model.fit(data)
        if task == "one row":
            return each(model.score_samples, data[:400, None], name)
        return Job(partial(model.fit if task == "fit" else model.score_samples, data), name)

    data = cloud(rows, columns)
    yield job(anomaly.IsolationForest(), data)
    from coniferest.isoforest import IsolationForest

    yield job(IsolationForest(100, 256, n_jobs=1), data.astype(np.float32), "coniferest")


def cut_forest(task, lags):
    """All get whole shingles: given one value, a peer would score the same lags again, from a warm cache."""
    shingles = np.ascontiguousarray(sliding_window_view(seasonal(1, 30_000, 48)[0], lags))
    warm, rounds, decay = shingles[:3000], shingles[3000:29_100].reshape(-1, 300, lags), 0.1 / 256

    def job(call, blocks, name=""):
        blocks = cycle(blocks)  # new rows in each round, since they may be learned
        return Job(lambda: [call(row) for row in next(blocks)], name, 300)

    ours = anomaly.RandomCutForest(100, 256, 1, decay).partial_fit(warm)
    call = getattr(ours, {"score": "anomaly_score", "one row": "anomaly_score", "learn": "update"}.get(task, task))
    yield job(call, rounds if task in ("learn", "one row") else rounds[:, None])
    if task == "codisp":
        import rrcf

        def probe(tree, row=rounds[0, 0]):
            return tree.insert_point(row, "probe"), tree.codisp("probe"), tree.forget_point("probe")

        trees = [rrcf.RCTree(warm[first::10][:256], random_state=first) for first in range(10)]
        yield Job(lambda: [probe(tree) for tree in trees * 10], "rrcf")
        return
    import krcf
    import rcf3

    first = rcf3.Forest(lags, shingle_size=1, num_trees=100, capacity=256, time_decay=decay, seed=0)
    settings = {"num_trees": 100, "sample_size": 256, "lambda": decay, "parallel_execution_enabled": False}
    second = krcf.RandomCutForest({"dimensions": lags, "shingle_size": 1, **settings})
    learners = [first.update_and_score, lambda row: (second.score(row), second.update(row))]
    for name, peer, learn in zip(("rcf3", "krcf"), (first, second), learners, strict=True):
        each(peer.update, warm.tolist()).run()
        yield job({"learn": learn, "attribution": peer.attribution}.get(task, peer.score), rounds.tolist(), name)


def spectral(length, period):
    values = seasonal(1, length, period)[0]
    yield Job(partial(anomaly.SpectralResidual().anomaly_score, values))
    import scipy.fft

    yield Job(partial(scripts.spectral_residual, values, scipy.fft), "SciPy script")
    yield floors.transforms(values)
    # The `__init__` files of alibi-detect import every framework that it supports, so they are skipped.
    root = Path(importlib.util.find_spec("alibi_detect").submodule_search_locations[0])
    for folder in ("", "od", "utils"):
        package = ModuleType(f"alibi_detect.{folder}".rstrip("."))
        package.__path__, sys.modules[package.__name__] = [str(root / folder)], package
    from alibi_detect.od.sr import SpectralResidual

    yield Job(partial(SpectralResidual(3, 3, 40, n_est_points=5).score, values), "alibi-detect")


def stl(robust, length, period):
    from anomaly.stats.stl import Smoother

    values = seasonal(1, length, period)[0]
    # A tolerance of 0 runs every pass, as the peers do.
    yield Job(partial(anomaly.decompose, values, [period], robust=robust, seasonal=Smoother(7, 1), tolerance=0))
    from stl_rs import STL

    yield Job(partial(scripts.stl, values, period, robust), "tsecon")
    jumps, passes = scripts.stl_settings(period, robust)
    yield Job(lambda: STL(values, period=period, robust=robust, **jumps).fit(**passes), "stl-rs")


def hampel(length, window):
    def sort_twice(windows):
        ordered = np.sort(windows, axis=1)
        median = ordered[:, window // 2].copy()
        ordered -= median[:, None]
        np.abs(ordered, out=ordered).sort(axis=1)
        return np.abs(windows[:, window // 2] - median) > 3 * 1.4826 * ordered[:, window // 2]

    values = seasonal(1, length, 288)[0]
    yield Job(partial(anomaly.hampel, values, window // 2))
    blocks = np.array_split(sliding_window_view(values, window), length // 8192 + 1)
    yield Job(lambda: list(map(sort_twice, blocks)), "NumPy script")


def qn(length):
    values = cloud(length, 1)[:, 0]
    yield Job(partial(anomaly.qn, values))
    from statsmodels.robust.scale import qn_scale

    yield Job(partial(qn_scale, values), "statsmodels")


def companion(name, settings, peer, *shape):
    values = np.random.default_rng(0).normal(size=36_400)
    pieces = values.reshape(-1, *shape) if shape else values.tolist()
    yield each(getattr(anomaly, name)(**settings).update, pieces)._replace(units=len(values))
    if peer:
        yield each(getattr(importlib.import_module("river.drift"), peer)().update, values.tolist(), f"river {peer}")
        yield floors.kernel_call(len(values) // len(pieces))


def neighbours(rows, columns):
    data = cloud(rows, columns)
    yield Job(lambda: anomaly.NeighbourDistance().fit(data).anomaly_score(data))
    from scipy.spatial.distance import cdist

    def peer():
        scaled = data / data[:4096].std(axis=0)
        drawn = scaled[np.random.default_rng(0).integers(rows, size=512)]
        blocks = np.array_split(scaled, rows // 256)
        return sampled(lambda block: cdist(drawn, block, "cityblock").reshape(32, 16, -1).min(1).mean(0), blocks)

    yield Job(peer, "SciPy script")


def density(rows, columns):
    data, width = cloud(rows, columns), rows ** (-1 / (columns + 4))
    yield Job(lambda: anomaly.KernelDensity(data, width).surprisals())
    yield Job(partial(scripts.surprisals, data / width), "NumPy script")


def features(count, length, period):
    values = seasonal(count, length, period)
    yield Job(partial(anomaly.features, values.T, period))
    from pycatch22_rs import compute_batch

    yield Job(partial(compute_batch, values), "pycatch22-rs")


def ets(length, period):
    values = seasonal(3, length, period)
    yield each(partial(anomaly.fit_ets, period=period), values)
    from statsforecast.models import AutoETS
    from vectrix.engine.ets import AutoETS as StepwiseETS

    yield each(lambda y: AutoETS(season_length=period).fit(y), values, "statsforecast")
    yield each(lambda y: StepwiseETS(period=period).fit(y), values, "vectrix")


TABLES = tables((1300, 3), (1300, 70), (130_000, 5), (41_000, 130))
for task in ("fit", "bulk"):
    add(f"forest, {task}", "library", forest, TABLES, task)
add("forest, one row", "library", forest, tables((1300, 3), (41_000, 130)), "one row")
for task in ("learn", "one row", "score", "attribution", "codisp"):
    add(f"cut forest, {task}", "library", cut_forest, {f"{lags} lags, a row": (lags,) for lags in (7, 29)}, task)
add("spectral residual", "library", spectral, lengths("period", (1130, 24), (770_000, 288)))
for robust in (False, True):
    add("STL" + ", robust" * robust, "library", stl, lengths("period", (190, 12), (610, 52), (61_000, 288)), robust)
add("Hampel", "library", hampel, lengths("window", (1130, 9), (1130, 75), (530_000, 9), (530_000, 75)))
add("Qn", "library", qn, {"370": (370,), "13,000": (13_000,)})
CALLS = {"a value, 700 a call": (700,), "a value, a row of 13 a call": (1, 13), "a value, one a call": ()}
add("companion, Adwin", "library", companion, CALLS, "Adwin", {"check_every": 32}, "ADWIN")
for name, peer in {"Cusum": "PageHinkley", "Ewma": "PageHinkley", "FeatureDrift": "", "OnlineStats": ""}.items():
    add(f"companion, {name}", "library", companion, CALLS, name, {}, peer)
add("NeighbourDistance", "library", neighbours, TABLES)
add("density", "library", density, tables((1300, 2), (1300, 7), (17_000, 2), (11_000, 7)))
SERIES = {"1 of 190": (1, 190, 12), "2,300 of 190": (2300, 190, 12), "1 of 23,000": (1, 23_000, 288)}
add("features", "library", features, SERIES | {"70 of 3,100": (70, 3100, 24)})
add("ETS", "library", ets, lengths("period", (43, 12), (310, 12)))
