"""A tool made ready for the index."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from reach_server.catalog.tool import Tool
from reach_server.dispatch.recall.links import Links
from reach_server.dispatch.recall.profile import Profile
from reach_server.dispatch.recall.text import is_english
from reach_server.dispatch.recall.topic import topics
from reach_server.dispatch.recall.words import Bag, bag, taught_bag
from reach_server.encoding.encoder import Vectors

ANY_LANGUAGE, ENGLISH = 0, 1
"""The encoders, by position."""

_SUMMARY_WEIGHT = 2
"""In the centre of a tool's past requests, its description counts as this many."""

_PHRASE_WEIGHT = 0.85
"""A phrase resembles any short request more than a description does, so its cosines are marked down."""

Taught = Mapping[str, float]
"""Past requests that led to a tool, and the weight of each."""


@dataclass(frozen=True, slots=True)
class Placement:
    """Where a tool lies for one encoder."""

    own: list[Vectors]
    not_for: list[Vectors]
    taught: list[Vectors]


@dataclass(frozen=True, slots=True)
class Entry:
    tool: Tool
    english: bool
    bag: Bag
    links: Links
    taught_bag: Bag | None
    taught: float


def texts(profile: Profile, taught: Taught, encoder: int) -> tuple[list[str], list[str], list[str]]:
    """What an encoder is given, in the order of Placement's fields."""
    groups = [profile.summary, *profile.phrases], profile.not_for, list(taught)
    if encoder == ANY_LANGUAGE:
        return groups
    own, not_for, requests = ([text for text in group if profile.english and is_english(text)] for group in groups)
    return own, not_for, requests


def entry(
    tool: Tool,
    profile: Profile,
    taught: Taught,
    vectors: Sequence[Mapping[str, Vectors]],
    small_talk: Mapping[int, Vectors],
) -> tuple[Entry, list[Placement]]:
    """`vectors` has each encoder's by text. With none from an encoder, the tool is found by its words."""
    placements = []
    for encoder, known in enumerate(vectors):
        own, not_for, requests = texts(profile, taught, encoder) if known else ([], [], [])
        lessons = [known[text] * taught[text] for text in requests]
        centre = [np.sum([*lessons, _SUMMARY_WEIGHT * known[profile.summary]], axis=0)] if lessons else []
        groups = [known[text] for text in own], [known[text] for text in not_for], centre
        towards, away, middle = (list(topics(np.array(g), small_talk[encoder])) if g else [] for g in groups)
        towards[1:], away = ([_PHRASE_WEIGHT * vector for vector in phrases] for phrases in (towards[1:], away))
        placements.append(Placement(towards, away, middle))
    return Entry(
        tool, profile.english, bag(profile), profile.links, taught_bag(taught) if taught else None, sum(taught.values())
    ), placements
