"""What one English clause tells the agent to do. A verb counts only where a command puts it."""

import re

from reach_server.dispatch.guard.actions import NOUNS, SELF_CONTAINED, VERBS, Wish, any_of, opening_stems, things


def pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE | re.ASCII)


VERB = pattern(rf"({any_of(VERBS)})\b(?![-'])")
_ANY_FORM = pattern(rf"\b({any_of(VERBS | NOUNS)})(?:s|ed|led|ing|ling|d)?\b")
_PARTED_VERB = pattern(r"(turn|switch|shut|send|ship|call|sign|top|set) (?:[\w-]+ ){1,4}?(on|off|up|down|back)\b")
_ALSO_NOUNS = frozenset([*NOUNS, "schedule", "book", "email", "mail", "message", "text", "post", "charge", "issue"])
_SUBJECT = pattern(r"(?:i|we|you|he|she|it|they|my|our|the|this|that|there|an?|if|for|in|on|with)(?:'\w+)?")
_WANTS = pattern(
    r"(?:i|we)(?:'d| would| really| just| still| also)* (?:like|want|need|demand|request|expect)\b|need\b|"
    r"(?:i'm|i am) requesting\b"
)

_INFORMATION = (
    r"(?:polic(?:y|ies)|rules?|status|fees?|history|times?|timeline|process|progress|details?|options?|list|limits?|"
    r"info(?:rmation)?|instructions?|steps|guide|terms|conditions|eligibility|window|period|deadline|methods?|number|"
    r"records?|receipt|confirmation|recommendations?|reviews?|prices?|costs?|rates?|summary|estimate|quote|questions?|"
    r"availability|date|amount|tracking|updates?|help|faq|link|page|button|error|problem|issues?|failed|failure)\b"
)
_DETERMINER = r"(?:an?|the|my|our|this|that|these|those|all)"
_COUNTED = r"(?:an?|another|some|one|two|three|four|five|six|\d{1,2})"
_ADJECTIVE = r"(?!(?:of|on|about|for|to|with|in)\b)[\w$-]+"

# Each of these is matched against what follows the verb.
_ABOUT = pattern(rf" (?:\w+ )?{_INFORMATION}")
_INFORMATION_FIRST = pattern(rf" {_INFORMATION}")
_DETERMINED = pattern(rf" (?:{_DETERMINER}|it|them|me|{_COUNTED} \w+)\b")
_NUMBER = pattern(r" \W?\d")
_NO_OBJECT = pattern(r" (?:for|from|of|on|about|still|not|already|never|pending|missing|available|today|\w+ed)\b")
_BARE_OBJECT = pattern(r"\W*(?:$|please|now|order|item|.* to |(?-i:[A-Z]+[a-z-]))")
_UNCHOSEN = pattern(rf"(?: me| us)? {_COUNTED} (?!(?:\w+ )?{_INFORMATION})")
_ANY_ONE = pattern(r" (?:an?|any) ")
_OBJECT = pattern(rf"(?: me| us| for| up| on| off)?+(?: {_DETERMINER})?+ (?!ones?\b|\w+-?\d)(?-i:(?=[a-z]))")
_OBJECT_END = pattern(r" (?:for|to|from|in|on|at|by|with|about|that|saying|called|named|now|please)\b")
_THE_ACTION = pattern(
    rf"(?: (?:me|us|for))*(?: (?:{_COUNTED}|(?P<definite>my|the|this|that)))?(?: {_ADJECTIVE}){{0,2}}?"
    rf" (?P<noun>{any_of(NOUNS)})\b(?! {_INFORMATION})"
)
_DONE = pattern(r" (?:my|the|this|that|it|them)\b(?: [\w-]+){0,3}? (?:to be )?(\w+ed)\b\W*(?:please\W*)?$")
_CHECKS = pattern(r"^ (?:that|if|whether)\b|\b(?:is|was|has|have|went|status)\b")
_SUBORDINATE = pattern(r"\b(?:that|which|who|if|when|since|as|i|it|we|you|they|he|she|where|while|until)\b")
_STATEMENT = pattern(
    r"\b(?:(?:is|are|was|were|has|have|had|does|did|will|won|keeps|seems|takes|failed|came)(?:n?'?t)?|vs|versus|"
    r"(?:never|not) \w+(?:ed|ing)|(?:button|link|option|feature|page|form) (?:missing|broken|gone|expired))\b"
)


def first_action(text: str) -> list[str]:
    """In any form and any place."""
    return [VERBS.get(word := match[1].lower()) or NOUNS[word]] if (match := _ANY_FORM.search(text)) else []


def wish_in(clause: str, explicit: bool, questioned: bool) -> Wish | None:
    """`explicit` says that words such as "please" or "can you" came before the clause."""
    if wants := _WANTS.match(clause):
        return _wanted(clause[wants.end() :])
    verb, rest = _verb_and_rest(clause, explicit)
    if not _is_command(verb, rest, explicit, questioned):
        return None
    action, unchosen = VERBS.get(verb, ""), bool(_UNCHOSEN.match(rest))
    # The action of "make a payment" and "get me a refund" is in the noun.
    slight = action in ("create", "start", "book")
    if (slight or verb in ("get", "give", "do", "send")) and (named := _named_action(rest, definite_too=slight)):
        return Wish(named, things(clause), unchosen=unchosen)
    if verb == "get" and unchosen:
        action = "buy"
    if not action:
        return Wish("", things(rest), text=opening_stems(f"{verb}{rest}"))
    about = things(clause if verb in ("email", "mail", "message") else rest)
    # "Can you cancel an order?" asks what is possible.
    in_general = questioned and action in ("cancel", "delete", "refund", "return", "change") and _ANY_ONE.match(rest)
    return Wish(action, about, _thing(rest), unchosen, bool(in_general and verb != "set"))


def _thing(rest: str) -> frozenset[str]:
    return things(_OBJECT_END.split(rest[start.end() - 1 :])[0] if (start := _OBJECT.match(rest)) else "")


def _wanted(rest: str) -> Wish | None:
    """What follows "I want": "a refund", or "my order cancelled"."""
    if action := _named_action(rest, definite_too=False):
        return Wish(action, things(rest), unchosen=True)
    if (done := _DONE.match(rest)) and (actions := first_action(done[1])):
        return Wish(actions[0], things(rest[: done.start(1)]), _thing(rest[: done.start(1)]))
    return None


def _named_action(rest: str, definite_too: bool) -> str:
    """Not in "I need my booking" or "I need an update", which ask to be told something."""
    if not (found := _THE_ACTION.match(rest)) or (noun := found["noun"].lower()) == "update":
        return ""
    return NOUNS[noun] if definite_too or not found["definite"] or noun == "money back" else ""


def _verb_and_rest(clause: str, explicit: bool) -> tuple[str, str]:
    if known := VERB.match(clause):
        verb, rest = known[1].lower(), clause[known.end() :]
    else:
        first, _, others = clause.partition(" ")
        verb, rest = first.lower().rstrip(".!?"), f" {others}"
    if (parted := _PARTED_VERB.match(clause)) and (phrase := f"{parted[1]} {parted[2]}".lower()) in VERBS:
        return phrase, rest
    if explicit and verb.endswith("ing"):  # "Help me with booking", "would you mind cancelling".
        forms = (verb[:-3], verb[:-3] + "e", verb[:-4])
        verb = next((form for form in forms if form in VERBS or form == "get"), verb)
    return verb, rest


def _is_command(verb: str, rest: str, explicit: bool, questioned: bool) -> bool:
    """Not "Refund policy", "Refund?", "Refund still pending" or "Order 17 is late", which start with a noun."""
    action, determined = VERBS.get(verb), _DETERMINED.match(rest)
    has_object = determined or _NUMBER.match(rest)
    if not verb or _SUBJECT.fullmatch(verb):
        return False
    if (verb == "update" and re.match(r" (?:me|us|on)\b", rest)) or (verb == "confirm" and _CHECKS.search(rest)):
        return False
    if verb in NOUNS and action != "change" and not has_object and _ABOUT.match(rest):
        return False
    if explicit:
        return True
    if verb in _ALSO_NOUNS and not determined and (verb == "order" or _NO_OBJECT.match(rest)):
        return False
    if verb in NOUNS and action in SELF_CONTAINED and not has_object and not _BARE_OBJECT.match(rest):
        return False
    if _STATEMENT.search(_SUBORDINATE.split(rest, maxsplit=1)[0]) and not (determined and action and verb != "order"):
        return False
    informs = action not in ("change", "delete") and _INFORMATION_FIRST.match(rest)
    return bool(has_object or not (questioned or informs))
