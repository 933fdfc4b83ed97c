"""`reach mcp`."""

import asyncio
import os
import uuid

import click

from agent_reach import Reach
from reach_server.cli.client import connect


@click.command("mcp")
@click.option("--user", envvar="REACH_USER", default="", help="Whom it acts for: an id, or a JSON object.")
def command(user: str) -> None:
    """Serve MCP on stdin and stdout, for a client that starts its servers itself.

    It finds and calls tools as an agent, and does nothing else even with an admin key.
    """
    from reach_server.api.mcp.agent import parse_user
    from reach_server.api.mcp.stdio import serve_stdio

    context = click.get_current_context()

    def connected() -> Reach:
        with context.scope(cleanup=False):  # It runs on another thread, and the global options are in the context.
            return connect()

    session_id = f"mcp-{uuid.uuid4().hex[:12]}"
    asyncio.run(serve_stdio(connected, parse_user(user, "--user"), session_id, os.environ.get("REACH_USER_TOKEN", "")))
