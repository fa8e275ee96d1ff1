"""The `auto` tail for a stream: fitted to earlier scores, and asked about new ones."""

import math

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.pareto_mixture import NODES, TINY, Tails, fit_tails

_PRECEDENTS = 3
_FAR, _NEARLY = 4.5, 0.8
# A new score is judged by a fit that is a little stale and has not seen it.
_ALLOWANCE = 1.15
_SQUARED_TOP, _BULK_SCORES = 25, 100
# A table holds these numbers, the log survival at each node, and from `_SCORES` on the kept scores in order.
_N, _THRESHOLD, _UNIT, _TAIL_SHARE, _HAS_UNIT, _STRIDE, _N_BULK, _N_KEPT, _CURVE = range(9)
_SCORES = _CURVE + len(NODES)


def blank_table(most_scores: int) -> Floats:
    """Room for any tail of up to so many scores that have a unit."""
    return np.empty(_SCORES + math.isqrt(_SQUARED_TOP * most_scores) + 1 + _BULK_SCORES)


class AveragedTail:
    """The tail of `deviations`: finite scores that grow like a distance, not like its square.

    A repeated score is at least as probable as its share of the data.

    Give `resolution` for scores that have a known unit and no anomalies among them. Where they are
    mostly ties, it is then the smallest difference that means anything; and a score that three others
    have reached (or, far out, nearly reached) is at least as probable as their share.
    """

    __slots__ = ("_size", "_table")

    def __init__(self, deviations: Floats, resolution: float = 0.0, table: Floats | None = None) -> None:
        """The fit is written to `table`, where kernels can pass it to `tail_probability`."""
        ordered, n = np.sort(deviations).astype(float, copy=False), len(deviations)
        tails = fit_tails(ordered[None, ::-1], np.array([n]), resolution, leave_out=False)
        # Thousands of live models each hold a tail, so below the top only every few scores are kept.
        n_top = min(n, math.isqrt(_SQUARED_TOP * n) + 1) if resolution else n
        stride = max(math.ceil((n - n_top) / _BULK_SCORES), 1)
        bulk, tail_share = ordered[: n - n_top][::-stride][::-1], _ALLOWANCE * (tails.size.item() + 1) / (n + 1)
        n_kept = len(bulk) + n_top
        numbers = n, tails.threshold.item(), tails.unit.item(), tail_share, resolution > 0, stride, len(bulk), n_kept
        self._table = np.empty(_SCORES + n_kept) if table is None else table
        np.concatenate(
            [numbers, tails.log_survival[0], bulk, ordered[n - n_top :]], out=self._table[: _SCORES + n_kept]
        )
        self._size: int = tails.size.item()

    def probability(self, deviation: float) -> float:
        """The chance that a new score is at least this large."""
        return tail_probability(self._table, deviation)

    def critical(self, alpha: float) -> float:
        """The score beyond which a new score's probability is under `alpha`."""
        n, tail_share = int(self._table[_N]), self._table.item(_TAIL_SHARE)
        if alpha >= tail_share:
            allowed = math.ceil(alpha * (n + 1) / _ALLOWANCE - 1)
            return self._largest(min(max(allowed, self._size + 1), n))
        table = self._table[None]
        tails = Tails(table[:, _THRESHOLD], table[:, _UNIT], np.array([self._size]), table[:, _CURVE:_SCORES])
        fitted = float(tails.score_at(np.array([alpha / tail_share]))[0])
        precedents = max(_PRECEDENTS, math.ceil(alpha * n))
        if not self._table[_HAS_UNIT] or precedents > n:
            return fitted
        reached = self._largest(precedents)
        return max(fitted, reached / _NEARLY if reached >= _FAR else reached)

    def _largest(self, rank: int) -> float:
        """The score of this rank from 1, as `_reaching` counts."""
        stride, n_bulk, n_kept = map(int, self._table[_STRIDE:_CURVE])
        in_bulk = rank - (n_kept - n_bulk)
        return self._table.item(_SCORES + (n_kept - rank if in_bulk <= 0 else n_bulk - 1 - (in_bulk - 1) // stride))


@kernel
def tail_probability(table: Floats, deviation: float) -> float:
    n = table[_N]
    if deviation <= table[_THRESHOLD]:
        return float(min(_ALLOWANCE * (_reaching(table, deviation) + 1) / (n + 1), 1.0))
    place = min(math.log1p((deviation - table[_THRESHOLD]) / table[_UNIT]), NODES[-1])
    node = max(_n_below(NODES, place) - 1, 0)
    slope = (table[_CURVE + node + 1] - table[_CURVE + node]) / (NODES[node + 1] - NODES[node])
    fitted = table[_TAIL_SHARE] * math.exp(slope * (place - NODES[node]) + table[_CURVE + node])
    if table[_HAS_UNIT]:
        precedents = _reaching(table, min(deviation, max(_FAR, _NEARLY * deviation)))
        precedents = precedents if precedents >= _PRECEDENTS else 0.0
    else:
        precedents = _reaching(table, deviation) - _reaching(table, np.nextafter(deviation, np.inf))
    return float(min(1.0, max(fitted, precedents / n, TINY)))


@kernel
def _reaching(table: Floats, deviation: float) -> float:
    """How many scores are at least this large; in the bulk, up to a stride too many."""
    below = _n_below(table[_SCORES : _SCORES + int(table[_N_KEPT])], deviation)
    in_bulk = max(table[_N_BULK] - below, 0.0)
    return float(min(table[_N_KEPT] - below + in_bulk * (table[_STRIDE] - 1), table[_N]))


@inlined
def _n_below(ordered: Floats, value: float) -> int:
    """As `searchsorted`, which takes Numba a second to compile."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low
