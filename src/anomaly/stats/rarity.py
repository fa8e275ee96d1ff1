"""How odd a category is, or a pair of them, as a normal deviation. Codes count from 0, and -1 is a hole."""

import math
from typing import NamedTuple

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.hints import compile_small

_LEAST_RARITY, _ALIKE = 20, 8
_FEWEST, _FEW, _FEW_SHARE = 2, 5, 0.001
_ROWS_PER_DEVIATION, _LARGEST = 50, 12.0
_DENSE_CELLS = 1 << 16


class Rarity(NamedTuple):
    deviation: Floats
    company: Floats
    """How many fitted rows are alike, counting the row itself."""
    ratio: Floats
    """How many times commoner the usual alternative is."""


def category_rarity(codes: Integers, n_fitted: int) -> Rarity:
    company = _company(codes, n_fitted)
    return _rarity(company, np.fmax.reduce(company) / company, n_fitted)


def pair_rarity(first: Integers, second: Integers, n_fitted: int) -> Rarity:
    """A pair is rare if each of its categories has a much commoner partner."""
    company = _company(_pair_codes(first, second), n_fitted)
    commonest = np.minimum(_largest_by(first, company), _largest_by(second, company))
    return _rarity(company, commonest / company, n_fitted)


def dependence(first: Integers, second: Integers) -> float:
    """Pearson's chi-square of two columns, in standard deviations above what independent ones give."""
    shares, freedom = _shares(first, second, _pair_codes(first, second))
    if freedom < 1 or not len(shares):
        return 0.0
    return float((len(shares) * (shares.sum() - 1) - freedom) / math.sqrt(2 * freedom))


@kernel
def _shares(first: Integers, second: Integers, pairs: Integers) -> tuple[Floats, int]:
    """For each row with both, the count of its pair over the product of those of its categories; and the freedom."""
    compile_small()
    (firsts, n_firsts), (seconds, n_seconds) = _tally(first, pairs), _tally(second, pairs)
    both, shares, count = _tally(pairs, pairs)[0], np.empty(len(pairs)), 0
    for row in range(len(pairs)):
        if pairs[row] >= 0:
            shares[count] = both[pairs[row]] / (firsts[first[row]] * seconds[second[row]])
            count += 1
    return shares[:count], (n_firsts - 1) * (n_seconds - 1)


@kernel
def _tally(codes: Integers, pairs: Integers) -> tuple[Integers, int]:
    """Of the rows that have a pair: how many have each code, and how many codes they have."""
    largest, distinct = 0, 0
    for row in range(len(codes)):
        largest = max(largest, codes[row])
    counts = np.zeros(largest + 1, np.int64)
    for row in range(len(codes)):
        if pairs[row] >= 0:
            distinct += counts[codes[row]] == 0
            counts[codes[row]] += 1
    return counts, distinct


def _pair_codes(first: Integers, second: Integers) -> Integers:
    pairs = first * (second.max(initial=0) + 1) + second
    if pairs.max(initial=0) > max(_DENSE_CELLS, len(pairs)):
        pairs = np.unique(pairs, return_inverse=True)[1]
    return np.where((first < 0) | (second < 0), -1, pairs)


def _company(codes: Integers, n_fitted: int) -> Floats:
    counts = np.bincount(codes[:n_fitted] + 1, minlength=codes.max() + 2).astype(float)
    counts[0] = np.nan
    company = counts[codes + 1]
    company[n_fitted:] += 1
    return company


def _largest_by(codes: Integers, values: Floats) -> Floats:
    largest = np.zeros(codes.max() + 2)
    np.maximum.at(largest, codes, np.fmax(values, 0.0))
    return largest[codes]


def _rarity(company: Floats, rarity: Floats, n_fitted: int) -> Rarity:
    """A few rows that are far rarer than all others break a rule, and the more surely the more rows keep it."""
    deviations = np.sqrt(2 * np.log(rarity))
    rarest = np.fmax.reduce(rarity)
    if rarest >= _LEAST_RARITY:
        alike = rarity >= rarest / _ALIKE
        if (count := max(int(alike[:n_fitted].sum()), 1)) <= min(max(n_fitted * _FEW_SHARE, _FEWEST), _FEW):
            lone = alike & (rarity >= _LEAST_RARITY)
            deviations[lone] += min(n_fitted / (_ROWS_PER_DEVIATION * count), _LARGEST)
    return Rarity(deviations, company, rarity)
