"""A request's one pass through an encoder."""

from collections.abc import Sequence

from reach_server.dispatch.recall.entry import ANY_LANGUAGE, ENGLISH
from reach_server.dispatch.recall.index import Reading
from reach_server.dispatch.recall.text import clauses, clean, is_english, shortened, words
from reach_server.encoding.encoder import Encoder

_REQUEST_BYTES, _CONTEXT_BYTES = 1000, 400


def read(encoders: Sequence[Encoder], request: str, context: str, english_tools: bool) -> Reading:
    """With no encoders, its words alone."""
    parts = clauses(shortened(clean(request), _REQUEST_BYTES))
    if context := shortened(clean(context), _CONTEXT_BYTES):
        parts.append(context)
    found = [words(part) for part in parts]
    views = [[word for part in found for word in part], *(found if len(parts) > 1 else ())]
    if not encoders or not parts:
        return Reading(views, ANY_LANGUAGE, None)
    encoder = ENGLISH if len(encoders) > 1 and english_tools and all(map(is_english, parts)) else ANY_LANGUAGE
    return Reading(views, encoder, encoders[encoder].encode_clauses(parts)[: len(views)])
