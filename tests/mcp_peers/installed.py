"""Other people's MCP clients and servers, from npm."""

import os
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
EVERYTHING = str(HERE / "node_modules/@modelcontextprotocol/server-everything/dist/index.js")

needs_node = pytest.mark.skipif(
    not os.environ.get("CI") and not (shutil.which("node") and Path(EVERYTHING).exists()),
    reason="needs Node.js and `npm ci --prefix tests/mcp_peers`",
)
