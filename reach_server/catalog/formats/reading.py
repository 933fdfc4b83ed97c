"""Tool files: as OpenAI, Anthropic, Gemini or MCP write them, or in the plain form."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from agent_reach.plain import PlainError, from_plain
from agent_reach.v1.tool_pb2 import ToolDefinition
from reach_server import files, jsontext
from reach_server.catalog.definition import check_definition
from reach_server.catalog.schema.outline import Outline
from reach_server.errors import InvalidRequest, SetupError
from reach_server.yamltext import SWITCHES

_HOLDERS = ("tools", "functions", "functionDeclarations", "function_declarations", "result")
_OUR_NAMES = {
    **dict.fromkeys(["input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema"], "parameters"),
    **dict.fromkeys(["output_schema", "outputSchema", "responseJsonSchema", "response_json_schema"], "result_schema"),
    "response": "result_schema",
}
# These only matter to their provider. Any other unknown field may be a misspelt safeguard, and is refused.
_FOREIGN = {"type", "strict", "cache_control", "defer_loading", "allowed_callers", "input_examples", "behavior"}
_FOREIGN |= {"eager_input_streaming", "title", "annotations", "icons", "execution", "_meta", "meta"}
_GEMINI_KEYWORDS = {"any_of": "anyOf"} | {
    f"{end}_{what}": end + what.title() for end in ("min", "max") for what in ("items", "length", "properties")
}


class Skipped(NamedTuple):
    name: str
    reason: str


@dataclass
class ToolFile:
    tools: list[ToolDefinition] = field(default_factory=list)
    """Checked and normalised, in the file's order."""
    skipped: list[Skipped] = field(default_factory=list)


def read_tools(path: Path) -> ToolFile:
    """A bad entry is skipped with its reason. Raises SetupError if the file cannot be read, or has no entries."""
    found = ToolFile()
    places: dict[str, str] = {}
    for line, row in files.read_rows(path):
        for number, entry in enumerate(_entries(row), 1):
            place = f"line {line}" if entry is row else f"entry {number} from line {line}"
            try:
                tool = check_definition(from_plain(ToolDefinition, _plain(entry)))
                if tool.name in places:
                    raise InvalidRequest(f"the name is already used at {places[tool.name]}")
            except (InvalidRequest, PlainError) as error:
                found.skipped.append(Skipped(_name(entry), f"{path}, {place}: {error}"))
            else:
                places[tool.name] = place
                found.tools.append(tool)
    if not found.tools and not found.skipped:
        raise SetupError(f"{path}: holds no tools")
    return found


def _entries(value: Any) -> Iterator[Any]:
    """Look inside a whole request, an MCP reply or a Gemini tool."""
    if isinstance(value, dict) and (holders := [key for key in _HOLDERS if isinstance(value.get(key), list | dict)]):
        value = [value[key] for key in holders]
    if isinstance(value, list):
        for item in value:
            yield from _entries(item)
    else:
        yield value


def _name(entry: Any) -> str:
    if not isinstance(entry, dict):
        return ""
    return _name(entry.get("function")) or str(entry.get("name") or entry.get("type") or "")[:140]


def _plain(entry: Any) -> Any:
    if not isinstance(entry, dict):
        raise InvalidRequest(f"expected a tool definition, got {jsontext.dumps(entry):.60}")
    if "openapi" in entry or "swagger" in entry:
        raise InvalidRequest("this is an OpenAPI document; use `reach import openapi`")
    if "mcpServers" in entry:
        raise InvalidRequest("this lists MCP servers; use `reach import mcp`")
    if _keyword(entry.get("type")) not in (None, "function", "custom") or "custom" in entry or "format" in entry:
        raise InvalidRequest(f"a tool of the type {entry.get('type')!r:.60} is not a function with JSON arguments")
    fields: list[tuple[str, Any]] = [(key, value) for key, value in entry.items() if key != "function"]
    if isinstance(entry.get("function"), dict):
        fields += entry["function"].items()
    plain: dict[str, Any] = {}
    for key, value in fields:
        if value is not None and plain.setdefault(_OUR_NAMES.get(key, key), value) is not value:
            raise InvalidRequest(f"{_OUR_NAMES.get(key, key)} is given twice")
    if "name" not in plain:
        raise InvalidRequest(f"it has no name; its fields are: {', '.join(plain):.200}")
    plain |= {key: _keyword(plain[key]) for key in ("name", "domain") if key in plain}
    hints = plain.get("annotations")
    if isinstance(hints, dict) and True in (hints.get("readOnlyHint"), hints.get("read_only_hint")):
        plain.setdefault("security_level", "readonly")
    if "title" in plain:
        plain.setdefault("description", plain["title"])
    for key in plain.keys() & {"parameters", "result_schema"}:
        plain[key] = _schema(plain[key], key)
    return _as_typed({key: value for key, value in plain.items() if key not in _FOREIGN}, ToolDefinition.DESCRIPTOR)


def _schema(schema: Any, key: str) -> Any:
    if isinstance(schema, str):
        return jsontext.loads(schema, key)
    if isinstance(schema, dict) and schema.get("type") == "OBJECT":
        _from_gemini(schema)
    return schema


def _from_gemini(schema: dict[str, Any]) -> None:
    """Its Python SDK writes keywords in snake case."""
    for _, node in Outline(schema).nodes:
        hidden = node.get("any_of")
        node.update({_GEMINI_KEYWORDS[key]: node.pop(key) for key in list(node) if key in _GEMINI_KEYWORDS})
        for branch in hidden if isinstance(hidden, list) else ():
            if isinstance(branch, dict):
                _from_gemini(branch)


def _keyword(value: Any) -> Any:
    return unicodedata.normalize("NFKC", value).strip() if isinstance(value, str) else value


def _as_typed(plain: Any, message: Any) -> Any:
    """Each field's type says what a bare word means: `enabled: no` is false, and `aliases: [404]` is text."""
    if not isinstance(plain, dict):
        return plain
    typed = dict(plain)
    for key, value in plain.items():
        kind = message.fields_by_name.get(key) or message.fields_by_name.get(key.removesuffix("_ms"))
        if kind and kind.is_repeated and isinstance(value, list):
            typed[key] = [_typed_value(item, kind) for item in value]
        elif kind:
            typed[key] = _typed_value(value, kind)
    return typed


def _typed_value(value: Any, kind: Any) -> Any:
    if kind.type == kind.TYPE_STRING:
        if isinstance(value, float | bool):
            raise InvalidRequest(f"{kind.name}: expected text, got {jsontext.dumps(value)}; put it in quotes")
        return str(value) if isinstance(value, int) else value
    if isinstance(value, dict):
        return _as_typed(value, kind.message_type) if kind.message_type else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(word := _keyword(value), str):
        return value
    if kind.type == kind.TYPE_BOOL:
        return SWITCHES.get(word.lower(), value)
    return int(word) if word.isdecimal() and len(word) < 20 else word
