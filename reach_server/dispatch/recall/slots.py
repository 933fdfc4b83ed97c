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
    found: Slots = np.flatnonzero(scores > 0)
    if len(found) <= count:
        return found
    values = scores[found]
    least = np.partition(values, -count)[-count]
    tied: Slots = found[values >= least]
    above: Slots = found[values > least]
    return tied if len(tied) <= 8 * count else above if len(above) else tied[:count]
