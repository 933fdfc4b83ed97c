"""An MCP server's tools, as definitions for the catalogue."""

import re

from mcp import Client
from mcp_types import Tool, ToolAnnotations

from agent_reach.v1.tool_pb2 import ToolDefinition
from reach_server import jsontext
from reach_server.catalog.names import exported_name
from reach_server.catalog.registration import Submission
from reach_server.connectors.http.endpoint import Endpoint, adopt
from reach_server.errors import DependencyUnavailable

MAX_TOOLS = 5000
MAX_PAGES = 1000


async def all_tools(client: Client) -> list[Tool]:
    """A list that goes round in circles has shown all that it has. One without an end is an error, not a part."""
    if client.server_capabilities.tools is None:
        return []
    tools: dict[str, Tool] = {}
    cursors: set[str] = set()
    cursor = None
    while len(cursors) < MAX_PAGES and len(tools) <= MAX_TOOLS:
        page = await client.list_tools(cursor=cursor)
        known = len(tools)
        tools |= {tool.name: tool for tool in page.tools}
        cursor = page.next_cursor
        if len(tools) <= MAX_TOOLS and (not cursor or cursor in cursors or (page.tools and len(tools) == known)):
            return list(tools.values())
        cursors.add(cursor or "")
    raise DependencyUnavailable(f"its list of tools goes past the limit of {MAX_TOOLS:,} tools or {MAX_PAGES:,} pages")


def submission(tool: Tool, endpoint: Endpoint) -> Submission:
    """Its level stays undeclared: a server's word on itself is only a suggestion to the operator."""
    hints, secrets = tool.annotations, endpoint.secrets
    definition = ToolDefinition(
        name=tool.name if re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", tool.name) else exported_name(tool.name),
        description=secrets.scrub(tool.description or tool.title or (hints and hints.title) or "", result=True),
        parameters_json=secrets.scrub_json(jsontext.dumps(tool.input_schema)),
        result_schema_json=secrets.scrub_json(jsontext.dumps(tool.output_schema)) if tool.output_schema else "",
    )
    adopt(definition, endpoint.name, endpoint.settings)
    return Submission(definition, {"name": tool.name} | _suggestion(hints))


def _suggestion(hints: ToolAnnotations | None) -> dict[str, str]:
    if not hints or (hints.read_only_hint is None and hints.destructive_hint is None):
        return {}
    if hints.read_only_hint:
        return {"suggested_level": "readonly"}
    return {"suggested_level": "write" if hints.destructive_hint is False else "sensitive"}
