"""What the conversation so far adds to a request."""

import enum
import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

from reach_server import jsontext
from reach_server.dispatch.phrases import HAN, normal
from reach_server.dispatch.recall.text import shortened
from reach_server.errors import InvalidRequest

_TURNS, _MOST_MESSAGES = 2, 100
_MESSAGE_BYTES, _RESULT_CHARACTERS = 2000, 2000
_LONGEST_FOLLOW_UP = 120

_messages = msgspec.json.Decoder(list[msgspec.Raw])
_EMPTY_WORDS = re.compile(
    r"\b(?:and|or|but|so|what|how|about|the|a|an|other|another|one|ones|it|its|that|this|these|those|them|same|for|"
    r"with|of|too|also|again|as|well|please|yes|yeah|ok|okay|sure|now|then|first|second|third|last|next|previous|my|"
    r"is|s|do|try|more|else|thing|both|go|ahead|number|id)\b|[a-z]*[-#]?\d[\w-]*|"
    r"另外|还有|其他|其它|一样|同样|可以|麻烦|[那这另第上下再也就是的呢吧啊呀嗯对好行请它我试来么个件单笔次遍号一二两三]|\W"
)
_LEANING = re.compile(
    r"^(?:and|what about|how about|same|also|now)\b|\b(?:it|its|them|one|ones|there|instead|again)\b|"
    r"\b(?:that|this|those|these)\W*$|^(?:那|还有|直接|再|换)|它|这个|那个|这单|那单|另一|刚才|呢\W*$|了吧"
)
_NOD = re.compile(
    r"(?:\b(?:yes|yeah|okay|ok|sure|please|go ahead|do it)\b|可以|[好的嗯对是行吧啊]|\W){1,20}", re.IGNORECASE
)
_SENTENCE = re.compile(r"(?:[^.!?。！？\n]|\.(?=\d))+[?？]?")
_OFFER = re.compile(r"[?？]$|\bI (?:can|could)\b(?!['’]t)|\blike me to\b|我可以", re.IGNORECASE)
_SPOKEN = re.compile(rf"[{HAN}]{{1,2}}|[^\W{HAN}]+")


class Reliance(enum.Enum):
    """How much of a request's meaning lies in the turns before it."""

    NONE = enum.auto()
    PARTIAL = enum.auto()
    """As in "when will it arrive?"."""
    WHOLE = enum.auto()
    """As in "and the other one?"."""


@dataclass(slots=True)
class Context:
    messages: list[tuple[str, str]] = field(default_factory=list)
    """Role and text of the last two turns, oldest first."""
    previous_tool: str = ""
    last_result: str = ""
    tool_in_last_turn: bool = False

    @property
    def question(self) -> str:
        """What the assistant has just asked or offered, if anything."""
        role, text = self.messages[-1] if self.messages else ("", "")
        # A pleasantry often follows the question.
        last = [s for s in _SENTENCE.findall(text[-300:]) if _SPOKEN.search(s)][-2:] if role == "assistant" else []
        return next((sentence.strip(" *_") for sentence in reversed(last) if _OFFER.search(sentence)), "")

    def reliance(self, query: str) -> Reliance:
        if not (self.messages or self.previous_tool) or (_NOD.fullmatch(query) and not self.question):
            return Reliance.NONE
        # "Which city?" "Paris."
        answers = self.question and not self.tool_in_last_turn and len(_SPOKEN.findall(query[:200])) <= 3
        own = _reliance(query)
        return Reliance.PARTIAL if own is Reliance.NONE and answers else own

    def subject(self, query: str) -> str:
        """What a "yes" agrees to. Otherwise what the user last said that stands by itself, and has added since."""
        if self.question and _NOD.fullmatch(query):
            return self.question
        said = [text for role, text in self.messages if role == "user"]
        return " ".join(said[-1:] if said and _reliance(said[-1]) is Reliance.NONE else said) or self.last_result[:300]

    def repeats_call(self, query: str) -> bool:
        return self.tool_in_last_turn and not _NOD.fullmatch(query) and _reliance(query) is Reliance.WHOLE


def _reliance(text: str) -> Reliance:
    if len(text) > _LONGEST_FOLLOW_UP:
        return Reliance.NONE
    text = normal(text).lower().strip()
    if not _EMPTY_WORDS.sub("", text):
        return Reliance.WHOLE
    return Reliance.PARTIAL if _LEANING.search(text) else Reliance.NONE


def read_history(history_json: str, query: str) -> Context:
    """Reads from the end, so a long history costs little more than a short one."""
    context = Context()
    if not history_json:
        return context
    try:
        history = _messages.decode(history_json)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidRequest(f"history must be a JSON array of messages, each with a role: {error}") from None
    turns = 0
    for index in reversed(range(len(history))[-_MOST_MESSAGES:]):
        message = jsontext.loads(bytes(history[index]), "history")
        if not isinstance(message, dict) or not isinstance(message.get("role") or message.get("type"), str):
            raise InvalidRequest(f'history[{index}] must be a message, such as {{"role": "user", "content": "..."}}')
        role, text = message.get("role") or message["type"], _text(message.get("content") or message.get("output"))
        if not context.previous_tool and (called := _called(message)):
            context.previous_tool, context.tool_in_last_turn = called, not turns
        if role in ("tool", "function", "function_call_output"):
            context.last_result = context.last_result or text[:_RESULT_CHARACTERS]
        elif role == "user" and index == len(history) - 1 and text.strip() == query.strip():
            continue  # Many agents add the request to the history first.
        elif role in ("user", "assistant") and text.strip():
            context.messages.insert(0, (role, shortened(text, _MESSAGE_BYTES)))
            if (turns := turns + (role == "user")) == _TURNS:
                break
    del context.messages[: -3 * _TURNS]
    return context


def _text(content: Any) -> str:
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "\n".join(part for part in parts if isinstance(part, str))
    return content if isinstance(content, str) else "" if content is None else jsontext.dumps(content)


def _called(message: dict[str, Any]) -> str:
    match message:
        case {"tool_calls": [*_, {"function": {"name": str(name)}} | {"name": str(name)}]}:
            return name
        case {"type": "function_call", "name": str(name)} | {"role": "tool" | "function", "name": str(name)}:
            return name
    return ""
