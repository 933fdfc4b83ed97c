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
    # The peaks of a few groups give a floor, which spares the slow steps nearly all of the scores.
    groups = 16 * count
    peaks = scores[: len(scores) // groups * groups].reshape(-1, groups).max(axis=0, initial=0)
    floor = np.partition(peaks, -count)[-count]
    high = (scores >= floor if floor else scores > 0).nonzero()[0]
    least = np.partition(scores[high], -count)[-count] if len(high) > count else 0
    tied: Slots = high[scores[high] >= least]
    if len(tied) <= 8 * count:
        return tied
    above: Slots = tied[scores[tied] > least]
    return above if len(above) else tied[:count]
