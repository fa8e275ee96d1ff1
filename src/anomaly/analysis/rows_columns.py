"""Each column of a table by itself: how far out its values lie in their groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from anomaly.analysis.assembly import Arrangement
from anomaly.analysis.deviations import FEWEST_STEPS, Deviations, bounded, standardise
from anomaly.analysis.flags import JudgedColumn
from anomaly.analysis.rows_group import CELLS_AT_ONCE, NORMAL_Q90, columns_at_once
from anomaly.detectors.arrays import read_only
from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.selection import middle_and_reach
from anomaly.tables.panel import as_numbers
from anomaly.threads import in_threads

_ROUNDING, _PLAIN = 1e-13, 1e50
_FEWEST_TURNED = 1000
_ROWS_PER_DEVIATION = 50
_WOBBLE, _WOBBLE_AT_ZERO = 1e-3, 1e-6


class Columns(NamedTuple):
    each: list[JudgedColumn]
    """Their deviations are the rows of `signed`."""
    signed: Floats
    zeros: Floats
    """By group and column; see `Group`."""
    codes: dict[int, Integers]
    """As in `Group`."""


def is_category(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum | pl.Boolean)


def numbers_of(column: pl.Series) -> Floats:
    """Where it can be, the column's own memory."""
    if column.dtype == pl.Float64 and not np.isinf(values := column.to_numpy()).any():
        return values
    return as_numbers([column])[:, 0]


def by_row(columns: Sequence[Floats]) -> Floats:
    """The matrix of those columns, turned in pieces that fit the cache."""
    rows, step = np.empty((len(columns[0]), len(columns))), max(CELLS_AT_ONCE // len(columns), _FEWEST_TURNED)
    for start in range(0, len(rows), step):
        rows[start : start + step] = np.array([column[start : start + step] for column in columns]).T
    return rows


def judge_columns(columns: list[pl.Series], arranged: Arrangement, baseline: int | None) -> Columns:
    """A number by its distance from its group's median; a category by how much rarer it is than the commonest."""
    signed, judged = np.empty((len(columns), arranged.n_rows)), {}
    zeros, firsts = np.full((len(arranged.edges) - 1, len(columns)), np.nan), arranged.edges[:-1]

    def judge_category(at: int) -> tuple[int, Integers]:
        categories = columns[at] if arranged.as_given else columns[at].gather(arranged.order)
        judged[at] = _judge_category(categories, own := _codes(categories), arranged.edges, signed[at])
        return at, own

    categorical = [at for at, column in enumerate(columns) if is_category(column)]
    codes = dict(in_threads(judge_category, categorical, worthwhile=arranged.n_rows > CELLS_AT_ONCE // 8))
    numbers, step = [at for at in range(len(columns)) if at not in codes], columns_at_once(arranged.n_rows)

    def judge_numbers(batch: list[int]) -> None:
        arrays = [arranged.arranged(numbers_of(columns[at])) for at in batch]
        values = arrays[0][None] if len(batch) == 1 else np.array(arrays)
        whole = batch[-1] - batch[0] < len(batch)
        own = signed[batch[0] : batch[-1] + 1] if whole else np.empty(values.shape)
        expected, scale, _ = standardised(values, arranged.edges, baseline or arranged.n_rows, own)
        zeros[:, batch] = -(expected[:, firsts] / scale[:, firsts]).T
        if not whole:
            signed[batch] = own
        for at, *parts in zip(batch, values, expected, scale, strict=True):
            judged[at] = JudgedColumn(columns[at].name, parts[0], Deviations(parts[1], parts[2], signed[at]))

    in_threads(judge_numbers, [numbers[start : start + step] for start in range(0, len(numbers), step)])
    return Columns([judged[at] for at in range(len(columns))], signed, zeros, codes)


def _codes(categories: pl.Series) -> Integers:
    if categories.dtype != pl.Boolean:
        categories = categories.cast(pl.Enum(categories.drop_nulls().unique().cast(pl.String).sort())).to_physical()
    return categories.cast(pl.Int64).fill_null(-1).to_numpy()


def _judge_category(categories: pl.Series, codes: Integers, edges: Integers, rarity: Floats) -> JudgedColumn:
    counts, most = _company(codes.copy(), edges, int(codes.max()) + 1)
    most = _for_each_row(most, edges)
    np.sqrt(2 * np.log(most / counts), out=rarity)
    return JudgedColumn(categories.name, counts, Deviations(most, np.broadcast_to(1.0, len(codes)), rarity), categories)


@kernel
def _company(codes: Integers, edges: Integers, n_codes: int) -> tuple[Floats, Floats]:
    """How many rows of its group share each row's code, and the most in each group."""
    counts, most, tally = np.empty(len(codes)), np.empty(len(edges) - 1), np.zeros(n_codes + 1)
    tally[-1] = np.nan
    for group in range(len(most)):
        most[group] = np.nan
        for row in range(edges[group], edges[group + 1]):
            tally[codes[row]] += 1
        for row in range(edges[group], edges[group + 1]):
            counts[row] = tally[codes[row]]
            most[group] = np.fmax(most[group], counts[row])
        for row in range(edges[group], edges[group + 1]):
            tally[codes[row]] *= 0
    return counts, most


def standardised(
    columns: Floats, edges: Integers, n_fitted: int, signed: Floats, *, smooth: bool = False
) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """By column and row, the expected values and the scales, and in `signed` the deviations; and which are plain.

    The median is one of the values, and a group is flat unless over a tenth differ from it. If `smooth`, the median may
    lie between two, and three that differ will do. A plain column has no flat group whose scale must be guessed, and
    no absurd value or deviation.
    """
    n_fitted = min(n_fitted, columns.shape[1])

    def fit(values: Floats, out: Floats) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        return _standardise(np.asarray(read_only(values), float), edges, n_fitted, smooth, out)

    middles, scales, plain = fit(columns, signed)
    expected, scale = _for_each_row(middles, edges), _for_each_row(scales, edges)
    if not plain.all():
        values, shape = bounded(columns[~plain]), signed[~plain].shape
        series = np.append(np.arange(len(values))[:, None] * edges[-1] + edges[:-1], values.size)
        middles, scales = (_for_each_row(part, edges).ravel() for part in fit(values, np.empty(shape))[:2])
        found = standardise(values.ravel(), middles, scales, series)
        expected, scale = expected.copy(), scale.copy()
        expected[~plain], scale[~plain], sizes = (part.reshape(shape) for part in found)
        with np.errstate(over="ignore"):
            signed[~plain] = np.copysign(sizes, columns[~plain] - expected[~plain])
    return expected, scale, plain


def _for_each_row(by_group: Floats, edges: Integers) -> Floats:
    """Along the last axis. One group takes no memory."""
    if len(edges) == 2:
        return np.broadcast_to(by_group, (*by_group.shape[:-1], edges[-1]))
    return by_group.repeat(np.diff(edges), axis=-1)


@inlined
def _among_few(step: float, middle: float, known: int, differing: int) -> float:
    """The scale of a flat group whose few other values lie a typical `step` away, or 0 if that is a mere wobble.

    Such a step is ordinary, whatever its unit, unless it is rare. As with a category, it is then the stranger the
    more rows keep the rule.
    """
    wobbles = step <= max(_WOBBLE * abs(middle), _WOBBLE_AT_ZERO)
    return 0.0 if wobbles else step / max(known / (_ROWS_PER_DEVIATION * differing), 1.0)


@inlined
def _are_faults(values: Floats, middle: float, step: float) -> bool:
    """Whether the typical `step` takes a reading to 0 or past it. Those of a switch are no faults."""
    fallen = 0
    for value in values:
        fallen += value * middle <= 0
    return bool(middle and fallen and step >= abs(middle) and step != 1)


@kernel
def _standardise(
    columns: Floats, edges: Integers, n_fitted: int, smooth: bool, signed: Floats
) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """The medians and scales are by column and group. Only for a plain column is `signed` right."""
    middles, scales = np.empty((len(columns), len(edges) - 1)), np.empty((len(columns), len(edges) - 1))
    plain = np.empty(len(columns), np.bool_)
    for column in range(len(columns)):
        odd = False
        for group in range(len(edges) - 1):
            values, out = columns[column, edges[group] : edges[group + 1]], signed[column, edges[group] :]
            for row in range(len(values)):  # to an array of the one type that kernels are compiled for
                out[row] = values[row]
            middle, reach, known, differing = middle_and_reach(out[: min(n_fitted, len(values))], smooth / 2)
            enough = differing >= (3 if smooth else known - 9 * (known - 1) // 10)
            middles[column, group] = middle + 0.0  # which keeps -0 out of the reasons
            scale = reach / NORMAL_Q90 * enough
            if not enough and 1 < differing < FEWEST_STEPS and not _are_faults(out[: len(values)], middle, reach):
                scale = _among_few(reach, middle, known, differing)
            scales[column, group] = scale
            odd |= not (_ROUNDING * abs(middle) < scale < _PLAIN)
            for row in range(len(values)):
                gap = out[row] - middle
                out[row] = 0.0 if abs(gap) <= _ROUNDING * abs(middle) else gap / scale
                odd |= abs(out[row]) > _PLAIN
        plain[column] = not odd
    return middles, scales, plain
