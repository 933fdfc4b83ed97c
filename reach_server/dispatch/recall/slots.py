"""Each indexed tool has a slot, its position in the index's arrays. Slot 0 is nobody's."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Slots = NDArray[np.intp]
Mask = NDArray[np.bool_]
Scores = NDArray[np.float32]
A = TypeVar("A", bound=NDArray[Any])


def with_room(array: A, position: int) -> A:
    """The array, or a longer copy padded with zeros, in which `position` exists."""
    if position < len(array):
        return array
    longer: Any = np.zeros((2 * position + 1, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer  # type: ignore[no-any-return]


def best(scores: Scores, count: int) -> Slots:
    """Where about the `count` highest positive scores are. Ties stay in or out together, whatever their slots."""
    positive = scores[scores > 0]
    least = np.partition(positive, -count)[-count] if len(positive) > count else positive.min(initial=np.inf)
    tied: Slots = (scores >= least).nonzero()[0]
    if len(tied) <= 8 * count:
        return tied
    above: Slots = tied[scores[tied] > least]
    return above if len(above) else tied[:count]
