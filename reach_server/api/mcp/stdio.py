"""The MCP door over stdio, as a client of a running server."""

import functools
from collections.abc import Callable
from typing import Any

import anyio.to_thread
from google.protobuf.message import Message
from mcp.server.stdio import stdio_server

from agent_reach import Reach, ReachError
from agent_reach.v1.confirmation_service_pb2 import ConfirmRequest
from agent_reach.v1.user_pb2 import User
from reach_server.api.mcp.agent import Agent
from reach_server.api.mcp.server import mcp_server


async def serve_stdio(connect: Callable[[], Reach], user: User | None, session_id: str, user_token: str) -> None:
    """Serve until stdin closes. It connects at the first call, since desktop clients often start before the server."""
    reach = functools.cache(connect)

    async def rpc(message: Message) -> Any:
        return await anyio.to_thread.run_sync(lambda: reach().rpc(message), abandon_on_cancel=True)

    @functools.cache
    def is_confirmer() -> bool:
        # Roles are checked first, so a request that names no confirmation tells them and changes nothing.
        try:
            reach().rpc(ConfirmRequest())
        except ReachError as error:
            if error.reason not in ("ROLE_MISSING", "INVALID_REQUEST", "NOT_FOUND"):
                raise
            return error.reason != "ROLE_MISSING"
        return True

    agent = Agent(rpc, lambda: anyio.to_thread.run_sync(is_confirmer), user, session_id, user_token)
    server = mcp_server(lambda _: agent)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
