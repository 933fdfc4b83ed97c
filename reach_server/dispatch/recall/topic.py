"""Takes out of vectors what all short messages have in common, which leaves what they are about.

Without this a two-character alias lies near every greeting, and near "?".
"""

from collections.abc import Mapping

import numpy as np

from reach_server.encoding.encoder import Vectors, unit
from reach_server.errors import DependencyUnavailable

SMALL_TALK = ("ok", "yes", "please", "what", "can you help me", "I have a question", "do it", "this one", "hi there")


def small_talk(vectors: Mapping[str, Vectors]) -> Vectors:
    """The direction in which small talk lies, from an encoder's vectors of those phrases."""
    return unit(np.sum([vectors[phrase] for phrase in SMALL_TALK], axis=0))


def topics(vectors: Vectors, direction: Vectors | None) -> Vectors:
    if direction is None:
        return vectors
    check_size(vectors, direction)
    return unit(vectors - np.outer(vectors @ direction, direction))


def check_size(vectors: Vectors, direction: Vectors) -> None:
    if vectors.shape[-1] != len(direction):
        raise DependencyUnavailable(
            f"the encoder's vectors now have {vectors.shape[-1]} dimensions, not {len(direction)}; "
            "when the model behind an endpoint changes, change encoder.model too, so that tools are encoded again"
        )
