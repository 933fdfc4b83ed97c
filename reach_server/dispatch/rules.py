"""The first layer: an operator's keywords and patterns."""

from collections.abc import Iterator, Sequence

import re2

from agent_reach.v1.dispatch_pb2 import LAYER_RULE
from reach_server.dispatch.candidate import Candidate
from reach_server.dispatch.permitted import Permitted
from reach_server.dispatch.phrases import Phrases, normal
from reach_server.settings.dispatch import Rule, compile_pattern

_PATTERN_MEMORY = 64 << 20


class Rules:
    """All rules are tried in one pass over the request."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.source = rules
        self._keywords = Phrases()
        for rule in rules:
            for keyword in rule.keywords:
                self._keywords.add(keyword, rule.tool)
        self._patterned = [(rule.tool, rule.pattern) for rule in rules if rule.pattern]
        options = re2.Options()
        options.case_sensitive = options.log_errors = False
        options.max_mem = _PATTERN_MEMORY
        self._patterns = re2.Set.SearchSet(options)
        self._apart = []
        for _, pattern in self._patterned:
            self._patterns.Add(pattern)
        try:
            self._patterns.Compile()
        except re2.error:  # Too large as one automaton, though each is known to compile.
            self._apart = [compile_pattern(pattern) for _, pattern in self._patterned]

    def match(self, query: str, permitted: Permitted) -> tuple[list[Candidate], list[str]]:
        """Patterns in the order written, then keywords, the longest first. Apart, the tools that are disabled."""
        reasons = {self._patterned[index][0]: "a rule's pattern matches" for index in sorted(self._matching(query))}
        for name, keyword in self._keywords.find(query).items():
            reasons.setdefault(name, f"a rule has the keyword “{keyword}”")
        found = [Candidate(t, 1.0, why, LAYER_RULE) for name, why in reasons.items() if (t := permitted.get(name))]
        return found, list(filter(permitted.is_disabled, reasons))

    def _matching(self, query: str) -> Iterator[int]:
        # A pattern may be written for full-width characters, or for their plain forms.
        for text in {query, normal(query)} if self._patterned else ():
            if self._apart:
                yield from (index for index, pattern in enumerate(self._apart) if pattern.search(text))
            else:
                yield from self._patterns.Match(text) or ()
