"""What a schema says of the field at a dotted path."""

from reach_server.catalog.schema.outline import Node, Outline


def is_decimal(node: Node) -> bool:
    """A number or a string, which is how Pydantic describes a decimal."""
    types = [branch.get("type") for branch in node.get("anyOf", ()) if isinstance(branch, dict)]
    return "number" in types and "string" in types


class Fields:
    def __init__(self, schema: Node) -> None:
        self._root, self._outline = schema, Outline(schema)
        self.has_decimals = any(is_decimal(node) for _, node in self._outline.nodes)

    def at(self, path: str) -> list[Node]:
        """Every subschema that may describe it. Arrays are passed through, as in the values."""
        nodes = self._readings([self._root])
        for name in filter(None, path.split(".")):
            nodes = self._readings([node.get("properties", {}).get(name) for node in nodes])
        return nodes

    def names(self, path: str) -> list[str]:
        """The fields directly below it."""
        return list(dict.fromkeys(name for node in self.at(path) for name in node.get("properties", {})))

    def _readings(self, starts: list[object]) -> list[Node]:
        found: dict[int, Node] = {}
        for node in starts:  # It grows on the way.
            if isinstance(node, dict) and id(node) not in found:
                found[id(node)] = node
                starts += [self._outline.target(node), node.get("items")]
                starts += [branch for keyword in ("allOf", "anyOf", "oneOf") for branch in node.get(keyword, ())]
        return list(found.values())
