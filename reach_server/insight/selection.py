"""The tools that one report or examination is about."""

from dataclasses import dataclass

from reach_server.catalog.catalog import Catalog
from reach_server.catalog.tool import Tool
from reach_server.errors import NotFound


@dataclass(frozen=True)
class Selection:
    tools: list[Tool]
    """In order of name."""
    whole: bool
    """Nothing is left out, so what belongs to no tool may be shown too."""


def select(
    catalog: Catalog, visible: frozenset[str] | None, tool: str = "", domain: str = "", owner: str = ""
) -> Selection:
    """`visible` holds the caller's domains; None is all of them."""
    if not tool:
        tools = list(catalog.in_order())
    elif (found := catalog.find(tool)) and (visible is None or found.domain in visible):
        tools = [found]
    else:
        raise NotFound(f"there is no tool {tool[:128]!r}")
    if visible is not None:
        tools = [each for each in tools if each.domain in visible]
    return Selection(narrowed(tools, domain, owner), whole=visible is None and not (tool or domain or owner))


def narrowed(tools: list[Tool], domain: str, owner: str) -> list[Tool]:
    if domain:
        tools = [tool for tool in tools if tool.domain == domain]
    return [tool for tool in tools if tool.definition.owner == owner] if owner else tools
