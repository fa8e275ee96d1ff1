"""Several forests that score one row in a single call, because a call costs as much as 300 trees do."""

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.isolation_nodes import NODE, Floats, Nodes
from anomaly.detectors.isolation_trees import Trees, walk_row
from anomaly.jit import kernel


class Bundle:
    """`counts` holds, for each forest, the ascending numbers of trees to give a score for."""

    def __init__(self, forests: list[Trees], counts: list[NDArray[np.int64]]) -> None:
        parts = [(trees.nodes, trees.starts, trees.typical, each) for trees, each in zip(forests, counts, strict=True)]
        self._edges = np.cumsum([[0] * 4, *([len(array) for array in part] for part in parts)], axis=0, dtype=np.int64)
        # Nodes are joined as plain words, which NumPy copies many times faster than records.
        self._nodes = np.concatenate([trees.nodes.view(np.uint64) for trees in forests]).view(NODE)
        self._starts, self._typical, self._counts = (np.concatenate([part[at] for part in parts]) for at in (1, 2, 3))
        self._shapes = np.array([(trees.depth, trees.usual_length) for trees in forests])
        self.forests = [
            trees._replace(nodes=self._nodes[self._edges[at, 0] : self._edges[at + 1, 0]])
            for at, trees in enumerate(forests)
        ]
        """The same forests, sharing this bundle's memory."""

    def score_row(self, features: Floats) -> Floats:
        """`features` holds each forest's row, end to end; the scores come back in the same way."""
        scores = np.empty(len(self._counts))
        _walk(self._nodes, self._starts, self._typical, self._counts, self._edges, self._shapes, features, scores)
        return scores


@kernel
def _walk(
    nodes: Nodes,
    starts: NDArray[np.uint32],
    typical: Floats,
    counts: NDArray[np.int64],
    edges: NDArray[np.int64],
    shapes: Floats,
    features: Floats,
    scores: Floats,
) -> None:
    for forest in range(len(shapes)):
        begin, end = edges[forest], edges[forest + 1]
        walk_row(
            nodes[begin[0] : end[0]],
            starts[begin[1] : end[1]],
            typical[begin[2] : end[2]],
            int(shapes[forest, 0]),
            shapes[forest, 1],
            features[begin[2] : end[2]],
            counts[begin[3] : end[3]],
            scores[begin[3] : end[3]],
        )
