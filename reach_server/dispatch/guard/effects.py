"""What a tool says that it does, read from its name, description and aliases."""

import functools
import itertools
import re

from reach_server.catalog.tool import Tool
from reach_server.dispatch.guard.actions import (
    CHINESE,
    CHINESE_VERB,
    NOUNS,
    SELF_CONTAINED,
    VERBS,
    opening_stems,
    stem,
    things,
)
from reach_server.dispatch.phrases import HAN, normal

_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SENTENCE_END = re.compile(r"[.。;\n,]")
_HAN = re.compile(f"[{HAN}]")
_READ_WORDS = (
    "get query list search find fetch lookup look retrieve read show view check track status describe count detail "
    "details info history policy rules faq calculate estimate provide"
)
_READS = frozenset(map(stem, _READ_WORDS.split()))
_READS_CHINESE = re.compile(
    "查|获取|搜索|检索|列出|返回|计算|分析|评估|显示|读取|统计|说明|介绍|了解|解答|规则|政策|进度"
)
_PREAMBLE = re.compile(
    r"(?:(?:this|the|a|an|function|tool|api|endpoint|method|is|used|use|to|for|will|allows?|lets?|enables?|helps?|"
    r"users?|you|facilitates?) )*"
)
_VERBS = {" ".join(map(stem, verb.split())): action for verb, action in VERBS.items()}
_NOUNS = {stem(noun): action for noun, action in NOUNS.items()}
# In a name these are objects, unless it has no other verb: order_cancel, send_email, but place_order.
_OFTEN_NOUNS = frozenset(
    map(stem, ["order", "email", "mail", "message", "text", "file", "issue", "log", "post", "store", "draft"])
)
_SLIGHT = ("create", "start")


class Effects:
    """Most candidates are ruled out by their actions, so the rest is worked out only when it is needed."""

    def __init__(self, tool: Tool) -> None:
        self._tool = tool
        self._description = normal(tool.definition.description[:400]).lower().strip()
        self._aliases = [normal(alias).lower() for alias in tool.definition.aliases[:30]]
        self._name = [word.lower() for word in _NAME_WORD.findall(tool.name)]
        self._opening = _SENTENCE_END.split(self._description, maxsplit=1)[0]
        self.actions = self._actions()
        """Empty for a tool that seems only to read, if its level is not declared."""

    def _actions(self) -> frozenset[str]:
        name = list(map(stem, self._name))
        # refund_policy does not refund, and "Returns the ..." is how a read is described.
        if not self._tool.level and (not _READS.isdisjoint(name) or _opens_with_read(self._opening)):
            return frozenset()
        actions = frozenset(_name_actions(name).union(*map(_leading_actions, [self._opening, *self._aliases])))
        # refund_submit refunds. It does not submit whatever else the user may want submitted.
        return actions - {"create"} if actions & SELF_CONTAINED else actions

    @functools.cached_property
    def verbs(self) -> list[str]:
        """Its own words for an action that the table lacks, in the form of `Wish.text`."""
        opening, own = self._opening, list(self._aliases)
        if not _leading_actions(opening):
            own.append(opening[:2] if _HAN.match(opening) else _PREAMBLE.sub("", opening, count=1).partition(" ")[0])
        if not _name_actions(list(map(stem, self._name))):
            own += self._name[:1] + self._name[-1:]
        telling = [verb for verb in own if len(verb) > 1 and stem(verb) not in _READS]
        return [form for verb in telling if (form := verb if _HAN.match(verb) else opening_stems(verb))]

    @functools.cached_property
    def name(self) -> frozenset[str]:
        return things(" ".join(self._name))

    @functools.cached_property
    def subject(self) -> frozenset[str]:
        """What it acts on, by its name and the start of its description."""
        return self.name | things(self._opening[:80])

    @functools.cached_property
    def mentions(self) -> frozenset[str]:
        return self.name | things(" ".join([self._description, *self._aliases, *self._tool.definition.examples[:10]]))

    @functools.cached_property
    def chinese(self) -> bool:
        return any(map(_HAN.search, [self._description, *self._aliases]))


effects = functools.lru_cache(maxsize=4096)(Effects)


def _opens_with_read(opening: str) -> bool:
    first = stem(_PREAMBLE.sub("", opening, count=1).partition(" ")[0])
    return first in _READS or opening.startswith("returns ") or bool(_READS_CHINESE.search(opening[:8]))


def _name_actions(words: list[str]) -> set[str]:
    phrases = [action for pair in itertools.pairwise(words) if (action := _VERBS.get(" ".join(pair)))]
    verbs = [_VERBS[word] for word in words if word in _VERBS and word not in _NOUNS and word not in _OFTEN_NOUNS]
    nouns = [_NOUNS[word] for word in words if word in _NOUNS and word not in _OFTEN_NOUNS]
    last_resort = [_VERBS[word] for word in words if word in _OFTEN_NOUNS]
    if phrases:
        return {phrases[0]}
    if "change" in nouns:  # update_booking does not book.
        return {"change"}
    if verbs and verbs[0] not in _SLIGHT:
        return {verbs[0]}
    if verbs:  # refund_submit refunds, and create_order buys.
        return {verbs[0], *(nouns[:1] or [action for action in last_resort if action == "buy"])}
    return set((nouns or last_resort)[:1])


def _leading_actions(text: str) -> set[str]:
    """The first verb, with any joined to it: "create or update", "提交退款申请"."""
    if _HAN.search(text[:10]):
        found: list[re.Match[str]] = []
        for verb in CHINESE_VERB.finditer(text[:20]):
            if not verb[1] or (len(verb[1]) == 1 and verb.start()) or _READS_CHINESE.search(text[: verb.start()]):
                continue
            between = text[found[-1].end() : verb.start()] if found else ""
            if found and between not in ("或", "和", "、", "/", "并") and CHINESE[found[-1][1]] != "create":
                break
            found.append(verb)
        return {CHINESE[verb[1]] for verb in found}
    words = [stem(word) for word in re.findall(r"[a-z]+|/", _PREAMBLE.sub("", text, count=1))[:6]]
    if not words or not (first := _VERBS.get(" ".join(words[:2])) or _VERBS.get(words[0])):
        return set()
    if len(words) > 2 and words[1] in ("or", "and", "/") and words[2] in _VERBS:
        return {first, _VERBS[words[2]]}
    return {first, *[_NOUNS[word] for word in words[1:4] if word in _NOUNS and first in _SLIGHT][:1]}
