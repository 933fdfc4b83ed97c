"""What it would take to say why a value is invalid.

The validator decides validity in linear time, but lists errors for each way through the unions: a recursive union of
two doubles them with each level of the value.
"""

from typing import Any

from reach_server.catalog.schema.outline import IN_PLACE, Node, Outline, children

_FOR_ITEMS = ("items", "prefixItems", "additionalItems", "contains", "unevaluatedItems")
_FOR_ANY_FIELD = ("patternProperties", "additionalProperties", "unevaluatedProperties")


class Effort:
    def __init__(self, schema: Any) -> None:
        self._root = schema if isinstance(schema, dict) else {}
        outline = Outline(self._root)
        self.has_unions = any("anyOf" in node or "oneOf" in node for _, node in outline.nodes)
        self._beside: dict[int, list[Node]] = {}
        self._below: dict[tuple[int, type], list[Node]] = {}
        for _, node in outline.nodes:
            parts = [(steps[0], child) for steps, child in children(node)]
            target = outline.target(node)
            self._beside[id(node)] = [child for keyword, child in parts if keyword in IN_PLACE]
            self._beside[id(node)] += [target] if isinstance(target, dict) else []
            self._below[id(node), list] = [child for keyword, child in parts if keyword in _FOR_ITEMS]
            self._below[id(node), dict] = [child for keyword, child in parts if keyword in _FOR_ANY_FIELD]

    def exceeds(self, value: Any, most: int) -> bool:
        """Whether more than `most` pairs of a subschema and a part of the value could be visited."""
        waiting = [(self._root, value)]
        while waiting and len(waiting) <= most:
            node, value = waiting.pop()
            most -= 1
            waiting += [(part, value) for part in self._beside[id(node)]]
            if isinstance(value, dict):
                named = node.get("properties", {})
                waiting += [(named[name], value[name]) for name in named.keys() & value if type(named[name]) is dict]
            for part in self._below.get((id(node), type(value)), ()):
                if len(waiting) <= most:
                    waiting += [(part, item) for item in (value.values() if isinstance(value, dict) else value)]
        return bool(waiting)
