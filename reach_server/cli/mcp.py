"""`reach mcp`."""

import asyncio
import os
import uuid

import click

from agent_reach import AsyncReach
from reach_server.cli.client import follow_config


@click.command("mcp")
@click.option("--user", metavar="ID|JSON", envvar="REACH_USER", default="", help="The user to act for.")
@click.pass_context
def command(context: click.Context, user: str) -> None:
    """Serve MCP on stdin and stdout, for a client that starts its servers itself.

    It finds and calls tools as an agent, and does nothing else even with an admin key.
    """
    from reach_server.api.mcp.agent import parse_user
    from reach_server.api.mcp.stdio import serve_stdio

    follow_config()
    options = context.find_root().params
    asyncio.run(
        serve_stdio(
            lambda: AsyncReach(options.get("address"), api_key=options.get("api_key")),
            parse_user(user, "--user"),
            f"mcp-{uuid.uuid4().hex[:12]}",
            os.environ.get("REACH_USER_TOKEN", ""),
        )
    )
