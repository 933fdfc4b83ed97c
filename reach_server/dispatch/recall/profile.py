"""What recall reads in a tool's definition."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from reach_server import jsontext
from reach_server.catalog.tool import Tool
from reach_server.dispatch.recall.links import Links, links
from reach_server.dispatch.recall.text import clean, is_english, spaced

_LONGEST_TEXT = 1000
_MOST_PARAMETERS, _SUMMARY_PARAMETERS, _DEEPEST = 100, 10, 4
_SENTENCE_END = re.compile(r"[,。;:(]")


@dataclass(frozen=True, slots=True)
class Profile:
    name: str
    description: str
    english: bool
    summary: str
    """Name, description and what it takes: the text of its first vector."""
    phrases: list[str]
    """Aliases and examples, each with a vector of its own."""
    not_for: list[str]
    parameters: str
    links: Links


def profile(tool: Tool) -> Profile:
    definition = tool.definition
    name, description = spaced(tool.name), clean(definition.description)
    phrases = _tidy(*definition.aliases, *definition.examples, *definition.agent.domains)
    english = is_english(description or " ".join(phrases))
    arguments = tool.parameters
    parameters = list(itertools.islice(_fields(arguments), _MOST_PARAMETERS))
    results = itertools.islice(_fields(jsontext.loads(definition.result_schema_json or "{}")), _MOST_PARAMETERS)
    # Parameters have English names in every language, so other languages are better served by their descriptions.
    takes = ", ".join(
        spaced(key) if english else _SENTENCE_END.split(_about(schema) or key)[0][:30]
        for key, schema in parameters[:_SUMMARY_PARAMETERS]
    )
    return Profile(
        name=name,
        description=description,
        english=english,
        summary=f"{name}: {description}{f' ({takes})' if takes else ''}"[:_LONGEST_TEXT],
        phrases=phrases,
        not_for=_tidy(*definition.agent.not_for),
        parameters=" ".join(f"{key} {_about(schema)} {_choices(schema)}" for key, schema in parameters),
        links=links(name, description, arguments, [key for key, _ in results], tool.writes and bool(tool.level)),
    )


def _tidy(*texts: str) -> list[str]:
    return list(dict.fromkeys(filter(None, (clean(text)[:_LONGEST_TEXT] for text in texts))))


def _fields(schema: Any, depth: int = 0) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every named field of a schema, nested ones included."""
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return
    for key, part in schema.get("properties", {}).items():
        if isinstance(part, dict):
            yield key, part
            yield from _fields(part, depth + 1)
    for part in (schema.get("items"), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())):
        yield from _fields(part, depth + 1)


def _about(schema: dict[str, Any]) -> str:
    return clean(str(schema.get("description", ""))[:_LONGEST_TEXT])


def _choices(schema: dict[str, Any]) -> str:
    return clean(" ".join(value for value in schema.get("enum", [])[:50] if isinstance(value, str))[:_LONGEST_TEXT])
