"""Tool definitions as model providers and MCP write them."""

from reach_server.catalog.formats.reading import Skipped, ToolFile, read_tools
from reach_server.catalog.formats.writing import tools_json

__all__ = ["Skipped", "ToolFile", "read_tools", "tools_json"]
