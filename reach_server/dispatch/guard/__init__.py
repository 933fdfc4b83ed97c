"""The read-only guard: "what is the refund policy?" must not reach `refund_submit`.

It looks for evidence that the user asked for a tool's action. Whatever it cannot read counts as not asked, which
costs a confirmation and never a wrong write.
"""

import re
from collections.abc import Callable

from reach_server.dispatch.candidate import Candidate
from reach_server.dispatch.guard import chinese, english
from reach_server.dispatch.guard.actions import ACQUIRING, NEAR, SELF_CONTAINED, Intent, Wish, things
from reach_server.dispatch.guard.effects import Effects, effects
from reach_server.dispatch.phrases import HAN, normal

__all__ = ["Intent", "guard", "read_intent"]

_SENTENCE_END = re.compile(r"(?<=[?!。\n])|(?<=\.)\s")
_QUOTED = re.compile(r"\"[^\"]{1,300}\"|“[^“”]{1,300}”|「[^「」]{1,300}」|(?<!\w)'[^']{1,300}'(?!\w)|`[^`]{1,300}`")
# "Summarize this email:" and the like make all that follows somebody else's words, as ">" does for its line.
_PASTED = re.compile(
    r"((?:\b(?:summari[sz]e|translate|proofread|rewrite|rephrase|says|said|wrote|reads)\b"
    r"|总结|翻译|润色|改写|说(?!一[遍次])|写道|写着)[^.?!。:\n]{0,40}:(?![\d/])|\bwhat does this mean\?(?=\s*\n)).*",
    re.DOTALL | re.IGNORECASE,
)
_QUOTED_LINE = re.compile(r"(?m)^ *>.*")
_HAN = re.compile(f"[{HAN}]")
_LATIN_WORD = re.compile(r"[A-Za-z]{2,}(?![\w-])")
_GOODS, _MONEY = things("product item"), things("money payment funds cash")
_FOUND_FIRST = ACQUIRING | {"play"}
# As parts of the best candidate's share.
_CONSIDERED, _NEGLIGIBLE = 0.2, 0.01
_LONGEST_SENTENCE = 1000


def read_intent(query: str, earlier: str = "") -> Intent:
    text = normal(query).strip()
    # What is quoted is a title or somebody else's words.
    text = text[1:-1] if _QUOTED.fullmatch(text) else _QUOTED.sub("X", text)
    text = _PASTED.sub(r"\1", _QUOTED_LINE.sub("", text))
    intent = Intent(earlier=earlier)
    for sentence in _SENTENCE_END.split(text):
        if len(sentence := " ".join(sentence.split())) <= _LONGEST_SENTENCE:
            language = chinese if len(_HAN.findall(sentence)) > len(_LATIN_WORD.findall(sentence)) else english
            language.read(sentence, intent)
    intent.wishes = [wish for wish in intent.wishes if wish.action not in intent.refused][:20]
    return intent


def guard(read: Callable[[], Intent], candidates: list[Candidate]) -> None:
    """Marks each write, given best first, as requested or withheld. With none, the request is not even read."""
    writes = [candidate for candidate in candidates if _may_write(candidate, candidates[0])]
    if not writes:
        return
    intent = read()
    for wish in intent.wishes:
        # "Book a hotel in Rome" has to find one first, if the user also asks or a search fits better than the booking.
        looking = wish.unchosen and wish.action in _FOUND_FIRST and (intent.asks or candidates[0] is not writes[0])
        if not (wish.tentative or looking) and (meant := _meant(wish, writes, intent.earlier)):
            meant.requested = effects(meant.tool).actions.isdisjoint(intent.refused)
    # An agent stands for many actions, and its own writes pass through the guard again.
    if intent.wishes and writes[0].tool.is_agent:
        writes[0].requested = True
    for candidate in writes:
        candidate.withheld = not candidate.requested


def _may_write(candidate: Candidate, best: Candidate) -> bool:
    """A tool with no level is confirmed in any case, so a guess at its effect is needed only if it may be selected."""
    tool = candidate.tool
    if tool.level:
        return tool.writes
    return not tool.is_agent and candidate.share >= _NEGLIGIBLE * best.share and bool(effects(tool).actions)


def _meant(wish: Wish, writes: list[Candidate], earlier: str) -> Candidate | None:
    """One verb vouches for one tool at most: "cancel my order" leaves the subscription be."""
    able = [(write, tool) for write in writes if _performs(tool := effects(write.tool), wish)]
    if agreeing := [(write, tool) for write, tool in able if _same_object(wish, tool)]:
        write, tool = max(agreeing, key=lambda pair: _agreement(wish, *pair))
        # A word that a description happens to use is not enough for a tool that recall hardly considers.
        return write if wish.about & tool.name or write.share >= _CONSIDERED * writes[0].share else None
    # Only the verb agrees. That is enough if it needs no object, or if its object cannot be compared.
    exact = [(write, tool) for write, tool in able if not wish.action or wish.action in tool.actions]
    if not exact or (len(exact) > 1 and exact[0][0].share < 2 * exact[1][0].share):
        return None
    write, tool = exact[0]
    comparable = tool.chinese or wish.about & tool.mentions or not all(map(_HAN.match, wish.thing))
    other_language = not comparable and write is writes[0]
    sells_anything = wish.action == "buy" and not _GOODS.isdisjoint(tool.subject)
    # "Cancel it", after a turn about a meeting, is not for the order.
    about_another = earlier and not wish.about and things(earlier).isdisjoint(tool.mentions)
    needs_object = (wish.thing or about_another) and wish.action and wish.action not in SELF_CONTAINED
    return write if not needs_object or other_language or sells_anything else None


def _performs(tool: Effects, wish: Wish) -> bool:
    if not wish.action:
        return any(wish.text.startswith(verb) if verb[0] == " " else verb in wish.text for verb in tool.verbs)
    # "Send $50" pays, but "send me the invoice" does not.
    if wish.action == "send" and "pay" in tool.actions and _MONEY.isdisjoint(wish.about):
        return False
    return wish.action in tool.actions or not tool.actions.isdisjoint(NEAR.get(wish.action, ()))


def _same_object(wish: Wish, tool: Effects) -> bool:
    """A tool for "items" takes a thing of any kind, so the rest of the clause has to agree."""
    takes_anything = wish.action in tool.actions and "item" in tool.subject
    return bool((wish.about if takes_anything or not wish.thing else wish.thing) & tool.mentions)


def _agreement(wish: Wish, write: Candidate, tool: Effects) -> tuple[bool, bool, float]:
    own_verb = not tool.actions.isdisjoint(ACQUIRING if wish.action in ACQUIRING else {wish.action})
    return bool(wish.about & tool.subject), own_verb, write.share * 3 ** len(wish.about & tool.name)
