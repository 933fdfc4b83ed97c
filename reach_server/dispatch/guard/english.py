"""The mood of each clause of an English sentence: a command, a question, a lookup or a refusal."""

import dataclasses
import re

from reach_server.dispatch.guard.actions import Intent
from reach_server.dispatch.guard.english_verbs import VERB, first_action, pattern, wish_in

_CLAUSES = pattern(r"(, |[;()]|: | - |—|(?<![\w-])(?:and|then|but|so|or|because)(?![\w-])|(?<=\w )(?=please \w+ \w))")
_FILLER = pattern(
    r"(?:(?:hi|hey|hello|ok|okay|yes|yeah|yep|sure|well|alright|actually|also|now|first|next|finally|thanks|"
    r"immediately|quickly|simply|instead|afterwards|after that|go ahead)\b\s*)*"
)
_I = r"(?:i|we)(?:'d| would| really| just| still| also| urgently)*"
_LEAD_INS = (
    r"please|pls|plz|kindly|just|also|now|possibly|go ahead|let'?s|let me|be able to|make sure to",
    r"(?:can|could|would|will) (?:you|u)(?: mind)?|(?:can|could) we|you (?:need|have) to",
    rf"(?:{_I} )?(?:would )?(?:like|love|want|need|wish)(?: for)?(?: you)? to|{_I} (?:have to|wanna)",
    r"(?:i|we)(?:'ve| have)? decided to|(?:i'm|i am|we're|we are) (?:ready|looking) to",
    rf"(?:{_I} need (?:your )?)?(?:help|assist)(?: me| us)?(?: to)?|(?:with|in)(?= \w+ing\b)",
)
_LEAD_IN = pattern(rf"(?:(?:{'|'.join(_LEAD_INS)})\b\s*)+")
_QUESTION = pattern(
    r"(?:what|how|why|when|where|which|who|whose|whether|is|are|am|was|were|do|does|did|has|have|can|could|may|"
    r"should|shall|will|would|any)(?:n't)?\b"
)
_ENDS_ASKING = pattern(r"\b(?:how|when|where|why|possible|allowed)\W*$")
_MAY_I = pattern(r"(?:(?:can|could|may) i|is it possible to) ")
_INDIRECT = pattern(r"\b(?:how|whether|what|why|if i|if we|wonder\w*|thinking|considering|explain)\b")
_LOOKUP = pattern(
    r"(?:show|tell|check(?!-)|see|view|know|list|explain|describe|read|ask|understand|learn|track|display|compare|"
    r"\w+ (?:me|us)(?= (?:how|what|when|where|which|who|why|whether)\b)|"
    r"(?P<search>find|search|look|locate|browse|recommend|suggest))(?:ing)?\b"
)
_REFUSAL = pattern(r"\b(?:don'?t|do not|never|not|no|without|won'?t|shouldn'?t|mustn'?t|hold off|avoid)\b")
_OPEN_REFUSAL = pattern(r"\b(?:(?:do|must|should)(?: not|n'?t)|never|not to)(?: ever)?$")
_RETRACTIONS = (
    r"no|on second thoughts?",
    r"never ?mind|forget (?:it|that)|scratch that|just kidding|not (?:yet|now)|hold (?:on|off)|(?:no )?wait",
    r"(?:don'?t|do not)(?: do (?:it|that))?(?: yet)?",
    r"how(?: (?:do|can|would|should) (?:i|we)(?: (?:do|go about) (?:it|that|this|so))?| does (?:it|that) work)?",
    r"what(?:'s| is| are) the (?:process|steps|procedure)|what (?:would happen|will happen|happens)",
)
_RETRACTION = pattern(rf"(?:{'|'.join(_RETRACTIONS)})\W*$")
_SOMEDAY = pattern(r"\b(?:someday|some day|eventually|hypothetically|in theory|maybe|perhaps)\b")
_CONDITIONS = (
    r"(?<!check )(?<!see )if(?! possible| you| that's ok)|unless|in case|suppose|assuming|provided that|or only",
    r"only (?:after|when|once)",
    # What has yet to happen: "once the goods arrive".
    r"(?<!me )(?<!know )(?:when|after|once|as soon as) (?!(?:you|will|do|does|did|can|is|are|that)\b)(?:\w+ ){1,3}?"
    r"(?:is|are|has|have|(?:arrive|come|get|approve|confirm|sign|say|ship|receive|return|clear|agree)s?|repl(?:y|ies))",
)
_CONDITION = pattern(rf"\b(?:{'|'.join(_CONDITIONS)})\b")
_HESITATION = pattern(
    r"\b(?:not sure(?: yet)?\W*$|(?:haven'?t|not) decided|(?:will|would|do) (?:i|we) (?:be|get) charged|"
    r"(?:is|are|will|would) there (?:be )?(?:an?|any) (?:\w+ )?(?:fee|charge|penalty|cost))"
)
# "Cancel my order?" repeats someone in surprise. With details, it is a request that dropped its "can you".
_ECHO = pattern(rf"{VERB.pattern}(?: \S+){{0,4}}\?$")
_NARRATED = pattern(r"(?:you|they|he|she|someone|people)\b")
_REPORTED = pattern(r"\b(?:says?|said|wrote|reads|told|asked|asks|translate|means?|example|options?)\b")


def read(sentence: str, intent: Intent) -> None:
    # In "how do I find an order and cancel it", the second clause is still part of the question.
    commanding, narrating, refusing, earlier = True, False, False, len(intent.wishes)
    parts, questioned = _CLAUSES.split(sentence), sentence.endswith("?")
    for joint, clause in zip(["", *parts[1::2]], parts[::2], strict=True):
        clause = _after(_FILLER, clause.strip())
        # In "do not, for any reason, restart it", the refusal waits for its verb.
        if refusing and VERB.match(clause):
            intent.refused.update(first_action(clause))
            refusing = False
        refusing |= bool(_OPEN_REFUSAL.search(clause))
        if _RETRACTION.match(clause):
            intent.wishes.clear()
        elif any(map(str.isalnum, command := _after(_LEAD_IN, clause))):
            explicit = command != clause and (commanding or joint != ": ")
            # In "they cancel my order and then charge me", the second verb has the subject of the first.
            carried_on = narrating and joint in ("and", "then") and not explicit
            narrating = carried_on or bool(_NARRATED.match(command))
            if explicit or (commanding and not carried_on):
                commanding = _read_clause(command, explicit, questioned and (explicit or not joint), intent)
            elif joint == "or" and intent.refused:
                intent.refused.update(first_action(clause))
    if _HESITATION.search(sentence):
        intent.doubt(0)
    elif _CONDITION.search(sentence):
        intent.doubt(earlier)


def _after(start: re.Pattern[str], text: str) -> str:
    return text[match.end() :] if (match := start.match(text)) else text


def _read_clause(clause: str, explicit: bool, questioned: bool, intent: Intent) -> bool:
    """Returns whether a bare verb in the next clause would be a command."""
    refusal = _REFUSAL.search(clause)
    if refusal and (refused := first_action(clause[refusal.end() :][:30])):
        intent.refused.update(refused)
        if not VERB.match(clause):
            return False
    if lookup := _LOOKUP.match(clause):
        intent.asks = True
        intent.searches |= bool(lookup["search"])
        return not _INDIRECT.search(clause)
    if _ENDS_ASKING.search(clause) or (_QUESTION.match(clause) and not (explicit and clause.startswith("do "))):
        intent.asks = True
        if (may := _MAY_I.match(clause)) and (wish := wish_in(clause[may.end() :], True, False)) and wish.action:
            intent.wishes.append(dataclasses.replace(wish, tentative=True))
        return False
    if _SOMEDAY.search(clause):
        return False
    if wish := wish_in(clause, explicit, questioned):
        echoed = questioned and not explicit and _ECHO.match(clause)
        intent.add(dataclasses.replace(wish, tentative=True) if echoed else wish)
        if wish.action:
            return True
    return not (_INDIRECT.search(clause) or _REPORTED.search(clause))
