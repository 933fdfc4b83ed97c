"""A request's one pass through an encoder."""

import re
from collections.abc import Mapping, Sequence

from reach_server.dispatch.recall.entry import ANY_LANGUAGE, ENGLISH
from reach_server.dispatch.recall.index import Reading
from reach_server.dispatch.recall.links import gives_id
from reach_server.dispatch.recall.text import clauses, clean, is_english, shortened, words
from reach_server.dispatch.recall.topic import topics
from reach_server.encoding.encoder import Encoder, Vectors

_REQUEST_BYTES, _CONTEXT_BYTES = 1000, 400
# Asks for something to be done, as against a question in general.
_PLEA = re.compile(r"(?i)\b(?:me|my|please|(?:can|could) you|i need|i want)\b|[帮请我]")
# Ids, dates and quotation marks say nothing about the tool, and take up a sixth of a detailed request's tokens.
_NOISE = re.compile(r"""(?a)\b(?=[\w:.-]{5})(?:[A-Za-z_:.-]*\d){2}[\w:-]*|["“”]|\B'|'\B""")


def read(
    encoders: Sequence[Encoder],
    small_talk: Mapping[int, Vectors],
    request: str,
    context: str,
    english_tools: bool,
    hurry: bool = False,
) -> Reading:
    """With no encoders, its words alone. `small_talk` is each encoder's direction for it."""
    parts = clauses(shortened(clean(request), _REQUEST_BYTES))
    if context := shortened(clean(context), _CONTEXT_BYTES):
        parts.append(context)
    found = [words(part) for part in parts]
    views = [[word for part in found for word in part], *(found if len(parts) > 1 else ())]
    english, has_id, pleads = all(map(is_english, parts)), any(map(gives_id, parts)), any(map(_PLEA.search, parts))
    if not encoders or not parts:
        return Reading(views, ANY_LANGUAGE, None, english, has_id, pleads)
    encoder = ENGLISH if len(encoders) > 1 and english_tools and english else ANY_LANGUAGE
    plain = [_NOISE.sub("", part).strip() or part for part in parts]
    vectors = topics(encoders[encoder].encode_clauses(plain, hurry)[: len(views)], small_talk.get(encoder))
    return Reading(views, encoder, vectors, english, has_id, pleads)
