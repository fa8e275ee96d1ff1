"""Several forests that score a few rows in a single call, because a call costs as much as 300 trees do."""

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.isolation_nodes import NODE, Floats, Nodes
from anomaly.detectors.isolation_trees import Trees, walk_row
from anomaly.jit import kernel


class Bundle:
    """`counts` holds, for each forest, the ascending numbers of trees to give a score for.

    Those scores are numbered end to end, and each of `outputs` picks one and gives an offset to take from it.
    """

    def __init__(self, forests: list[Trees], counts: list[NDArray[np.int64]], outputs: list[tuple[int, float]]) -> None:
        parts = [(trees.nodes, trees.starts, trees.typical, each) for trees, each in zip(forests, counts, strict=True)]
        self._edges = np.cumsum([[0] * 4, *([len(array) for array in part] for part in parts)], axis=0, dtype=np.int64)
        # Nodes are joined as plain words, which NumPy copies many times faster than records.
        self._nodes = np.concatenate([trees.nodes.view(np.uint64) for trees in forests]).view(NODE)
        self._starts = np.concatenate([trees.starts for trees in forests])
        self._typical = np.concatenate([trees.typical for trees in forests])
        self._counts = np.concatenate(counts)
        self._outputs = np.array(outputs, np.float64)
        self._shapes = np.array([(trees.depth, trees.usual_length) for trees in forests])
        self.forests = [
            trees._replace(nodes=self._nodes[self._edges[at, 0] : self._edges[at + 1, 0]])
            for at, trees in enumerate(forests)
        ]
        """The same forests, sharing this bundle's memory."""

    def score_rows(self, features: Floats) -> Floats:
        """Each row of `features` holds every forest's features, end to end. One column comes back per output."""
        scores = np.empty((len(features), len(self._outputs)))
        forests = self._nodes, self._starts, self._typical, self._counts, self._edges, self._shapes
        _walk(*forests, self._outputs, features, scores)
        return scores


@kernel
def _walk(
    nodes: Nodes,
    starts: NDArray[np.uint32],
    typical: Floats,
    counts: NDArray[np.int64],
    edges: NDArray[np.int64],
    shapes: Floats,
    outputs: Floats,
    features: Floats,
    scores: Floats,
) -> None:
    every = np.empty((len(features), len(counts)))
    # All rows pass through one forest while it is in the cache.
    for forest in range(len(shapes)):
        begin, end = edges[forest], edges[forest + 1]
        for row in range(len(features)):
            walk_row(
                nodes[begin[0] : end[0]],
                starts[begin[1] : end[1]],
                typical[begin[2] : end[2]],
                int(shapes[forest, 0]),
                shapes[forest, 1],
                features[row, begin[2] : end[2]],
                counts[begin[3] : end[3]],
                every[row, begin[3] : end[3]],
            )
    for row in range(len(features)):
        for output in range(len(outputs)):
            scores[row, output] = every[row, int(outputs[output, 0])] - outputs[output, 1]
