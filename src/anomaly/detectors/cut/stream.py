"""A forest on a stream: shingles, missing values, and the time-decayed sample of each tree.

Shingles are numbered from 0. A tree holds those of highest priority, and priorities and cuts are drawn from the
seed, the tree and that number alone, so nothing depends on how the stream was split into calls.
"""

import math
from typing import Any

import numpy as np

from anomaly.detectors.cut.scores import ATTRIBUTION, DEPTH, score_stream, scratch
from anomaly.detectors.cut.trees import HEAD, NODE, NONE, Path, Records, delete, grow, insert
from anomaly.detectors.random_bits import as_fraction, next_bits, stream_start
from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.aligned import aligned_zeros
from anomaly.stats.lanes.code import LANES
from anomaly.stats.lanes.hints import borrowed
from anomaly.stats.selection import select
from anomaly.threads import in_threads

LARGEST = 1e300  # values are clipped to this, so that the sides of a box have a finite sum
SAMPLE = np.dtype([("priority", "f8"), ("number", "i8"), ("leaf", "i8")])
_CACHED_TREES = 8  # these take a whole block of rows before the next ones start
_ROWS_AT_ONCE = 1 << 13
_LARGEST_LUCK = 37.0  # above -log(2**-53)


class Forest:
    """The trees, and the last rows of the stream. Rows are C-ordered float64, finite or NaN."""

    def __init__(self, trees: int, capacity: int, width: int, lags: int, decay: float, seed: int) -> None:
        self.capacity, self.width, self.lags, self.size = capacity, width, lags, width * lags
        self.decay, self.seed, self.seen = decay, np.uint64(seed % 2**64), 0
        self.heads = np.full(trees, np.array((NONE, 0, capacity, 0, 0), HEAD))
        self.nodes = aligned_zeros(trees * 2 * capacity * NODE.itemsize, np.uint8).view(NODE).reshape(trees, -1)
        self.nodes["left"] = np.arange(1, 2 * capacity + 1)
        self.corners = aligned_zeros(trees * 3 * capacity * self.size, np.float64).reshape(trees, -1)
        self.samples = np.zeros((trees, capacity), SAMPLE)
        # The last shingle as it came, and as it was learned. NaN in the second marks a column with no value yet.
        self.recent, self.filled = np.full((2, self.size), np.nan)

    def score(self, rows: Floats, answer: int) -> Floats:
        stream = _continued(self.recent, rows)
        trees = self.heads, self.nodes, self.corners
        count, room = (self.size, self.size + -self.size % LANES) if answer == ATTRIBUTION else (1, 1)
        totals = np.zeros((len(rows), room))

        def score(part: Floats, out: Floats) -> None:
            score_stream(*trees, part, self.width, self.size, answer, *scratch(self.capacity), out)

        if len(rows) <= _ROWS_AT_ONCE:
            score(stream, totals)
        else:
            firsts = range(0, len(rows), _ROWS_AT_ONCE)
            in_threads(lambda at: score(stream[at * self.width :], totals[at : at + _ROWS_AT_ONCE]), firsts)
        return (totals if count == room else totals[:, :count]) / float(len(self.heads))

    def learn(self, rows: Floats, scoring: bool) -> Floats:
        """Offer each row's shingle to each tree. Returns the scores that they had just before, if `scoring`."""
        first = self.seen - self.lags + 1
        stream, filled = self._advance(rows)
        trees = self.heads, self.nodes, self.corners, self.samples
        sampling = first, self.seed, self.decay
        totals = np.zeros((len(rows), int(scoring)))
        _learn(*trees, stream, filled, self.width, self.size, *sampling, *scratch(self.capacity), totals)
        return totals.ravel() / float(len(self.heads))

    def fit(self, rows: Floats) -> None:
        """Give a new forest the samples that `learn` would leave, and grow the trees from them."""
        filled = self._advance(rows)[1][self.size - self.width :]
        if (count := len(rows) - self.lags + 1) > 0:
            reach = self.capacity + _LARGEST_LUCK / self.decay if self.decay else count  # older ones cannot win
            numbers = np.arange(count - int(min(count, reach)), count)
            no_cuts = np.zeros(len(self.heads), np.int64), np.empty(0, np.int64), np.empty(0)
            self.plant(filled, self.choose(numbers) * self.width, *no_cuts)

    def choose(self, numbers: Integers) -> Integers:
        """Fill each tree's sample from these ascending shingles, and return the numbers chosen, a row a tree."""
        _choose(self.heads, self.samples, self.seed, numbers, self.decay)
        return np.ascontiguousarray(self.samples["number"][:, : len(numbers)])

    def plant(self, stream: Floats, starts: Integers, counts: Integers, axes: Integers, cuts: Floats) -> bool:
        """Grow the trees on the shingles that `choose` named, which lie at `starts` in `stream`.

        Each takes the next `counts[tree]` cuts. False if those are not the cuts of such a tree.
        """
        trees = self.heads, self.nodes, self.corners, self.samples
        return _plant(*trees, stream, starts, self.size, self.seed, counts, axes, cuts)

    def _advance(self, rows: Floats) -> tuple[Floats, Floats]:
        """Move past `rows`. Returns the values that their shingles cover, as they came and without gaps."""
        stream, filled, arrived = _fill(self.recent, self.filled, rows)
        if arrived and self.seen >= self.lags:
            # A column's first value stands for all its past. No tree has cut it, so each stays valid.
            corners = self.corners.reshape(-1, self.size)
            new = np.isnan(self.filled)
            corners[:, new] = np.tile(filled[: self.width], self.lags)[new]
        self.recent[:], self.filled[:] = stream[-self.size :], filled[-self.size :]
        self.seen += len(rows)
        return stream, filled


@kernel
def _continued(last: Floats, rows: Floats) -> Floats:
    """All but the oldest row of the shingle `last`, then `rows`, end to end."""
    count, width = rows.shape
    kept = len(last) - width
    stream = np.empty(kept + rows.size)
    for index in range(kept):
        stream[index] = last[width + index]
    for row in range(count):
        for column in range(width):
            value = rows[row, column]
            stream[kept + row * width + column] = math.copysign(LARGEST, value) if abs(value) > LARGEST else value
    return stream


@kernel
def _fill(recent: Floats, last: Floats, rows: Floats) -> tuple[Floats, Floats, bool]:
    """The continued stream; the same with each gap holding the value before it, or else the first to come;
    and whether a column has had its first value."""
    width, filled, arrived = rows.shape[1], _continued(last, rows), False
    for column in range(width):
        value = last[len(last) - width + column]
        for index in range(column, len(filled), width):
            if math.isnan(filled[index]):
                filled[index] = value
            elif math.isnan(value):
                arrived = True
                for earlier in range(column, index, width):
                    filled[earlier] = filled[index]
            value = filled[index]
    return _continued(recent, rows), filled, arrived


@kernel
def _draws(seed: np.uint64, tree: int, number: int) -> np.uint64:
    """The random state for one shingle in one tree."""
    return stream_start(stream_start(seed, tree), number)


@inlined
def _priority(state: np.uint64, number: int, decay: float) -> float:
    """Keeping the highest of these samples in proportion to exp(decay * number) (Duffield, Lund and Thorup, 2007)."""
    return decay * number - math.log(1 - as_fraction(next_bits(state)[1]))


@kernel
def _choose(heads: Records, samples: Records, seed: np.uint64, numbers: Integers, decay: float) -> None:
    """Whenever the candidates fill twice the sample, the lower half goes, and sets the bar. The later of a tie wins."""
    held = min(len(numbers), samples.shape[1])
    priorities, spare, chosen = np.empty(2 * held), np.empty(2 * held), np.empty(2 * held, np.int64)
    for tree in range(len(heads)):
        count, bar = 0, -np.inf
        for index in range(len(numbers)):
            number = numbers[index]
            priorities[count], chosen[count] = _priority(_draws(seed, tree, number), number, decay), number
            count += priorities[count] >= bar
            if count > held and (count == 2 * held or index + 1 == len(numbers)):
                for at in range(count):
                    spare[at] = priorities[at]
                bar, surplus, kept = select(spare[:count], count - held), -held, 0
                for at in range(count):
                    surplus += priorities[at] >= bar
                for at in range(count):
                    priority, dropped = priorities[at], surplus > 0 and priorities[at] == bar
                    priorities[kept], chosen[kept] = priority, chosen[at]
                    kept, surplus = kept + (priority >= bar and not dropped), surplus - dropped
                count = held
        for slot in range(held):
            samples[tree, slot]["priority"], samples[tree, slot]["number"] = priorities[slot], chosen[slot]
        heads[tree]["held"], heads[tree]["weakest"] = held, _weakest(samples[tree, :held])


@kernel
def _plant(
    heads: Records,
    nodes: Records,
    corners: Floats,
    samples: Records,
    stream: Floats,
    starts: Integers,
    size: int,
    seed: np.uint64,
    counts: Integers,
    axes: Integers,
    cuts: Floats,
) -> bool:
    first, sound = 0, True
    no_shingle: Any = np.int64(NONE)  # a literal would compile `_draws` a second time
    for tree in range(len(heads)):
        last, state = first + counts[tree], _draws(seed, tree, no_shingle)
        given = state, axes[first:last], cuts[first:last]
        sound &= grow(heads[tree], nodes[tree], corners[tree], stream, starts[tree], size, *given, samples[tree])
        first = last
    return sound


@inlined
def _weakest(samples: Records) -> int:
    """The sample of lowest priority, and the older of a tie."""
    found, lowest = 0, np.inf
    for slot in range(len(samples)):
        priority = samples[slot]["priority"]
        if priority <= lowest and (priority < lowest or samples[slot]["number"] < samples[found]["number"]):
            found, lowest = slot, priority
    return found


@kernel
def _learn(
    heads: Records,
    nodes: Records,
    corners: Floats,
    samples: Records,
    stream: Floats,
    filled: Floats,
    width: int,
    size: int,
    first_number: int,
    seed: np.uint64,
    decay: float,
    walks: Integers,
    paths: Path,
    gaps: Floats,
    totals: Floats,
) -> None:
    """Offer each shingle to each tree, after adding the tree's score of it to `totals`, if that has a column."""
    heads, nodes, corners, samples = borrowed(heads), borrowed(nodes), borrowed(corners), borrowed(samples)
    stream, filled, totals = borrowed(stream), borrowed(filled), borrowed(totals)
    walks, paths, gaps = borrowed(walks), borrowed(paths), borrowed(gaps)
    answer: Any = np.int64(DEPTH)  # a literal would compile `score_stream` a second time
    together, path = _CACHED_TREES if len(totals) > 1 else len(heads), paths.reshape(-1)
    for first_tree in range(0, len(heads), together):
        last_tree = min(first_tree + together, len(heads))
        trees = heads[first_tree:last_tree], nodes[first_tree:last_tree], corners[first_tree:last_tree]
        for row in range(max(-first_number, 0), len(totals)):
            start, number = row * width, first_number + row
            if totals.size:
                score_stream(*trees, stream[start:], width, size, answer, walks, paths, gaps, totals[row : row + 1])
            for tree in range(first_tree, last_tree):
                head, state = heads[tree], _draws(seed, tree, number)
                priority = _priority(state, number, decay)
                if head["held"] < samples.shape[1]:
                    sample = samples[tree, head["held"]]
                    head["held"] += 1
                else:
                    sample = samples[tree, head["weakest"]]
                    if priority < sample["priority"]:
                        continue
                    delete(head, nodes[tree], corners[tree], sample["leaf"], size, path)
                leaf = insert(head, nodes[tree], corners[tree], filled[start : start + size], next_bits(state)[0], path)
                sample["priority"], sample["number"], sample["leaf"] = priority, number, leaf
                if head["held"] == samples.shape[1]:
                    head["weakest"] = _weakest(samples[tree])
