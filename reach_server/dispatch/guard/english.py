"""What an English sentence tells the agent to do. A verb counts only where a command puts it."""

import re

from reach_server.dispatch.guard.actions import NOUNS, VERBS, Intent, Wish, any_of, things


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


_CLAUSES = _pattern(r"(, |[;:()]| - |—|\b(?:and|then|but|so|or|because)\b|(?<=\w )(?=please \w+ \w))")
_FILLER = _pattern(
    r"(?:(?:hi|hey|hello|ok|okay|yes|yeah|yep|sure|well|alright|actually|also|now|first|next|finally|thanks|"
    r"immediately|quickly|simply|instead|afterwards|after that|go ahead)\b\s*)*"
)
_LEAD_IN = _pattern(
    r"(?:(?:please|pls|plz|kindly|just|also|now|go ahead|let'?s|let me|(?:can|could|would|will) (?:you|u)(?: mind)?|"
    r"(?:can|could) we|(?:i|we)(?:'d| would| really| just| still| also| urgently)* (?:like|love|want|need|wish|have)"
    r"(?: for)?(?: you)? to|(?:i|we) wanna|(?:i|we)(?:'ve| have)? decided to|(?:i'm|i am|we're|we are) "
    r"(?:ready|looking) to|(?:want|need|would like) to|(?:i|we) need (?:your )?help(?: to| with)?|you (?:need|have) to|"
    r"help(?: me| us)?(?: to| with| in)?|assist (?:me|us)(?: in| with| to)?|be able to|possibly|make sure to)\b\s*)+"
)
_WANTS = _pattern(
    r"(?:i|we)(?:'d| would| really| just| still| also)* (?:like|want|need|demand|request|expect)\b|"
    r"(?:i'm|i am) requesting\b"
)
_QUESTION = _pattern(
    r"(?:what|how|why|when|where|which|who|whose|whether|is|are|am|was|were|do|does|did|has|have|can|could|may|"
    r"should|shall|will|would|any)(?:n't)?\b"
)
_INDIRECT = _pattern(r"\b(?:how|whether|what|why|if i|if we|wonder\w*|thinking|considering|explain)\b")
_LOOKUP = _pattern(
    r"(?:show|tell|check(?! ?out)|see|view|know|list|explain|describe|read|ask|understand|learn|track|display|compare|"
    r"(find|search|look|locate|browse|recommend|suggest))(?:ing)?\b"
)
_REFUSAL = _pattern(r"\b(?:don'?t|do not|never|not|no|without|won'?t|shouldn'?t|mustn'?t|hold off|avoid)\b")
_RETRACTION = _pattern(
    r"(?:never ?mind|forget (?:it|that)|scratch that|just kidding|not (?:yet|now)|hold (?:on|off)|wait|"
    r"(?:don'?t|do not)(?: do (?:it|that))?(?: yet)?|how (?:do|can|would|should) (?:i|we) "
    r"(?:do|go about) (?:it|that|this|so)|how does (?:it|that) work|what(?:'s| is| are) the (?:process|steps|procedure)|"
    r"what (?:would|will) happen|what happens)\W*$"
)
_SOMEDAY = _pattern(r"\b(?:someday|some day|eventually|hypothetically|in theory|maybe|perhaps)\b")
_REPORTED = _pattern(r"\b(?:says?|said|wrote|reads|told|asked|asks|translate|means?|example|options?)\b")
_VERB = _pattern(rf"({any_of(VERBS)})\b(?![-'])")
_PARTICLE = _pattern(r"(turn|switch|shut|send|ship|call|sign|top|set) (?:[\w-]+ ){1,4}?(on|off|up|down|back)\b")
_ACTION_WORD = _pattern(rf"\b({any_of(VERBS | NOUNS)})(?:s|ed|led|ing|ling|d)?\b")
_INFORMATION = (
    r"(?:polic(?:y|ies)|rules?|status|fees?|history|times?|timeline|process|progress|details?|options?|list|limits?|"
    r"info(?:rmation)?|instructions?|steps|guide|terms|conditions|eligibility|window|period|deadline|methods?|number|"
    r"records?|receipt|confirmation|recommendations?|reviews?|prices?|costs?|rates?|summary|estimate|quote|questions?|"
    r"availability|date|amount|tracking|updates?|help|faq|link|page|button|error|problem|issues?|failed|failure)\b"
)
_ABOUT = _pattern(rf" (?:\w+ )?{_INFORMATION}")
_INFORMATION_FIRST = _pattern(rf" {_INFORMATION}")
_COUNTED = r"(?:an?|another|some|one|two|three|four|five|six|\d{1,2})"
_THE_ACTION = _pattern(
    rf"(?: (?:me|us|for))*(?: (?:{_COUNTED}|(my|the|this|that)))?(?: (?!(?:of|on|about|for|to|with|in)\b)[\w$-]+){{0,2}}?"
    rf" ({any_of(NOUNS)})\b(?! {_INFORMATION})"
)
_UNCHOSEN = _pattern(rf"(?: me| us)? {_COUNTED} (?!(?:\w+ )?{_INFORMATION})")
_OBJECT_FOLLOWS = _pattern(r" (?:an?|the|my|our|this|that|these|those|all|it|them|me|\W?\d)")
_OBJECT = _pattern(r"\b(?:an?|the|my|our|this|that|these|those|all) (?!one\b|for\b|to\b|now\b|please\b)(?-i:[a-z])")
_SUBORDINATE = _pattern(r"\b(?:that|which|who|if|when|since|as|i|it|we|you|they|he|she|where|while|until)\b")
_FINITE = _pattern(
    r"\b(?:is|are|was|were|has|have|had|does|did|will|won|keeps|seems|takes|failed|arrived|came)(?:n?'t)?\b"
)


def read(sentence: str, intent: Intent) -> None:
    # In "how do I find an order and cancel it", the second clause is still part of the question.
    commanding = True
    parts = _CLAUSES.split(sentence)
    for joint, clause in zip(["", *parts[1::2]], parts[::2], strict=True):
        clause = _after(_FILLER, clause.strip())
        if not clause:
            continue
        if _RETRACTION.match(clause):
            intent.wishes.clear()
            continue
        command = _after(_LEAD_IN, clause)
        explicit = command != clause and (commanding or joint != ":")
        if not explicit and not commanding:
            if joint == "or" and intent.refused:
                intent.refused.update(_actions_in(clause))
            continue
        commanding = _read_clause(command, explicit, sentence.rstrip().endswith("?") and not joint, intent)


def _after(pattern: re.Pattern[str], text: str) -> str:
    return text[match.end() :] if (match := pattern.match(text)) else text


def _actions_in(text: str) -> list[str]:
    return [VERBS.get(word := match[1].lower()) or NOUNS[word] for match in _ACTION_WORD.finditer(text)][:1]


def _read_clause(clause: str, explicit: bool, questioned: bool, intent: Intent) -> bool:
    """Returns whether a bare verb in the next clause would be a command."""
    refusal = _REFUSAL.search(clause)
    if refusal and (refused := _actions_in(clause[refusal.end() :][:30])):
        intent.refused.update(refused)
        if not _VERB.match(clause):
            return False
    if lookup := _LOOKUP.match(clause):
        intent.asks = True
        intent.searches |= bool(lookup[1])
        return not _INDIRECT.search(clause)
    if _QUESTION.match(clause) and not (explicit and clause.lower().startswith("do ")):
        intent.asks = True
        return False
    if _SOMEDAY.search(clause):
        return False
    if wish := _wish(clause, explicit, questioned):
        if not (intent.searches and wish.action in ("book", "buy", "pay")):
            intent.wishes.append(wish)
        if wish.action:
            return True
    return not (_INDIRECT.search(clause) or _REPORTED.search(clause))


def _wish(clause: str, explicit: bool, questioned: bool) -> Wish | None:
    if wants := _WANTS.match(clause):
        # "I want a refund" asks for one. "I need my booking" and "I need an update" ask to be told.
        noun = _THE_ACTION.match(clause, wants.end())
        word = noun[2].lower() if noun else ""
        if noun and word != "update" and (not noun[1] or word in ("refund", "money back")):
            return Wish(NOUNS[word], clause, things(clause[wants.end() :]), False, unchosen=not noun[1])
        return None
    verb, _, rest = clause.partition(" ")
    verb, rest = verb.lower().rstrip(".!?"), f" {rest}"
    if (split := _PARTICLE.match(clause)) and (phrase := f"{split[1]} {split[2]}".lower()) in VERBS:
        verb = phrase
    elif known := _VERB.match(clause):
        verb, rest = known[1].lower(), clause[known.end() :]
    elif explicit and verb.endswith("ing"):  # "Help me with booking", "would you mind cancelling".
        verb = next((form for form in (verb[:-3], verb[:-3] + "e", verb[:-4]) if form in VERBS or form == "get"), verb)
    action, has_object = VERBS.get(verb, ""), bool(_OBJECT_FOLLOWS.match(rest))
    # "Refund policy", "Refund?" and "Order 17 is late" start with a noun.
    if verb in NOUNS and action != "change" and not has_object and _ABOUT.match(rest):
        return None
    if not explicit:
        if _FINITE.search(_SUBORDINATE.split(rest, maxsplit=1)[0]) or (questioned and not has_object):
            return None
        if action not in ("change", "delete") and not has_object and _INFORMATION_FIRST.match(rest):
            return None
    if action == "change" and re.match(r" (?:me|us|on)\b", rest):  # "Update me on my order."
        return None
    unchosen = bool(_UNCHOSEN.match(rest))
    light = action in ("create", "start", "book") or verb in ("get", "give", "do", "send")
    if light and (noun := _THE_ACTION.match(rest)) and noun[2].lower() != "update":
        if action or not noun[1] or noun[2].lower() in ("refund", "money back"):  # "Make a payment", "get me a refund".
            action = NOUNS[noun[2].lower()]
    elif verb == "get" and unchosen:
        action = "buy"
    return Wish(action, f"{verb}{rest}".lower(), things(rest), bool(_OBJECT.search(rest[:40])), unchosen)
