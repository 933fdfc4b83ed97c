"""What Register does with a schema: bound its cost, read older dialects, and refuse what is wrong."""

import re
import unicodedata
from typing import Any, NoReturn

import jsonschema_rs

from agent_reach.plain import unknown
from reach_server import jsontext
from reach_server.catalog.schema import patterns
from reach_server.catalog.schema.checker import compile_schema
from reach_server.catalog.schema.hints import describe
from reach_server.catalog.schema.outline import IN_PLACE, REFERENCES, Node, Outline, Path, children, spell
from reach_server.errors import InvalidRequest, LimitExceeded, check_limit

MOST_BYTES = 512 * 1024
MOST_DEPTH = 100
MOST_EXPANSION = 10_000
MOST_PATTERNS, MOST_LARGE_PATTERNS, MOST_PATTERN_LENGTH = 500, 8, 4096

_DRAFT_7 = "http://json-schema.org/draft-07/schema#"
_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")
_OTHER_TYPE_NAMES = {"str": "string", "int": "integer", "float": "number", "dict": "object", "list": "array"}
_NUMBERS = {end + what for end in ("min", "max") for what in ("Items", "Length", "Properties")}
_NUMBERS |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_OUTSIDE_UNION = ("title", "description", "default", "$schema", "$id", "$defs", "definitions")


def normalize(schema: Any, *, arguments: bool) -> Any:
    """A copy that Checker can compile. With `arguments` it must describe an object. Raises InvalidRequest."""
    if arguments and (schema is None or schema is True):
        schema = {}
    if isinstance(schema, bool) and not arguments:
        return schema
    if not isinstance(schema, dict):
        raise InvalidRequest(f"expected a JSON Schema object, got {jsontext.dumps(schema):.60}")
    _check_depth(schema)
    text = jsontext.dumps(schema)
    check_limit("the schema", len(text.encode()), MOST_BYTES, "bytes")
    schema = jsontext.loads(text)

    outline = Outline(schema)
    _check_references(outline)
    _fit_patterns(outline)
    for _, node in outline.nodes:
        _read_dialect(node)
    for path, node in outline.nodes:
        _modernize(node, path, tuples=schema.get("$schema") != _DRAFT_7 and "2019" not in schema.get("$schema", ""))
    if arguments:
        if "object" not in str(schema.get("type", "object")):
            _refuse(("type",), f'arguments are an object, so this must be "object", not {schema["type"]!r:.60}')
        if not any(outline.target(node) is schema for _, node in outline.nodes):
            schema = {"type": "object"} | schema | {"type": "object"}
    try:
        compile_schema(schema)
    except jsonschema_rs.ValidationError as error:
        hint = describe([error], quote=True)[0]
        raise InvalidRequest(f"{hint.path}: {hint.message}" if hint.path else error.message[:300]) from None
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise InvalidRequest(str(error)[:300]) from None
    return schema


def _refuse(path: Path, cause: str, kind: type[InvalidRequest] = InvalidRequest) -> NoReturn:
    raise kind(f"{spell(path)}: {cause}" if path else cause)


def _check_depth(schema: Node) -> None:
    level: list[Any] = [schema]
    for _ in range(MOST_DEPTH):
        members = (item for value in level for item in (value.values() if isinstance(value, dict) else value))
        if not (level := [item for item in members if isinstance(item, dict | list)]):
            return
    raise LimitExceeded(f"the schema is nested more than {MOST_DEPTH} levels deep")


def _check_references(outline: Outline) -> None:
    """Count the subschemas that one value is checked against: a few references can make that billions."""
    costs: dict[int, tuple[int, int] | None] = {}

    def cost(node: Node, path: Path, depth: int) -> tuple[int, int]:
        if id(node) not in costs and depth <= MOST_DEPTH:
            costs[id(node)] = None
            parts = [child for steps, child in children(node) if steps[0] in IN_PLACE]
            if isinstance(target := outline.target(node), dict):
                parts.append(target)
            below = [cost(part, path, depth + 1) for part in parts]
            costs[id(node)] = 1 + sum(count for count, _ in below), 1 + max((chain for _, chain in below), default=0)
        if (found := costs.get(id(node), (0, depth))) is None:
            _refuse(path, "its references form a loop that no property or item breaks")
        if found[0] > MOST_EXPANSION or found[1] > MOST_DEPTH:
            limits = f"{MOST_EXPANSION:,} subschemas or {MOST_DEPTH} levels"
            _refuse(path, f"its references expand past the limit of {limits} for one value", LimitExceeded)
        return found

    for path, node in outline.nodes:
        for keyword in REFERENCES:
            if isinstance(reference := node.get(keyword), str) and outline.target(node) is None:
                cause = "points at nothing" if reference.startswith("#") else "is remote; copy it under $defs"
                _refuse((*path, keyword), f"{reference!r:.200} {cause}")
        cost(node, path, 0)


def _fit_patterns(outline: Outline) -> None:
    seen: set[str] = set()
    large: set[str] = set()

    def fit(pattern: str, path: Path) -> str:
        seen.add(pattern)
        check_limit("the schema", len(seen), MOST_PATTERNS, "patterns or more")
        spellings = dict.fromkeys([pattern, patterns.respell(pattern)])
        for small in (True, False):
            for spelling in spellings:
                if patterns.compiles(spelling, small):
                    large.update([] if small else [spelling])
                    check_limit("the schema", len(large), MOST_LARGE_PATTERNS, "patterns with long repetitions")
                    return spelling
        cause = "is malformed, too large, or needs backtracking (a backreference, or a lookaround past the start)"
        _refuse(path, f"{pattern!r:.200} {cause}")

    for path, node in outline.nodes:
        if isinstance(pattern := node.get("pattern"), str):
            where = (*path, "pattern")
            check_limit(spell(where), len(pattern), MOST_PATTERN_LENGTH)
            rest, conditions = patterns.split_lookaheads(pattern)
            node["pattern"] = fit(rest, where)
            for wanted, condition in conditions:
                rule = {"pattern": fit(condition, where)}
                if isinstance(rules := node.setdefault("allOf", []), list):
                    rules.append(rule if wanted else {"not": {"type": "string"} | rule})
        if isinstance(named := node.get("patternProperties"), dict):
            where = (*path, "patternProperties")
            check_limit(spell(where), max(map(len, named), default=0), MOST_PATTERN_LENGTH)
            node["patternProperties"] = {fit(pattern, where): part for pattern, part in named.items()}


def _read_dialect(node: Node) -> None:
    """Drafts 4 to 7 are read as 7, and any unknown dialect as 2020-12."""
    dialect = str(node.pop("$schema", ""))
    if re.search(r"json-schema\.org/draft-0[3-7]/", dialect):
        node["$schema"] = _DRAFT_7
    elif draft := re.search(r"json-schema\.org/draft/(2019-09|2020-12)/", dialect):
        node["$schema"] = f"https://json-schema.org/draft/{draft[1]}/schema"


def _modernize(node: Node, path: Path, tuples: bool) -> None:
    """Parents come before their children."""
    for keyword in [key for key, value in node.items() if value is None and key not in ("const", "default", "type")]:
        del node[keyword]
    if "type" in node:
        declared = node["type"]
        kinds = [_type(kind, path) for kind in (declared if isinstance(declared, list) else [declared])]
        node["type"] = list(dict.fromkeys(kinds)) if isinstance(declared, list) else kinds[0]
    for keyword in node.keys() & _NUMBERS:  # Gemini's API writes counts as text, and so do people.
        if isinstance(number := node[keyword], str) and re.fullmatch(r"-?\d{1,30}(\.\d{1,15})?", number):
            node[keyword] = float(number) if "." in number else int(number)
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)
    if tuples and isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        if "additionalItems" in node:
            node["items"] = node.pop("additionalItems")
    if not isinstance(node.get("examples", []), list):
        node["examples"] = [node["examples"]]
    _gather_required(node)
    if True in (node.pop("nullable", None), node.pop("x-nullable", None)):
        _allow_null(node)


def _type(kind: Any, path: Path) -> str:
    """Gemini writes types in capitals, and YAML reads a bare `null` as no value."""
    name = "null" if kind is None else unicodedata.normalize("NFKC", str(kind)).strip().lower()
    if name not in _TYPES:
        meant = _OTHER_TYPE_NAMES.get(name)
        _refuse(
            (*path, "type"),
            f"unknown type {kind!r}; did you mean {meant!r}?" if meant else unknown("type", name, _TYPES),
        )
    return name


def _gather_required(node: Node) -> None:
    """Draft 3, and many people, write `required: true` on the property itself."""
    if isinstance(node.get("required"), bool):
        del node["required"]
    names, properties = node.get("required", []), node.get("properties")
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        if isinstance(properties, dict):
            names += [
                name for name, part in properties.items() if isinstance(part, dict) and part.get("required") is True
            ]
        if names:
            node["required"] = list(dict.fromkeys(names))


def _allow_null(node: Node) -> None:
    if node.keys() & {"$ref", "allOf", "anyOf", "oneOf", "not", "const"}:
        inner = {keyword: node.pop(keyword) for keyword in list(node) if keyword not in _OUTSIDE_UNION}
        node["anyOf"] = [inner, {"type": "null"}]
        return
    if "type" in node:
        kinds = node["type"] if isinstance(node["type"], list) else [node["type"]]
        node["type"] = list(dict.fromkeys([*kinds, "null"]))
    if isinstance(node.get("enum"), list) and None not in node["enum"]:
        node["enum"].append(None)
