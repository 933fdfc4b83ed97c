"""The MCP door over Streamable HTTP."""

import asyncio
from typing import Any

from google.protobuf.message import Message
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.types import Message as Event
from starlette.types import Send

from agent_reach.v1.confirmation_service_pb2 import ConfirmRequest
from agent_reach.v1.key_service_pb2 import ROLE_AGENT, ROLE_CONFIRMER
from reach_server.access.caller import Caller
from reach_server.api.mcp.agent import Agent, parse_user
from reach_server.api.mcp.server import mcp_server
from reach_server.errors import RoleMissing
from reach_server.service.service import Service

_AGENT = "reach.agent"


class Streamable:
    """Only the 2025 protocol's elicitation needs a session, which ties a client to one replica.

    So a key that may not relay answers gets none, and the 2026 protocol never has one.
    """

    def __init__(self, service: Service, closing: asyncio.Event) -> None:
        self._service = service
        self._closing = closing
        server = mcp_server(lambda context: context.request.scope[_AGENT])  # type: ignore[union-attr]
        self._sessions = StreamableHTTPSessionManager(server)
        self._stateless = StreamableHTTPSessionManager(server, stateless=True, json_response=True)

    async def run(self, started: asyncio.Event) -> None:
        """Until cancelled."""
        async with self._sessions.run(), self._stateless.run():
            started.set()
            await asyncio.Future()

    async def serve(self, caller: Caller, request: Request, send: Send) -> None:
        if not caller.has(ROLE_AGENT):
            raise RoleMissing("the MCP endpoint needs a key with the role agent")
        scope, confirmer = request.scope, caller.has(ROLE_CONFIRMER)
        scope[_AGENT] = self._agent(caller, request, confirmer)
        modern = request.headers.get("mcp-protocol-version", "") >= "2026"
        if modern or not confirmer:
            await self._stateless.handle_request(scope, request.receive, send)
            return
        # The SDK lets only the same `client_id` use a session again.
        scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=caller.key_id, scopes=[]))
        if request.method == "GET":
            await self._keep_session(request, send)
        else:
            await self._sessions.handle_request(scope, request.receive, send)

    def _agent(self, caller: Caller, request: Request, confirmer: bool) -> Agent:
        agent = caller.as_agent()

        async def rpc(message: Message) -> Any:
            return await self._service.call(caller if isinstance(message, ConfirmRequest) else agent, message)

        async def may_confirm() -> bool:
            return confirmer

        def header(name: str) -> str:
            return request.headers.get(name, "").encode("latin-1").decode(errors="replace")

        user = parse_user(header("reach-user"), "the header Reach-User")
        return Agent(rpc, may_confirm, user, header("reach-session-id"), header("reach-user-token"))

    async def _keep_session(self, request: Request, send: Send) -> None:
        """A client's standing stream keeps its session alive. It must not hold up the server's stop."""
        started = ended = False

        async def watched(event: Event) -> None:
            nonlocal started, ended
            started, ended = True, event["type"] == "http.response.body" and not event.get("more_body")
            await send(event)

        stream = asyncio.create_task(self._sessions.handle_request(request.scope, request.receive, watched))
        closing = asyncio.create_task(self._closing.wait())
        try:
            await asyncio.wait([stream, closing], return_when=asyncio.FIRST_COMPLETED)
        finally:
            closing.cancel()
            stream.cancel()
            await asyncio.wait([stream])
        if started and not ended:
            await send({"type": "http.response.body"})
