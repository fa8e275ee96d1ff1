"""How odd a category is, or a pair of them, as a normal deviation. Codes count from 0, and -1 is a hole."""

from typing import NamedTuple

import numpy as np

from anomaly.stats.arrays import Floats, Integers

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
    known = (first >= 0) & (second >= 0)
    first, second = first[known], second[known]
    firsts, seconds, pairs = np.bincount(first), np.bincount(second), _pair_codes(first, second)
    freedom = (np.count_nonzero(firsts) - 1) * (np.count_nonzero(seconds) - 1)
    if freedom < 1 or not len(first):
        return 0.0
    chi_square = len(first) * ((np.bincount(pairs)[pairs] / (firsts[first] * seconds[second])).sum() - 1)
    return float((chi_square - freedom) / np.sqrt(2 * freedom))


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
