"""Scores a batch of rows by how soon they are isolated, on the CPU or the GPU."""

from collections.abc import Callable

import numba
import numpy as np

from anomaly.detectors.arrays import read_only
from anomaly.detectors.isolation.cpu import score_on_cpu
from anomaly.detectors.isolation.engine import gpu, seconds_saved
from anomaly.detectors.isolation.nodes import Floats, Rows, as_score
from anomaly.detectors.isolation.sweep import sweep_pays
from anomaly.detectors.isolation.trees import Trees
from anomaly.errors import InputError, SettingError
from anomaly.jit import kernel

_CHECKED_ROWS = 16


def score_rows(
    trees: Trees,
    rows: Rows,
    n_trees: int | None = None,
    threads: int | None = None,
    check: Callable[[Rows], object] | None = None,
) -> Floats:
    """The score of each of `rows` ([n, d]) by the first `n_trees`: in (0, 1], and higher is stranger.

    The rows are given to `check` unless they were seen to have no infinity, which saves a pass over most.
    """
    if rows.ndim != 2 or rows.shape[1] != len(trees.typical):
        raise InputError(f"the trees take rows of {len(trees.typical)} values, got shape {rows.shape}")
    count = trees.n_trees if n_trees is None else n_trees
    if not 1 <= count <= trees.n_trees:
        raise SettingError(f"n_trees must be from 1 to {trees.n_trees}, got {count}")
    given, trees, rows = rows, trees._replace(starts=trees.starts[: count + 1]), read_only(rows)
    swept = sweep_pays(len(rows), trees.starts, trees.depth)
    saving = seconds_saved(len(rows), rows.nbytes, count, swept, threads or numba.config.NUMBA_NUM_THREADS)
    scores = gpu.attempt(lambda: _score_on_gpu(trees, rows), saving) if len(rows) else None
    scores, finite = score_on_cpu(trees, rows, threads) if scores is None else (scores, False)
    if check and not finite:
        check(given)
    return scores


def _score_on_gpu(trees: Trees, rows: Rows) -> Floats:
    from anomaly.detectors.isolation.gpu import total_lengths

    nodes, starts, typical, depth, usual_length = trees
    scores = total_lengths(nodes[: starts[-1]], starts[:-1], typical, depth, rows)
    _turn_into_scores(scores, trees.n_trees, usual_length)
    # A faulty driver or compiler need not raise an error.
    checked = np.linspace(0, len(rows) - 1, _CHECKED_ROWS, dtype=np.int64)
    if not np.array_equal(scores[checked], score_on_cpu(trees, read_only(rows[checked]), 1)[0]):
        raise ArithmeticError("its scores differ from the CPU's")
    return scores


@kernel
def _turn_into_scores(lengths: Floats, n_trees: int, usual_length: float) -> None:
    for row in range(len(lengths)):
        lengths[row] = as_score(lengths[row], n_trees, usual_length)
