"""Near pairs among many vectors, without comparing each with all.

The set is halved along random directions until the parts are small, and each part is compared exactly. Near vectors
seldom fall on different sides, and several rounds with other directions find most of those that did.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from reach_server.encoding.encoder import Vectors

_EXACT_UP_TO, _PART, _ROUNDS = 3000, 768, 6
# Of each vector in each round, so that a thousand copies of one tool do not make half a million pairs.
_NEAREST = 3


def near_pairs(vectors: Vectors, alike: float) -> dict[tuple[int, int], float]:
    """Cosines of at least `alike`, by the two rows, the lower first."""
    if not vectors.size:
        return {}
    everything, random = np.arange(len(vectors)), np.random.default_rng(0)
    if len(vectors) <= _EXACT_UP_TO:
        return dict(_compared(vectors, everything, alike))
    parts = (part for _ in range(_ROUNDS) for part in _halved(vectors, everything, random))
    return dict(pair for part in parts for pair in _compared(vectors, part, alike))


def _halved(vectors: Vectors, rows: NDArray[np.intp], random: np.random.Generator) -> Iterator[NDArray[np.intp]]:
    if len(rows) <= _PART:
        yield rows
        return
    own = vectors[rows]
    direction = np.subtract(*own[random.choice(len(rows), 2, replace=False)])
    # Two steps towards the direction in which they differ most, along which near pairs are cut least often.
    for _ in range(2):
        along = own @ direction
        direction = (along - along.mean()) @ own
    for half in np.array_split(rows[np.argsort(own @ direction)], 2):
        yield from _halved(vectors, half, random)


def _compared(vectors: Vectors, rows: NDArray[np.intp], alike: float) -> Iterator[tuple[tuple[int, int], float]]:
    own = vectors[rows]
    cosines = own @ own.T
    np.fill_diagonal(cosines, -1)
    for line in np.flatnonzero(cosines.max(axis=1) >= alike):
        near = np.flatnonzero(cosines[line] >= alike)
        for other in near[np.argsort(-cosines[line, near], kind="stable")[:_NEAREST]]:
            first, second = sorted((int(rows[line]), int(rows[other])))
            yield (first, second), float(cosines[line, other])
