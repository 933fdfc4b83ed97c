"""Finding known phrases in a request, at a cost that does not grow with their number."""

import re
import unicodedata
from collections import Counter

HAN = "\u3400-\u9fff"
# Chinese and Japanese have no spaces, so each of their characters stands alone.
_UNIT = re.compile(rf"[{HAN}\u3040-\u30ff]|[^\W_{HAN}\u3040-\u30ff]+")


def normal(text: str) -> str:
    """Full-width letters, digits and punctuation as their plain forms."""
    return unicodedata.normalize("NFKC", text).replace("’", "'")


def units(text: str) -> tuple[str, ...]:
    return tuple(_UNIT.findall(normal(text).casefold()))


class Phrases:
    """Phrases that lead to tools. They match whole words, whatever the case, spacing and punctuation."""

    def __init__(self) -> None:
        self._tools: dict[tuple[str, ...], dict[str, str]] = {}
        self._lengths: dict[str, Counter[int]] = {}

    def add(self, phrase: str, tool: str) -> None:
        if not (key := units(phrase)):
            return
        if key not in self._tools:
            self._lengths.setdefault(key[0], Counter())[len(key)] += 1
        self._tools.setdefault(key, {})[tool] = phrase

    def discard(self, phrase: str, tool: str) -> None:
        tools = self._tools.get(key := units(phrase), {})
        if tools.pop(tool, None) is not None and not tools:
            del self._tools[key]
            self._lengths[key[0]] -= Counter([len(key)])
            if not self._lengths[key[0]]:
                del self._lengths[key[0]]

    def find(self, text: str) -> dict[str, str]:
        """Each tool with a phrase in the text, and that phrase. Longer phrases come first."""
        words = units(text) if self._tools else ()
        hits = {
            key: None
            for start, word in enumerate(words)
            for length in self._lengths.get(word, ())
            if (key := words[start : start + length]) in self._tools
        }
        found: dict[str, str] = {}
        for key in sorted(hits, key=len, reverse=True):
            for tool, phrase in self._tools[key].items():
                found.setdefault(tool, phrase)
        return found
