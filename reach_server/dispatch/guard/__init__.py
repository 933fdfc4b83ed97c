"""The read-only guard: "what is the refund policy?" must not reach `refund_submit`.

It looks for evidence that the user asked for a tool's action. Whatever it cannot read counts as not asked, which
costs a confirmation and never a wrong write.
"""

import re

from reach_server.dispatch.candidate import Candidate
from reach_server.dispatch.guard import chinese, english
from reach_server.dispatch.guard.actions import NEAR, SELF_CONTAINED, Intent, Wish, stem
from reach_server.dispatch.guard.effects import Effects, effects
from reach_server.dispatch.phrases import HAN, normal

__all__ = ["Intent", "guard", "read_intent"]

_SENTENCE_END = re.compile(r"(?<=[?!。\n])|(?<=\.)\s")
_QUOTED = re.compile(r"\"[^\"]{1,300}\"|“[^“”]{1,300}”|「[^「」]{1,300}」|(?<!\w)'[^']{1,300}'(?!\w)|`[^`]{1,300}`")
_HAN = re.compile(f"[{HAN}]")
_LATIN_WORD = re.compile(r"[A-Za-z]{2,}(?![\w-])")
_LONGEST_SENTENCE = 1000


def read_intent(query: str) -> Intent:
    text = normal(query).strip()
    # What is quoted is a title or somebody else's words.
    text = text[1:-1] if _QUOTED.fullmatch(text) else _QUOTED.sub("X", text)
    intent = Intent()
    for sentence in _SENTENCE_END.split(text):
        if len(sentence := " ".join(sentence.split())) <= _LONGEST_SENTENCE:
            language = chinese if len(_HAN.findall(sentence)) > len(_LATIN_WORD.findall(sentence)) else english
            language.read(sentence, intent)
    intent.wishes = [wish for wish in intent.wishes if wish.action not in intent.refused][:20]
    return intent


def guard(intent: Intent, candidates: list[Candidate]) -> None:
    """Marks each write, given best first, as requested or withheld."""
    writes = [candidate for candidate in candidates if candidate.tool.writes]
    for wish in intent.wishes:
        for candidate in _granted(wish, writes, candidates):
            candidate.requested = effects(candidate.tool).actions.isdisjoint(intent.refused)
    for candidate in writes:
        tool = candidate.tool
        # An agent stands for many actions, and its own calls pass through the guard again.
        candidate.requested |= tool.is_agent and any(wish.action for wish in intent.wishes)
        known = bool(tool.level) or (not tool.is_agent and effects(tool).seems_to_write)
        candidate.withheld = known and not candidate.requested


def _granted(wish: Wish, writes: list[Candidate], ranked: list[Candidate]) -> list[Candidate]:
    """Of the tools that one verb could mean, those that fit it best: "cancel my order" leaves the subscription be."""
    fits = [(fit, write) for write in writes if (fit := _fit(wish, effects(write.tool)))]
    if not fits:
        return []
    best = max(fit for fit, _ in fits)
    granted = [write for fit, write in fits if fit == best]
    if best[0] == 1:  # Only the verb agrees.
        granted = granted[:1]
    # "Book a hotel in Rome" has to find one first, when a search fits it better than the booking does.
    if wish.unchosen and wish.action in ("book", "buy") and not ranked[0].tool.writes:
        return []
    return granted


def _fit(wish: Wish, tool: Effects) -> tuple[int, bool, int] | None:
    """How well the object agrees, whether the verb is the tool's very own, and the words in common."""
    exact = wish.action in tool.actions or (not wish.action and any(_says(wish.text, verb) for verb in tool.verbs))
    if not exact and tool.actions.isdisjoint(NEAR.get(wish.action, ())):
        return None
    if shared := wish.about & tool.subject:
        return 3, exact, len(shared)
    if shared := wish.about & tool.mentions:
        return 2, exact, len(shared)
    other_language = bool(_HAN.search(wish.text)) and not tool.chinese
    if exact and (not wish.names_object or not wish.action or wish.action in SELF_CONTAINED or other_language):
        return 1, exact, 0
    return None


def _says(text: str, verb: str) -> bool:
    if _HAN.match(verb):
        return verb in text
    words = verb.split()
    return list(map(stem, re.findall(r"\w+", text)[: len(words)])) == list(map(stem, words))
