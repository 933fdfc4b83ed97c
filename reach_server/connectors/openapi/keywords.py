"""A schema's own keywords, as their author meant them. A fault in a document must not refuse a call that is valid."""

import contextlib
import re
from typing import Any

from reach_server import jsontext
from reach_server.catalog.schema import patterns
from reach_server.connectors.openapi.document import Node, flag, listed, mapping, text
from reach_server.errors import InvalidRequest

_LONGEST_DESCRIPTION, _LONGEST_EXAMPLE = 1000, 300
_SPELLINGS = {
    "string": "str text char file binary byte date datetime date-time time uuid password url",
    "integer": "int int32 int64 long short biginteger",
    "number": "float double decimal bigdecimal",
    "boolean": "bool",
    "array": "list set",
    "object": "map dict",
    "null": "",
}
_TYPES = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others.split())}
_CLASSES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
# What Java generators write for "no limit".
_UNLIMITED = 2**31 - 1


def types(node: Node) -> list[str]:
    """Empty: any."""
    declared = [] if unknown_types(node) else [_TYPES[_word(kind)] for kind in listed(node.get("type"))]
    if not declared and not node.keys() & {"oneOf", "anyOf"}:
        return ["object"] if mapping(node.get("properties")) else ["array"] if "items" in node else []
    return list(dict.fromkeys(declared))


def unknown_types(node: Node) -> list[str]:
    return [word for word in map(_word, listed(node.get("type"))) if word not in _TYPES]


def unreadable_limits(node: Node) -> list[str]:
    given = {key: node[key] for key in (*_COUNTS, *_BOUNDS) if text(node.get(key)).lower() not in ("", "true", "false")}
    return [f"{key}: {value}" for key, value in given.items() if not fits(as_type(value, ["number"]), ["number"])]


def _word(kind: Any) -> str:
    return "null" if kind is None else text(kind).lower().rstrip(".,;。")


def annotations(node: Node) -> Node:
    """What may stand beside a reference without changing the values that it allows, null apart."""
    found: Node = {}
    if description := text(node.get("description")):
        found["description"] = description[:_LONGEST_DESCRIPTION]
    if flag(node.get("nullable")) or flag(node.get("x-nullable")):
        found["nullable"] = True
    if flag(node.get("deprecated")):
        found["deprecated"] = True
    if node.get("default") is not None:
        found["default"] = node["default"]
    examples = [node["example"]] if "example" in node else node.get("examples")
    if (
        isinstance(examples, list)
        and examples
        and 0 < len(text(examples[0]) or str(examples[0] or "")) < _LONGEST_EXAMPLE
    ):
        found["examples"] = examples[:1]
    return found


def own_keywords(node: Node) -> Node:
    """All but those that hold other schemas."""
    kinds = types(node)
    found: Node = {"type": kinds if len(kinds) > 1 else kinds[0]} if kinds else {}
    found |= annotations(node)
    # Chinese API tools put a field's meaning in its title.
    if "description" not in found and not (title := text(node.get("title"))).isascii():
        found["description"] = title
    found |= {key: node[key] for key in ("format", "contentEncoding") if text(node.get(key)) and type(node[key]) is str}
    if flag(node.get("uniqueItems")):
        found["uniqueItems"] = True
    if "const" in node:
        found["const"] = as_type(node["const"], kinds)
    if isinstance(node.get("enum"), list) and node["enum"]:
        found["enum"] = list({repr(value): value for value in (as_type(v, kinds) for v in node["enum"])}.values())
        if None in found["enum"]:
            found["nullable"] = True
        if not any(fits(value, kinds) for value in found["enum"]):
            describe(found, "Values: " + ", ".join(map(str, found.pop("enum"))))
    if "default" in found and not fits(found.setdefault("default", as_type(found.pop("default"), kinds)), kinds):
        del found["default"]
    if "examples" in found and not fits(
        found.setdefault("examples", [as_type(found.pop("examples")[0], kinds)])[0], kinds
    ):
        del found["examples"]
    if pattern := text(node.get("pattern")):
        if usable := usable_pattern(pattern):
            found["pattern"] = usable
        else:
            describe(found, f"Must match {pattern:.300}")
    return found | _numbers(node)


def describe(schema: Node, sentence: str) -> None:
    schema["description"] = f"{schema.get('description', '')} {sentence}".strip()


def fits(value: Any, kinds: list[str]) -> bool:
    return not kinds or any(type(value) in _CLASSES[kind] for kind in kinds)


def as_type(value: Any, kinds: list[str]) -> Any:
    """`enum: [1, 2]` for a string means "1" and "2", and `default: "10"` for an integer means 10."""
    if value is None or fits(value, kinds):
        return value
    if "string" in kinds and not isinstance(value, dict | list):
        return jsontext.dumps(value)
    if "boolean" in kinds and text(value).lower() in ("true", "false", "yes", "no", "on", "off"):
        return flag(value)
    number = value
    with contextlib.suppress(InvalidRequest):
        number = jsontext.loads(value) if isinstance(value, str) else value
    number = int(number) if isinstance(number, float) and number.is_integer() else number
    return number if fits(number, kinds) else value


def usable_pattern(pattern: str) -> str | None:
    """None for one that the linear-time engine cannot run. The upstream still enforces it."""
    if literal := re.fullmatch(r"/(\^.*|.*\$)/([gimsu]*)", pattern):
        pattern = ("(?i)" if "i" in literal[2] else "") + literal[1]
    spellings = (pattern, patterns.respell(pattern)) if len(pattern) < 2000 else ()
    return next((spelling for spelling in spellings if patterns.compiles(spelling, True)), None)


def _numbers(node: Node) -> Node:
    found = {key: as_type(node[key], ["number"]) for key in (*_COUNTS, *_BOUNDS) if key in node}
    found = {key: value for key, value in found.items() if fits(value, ["number"])}
    for key in found.keys() & _COUNTS:
        found[key] = int(found[key])
        if not (0 if key.startswith("max") else 1) <= found[key] < _UNLIMITED:
            del found[key]
    for low, high in zip((*_COUNTS[::2], "minimum"), (*_COUNTS[1::2], "maximum"), strict=True):
        if low in found and high in found and found[low] > found[high]:
            del found[low], found[high]
    if found.get("multipleOf", 1) <= 0:
        del found["multipleOf"]
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if bound in found and exclusive not in found and flag(node.get(exclusive)):
            found[exclusive] = found.pop(bound)
    return found
