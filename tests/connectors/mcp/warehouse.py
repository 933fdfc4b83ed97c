"""An MCP server on the official SDK that can misbehave. Run as a script, it serves stdio."""

import asyncio
import contextlib
import json
import os
import sys
import time

import mcp_types as types
from mcp import MCPError
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from starlette.requests import Request
from starlette.responses import Response

IMAGE = {"type": "image", "data": "aGVsbG8=", "mimeType": "image/png"}
HINTS = {"echo": {"readOnlyHint": True}, "move": {"destructiveHint": False}, "exit": {"destructiveHint": True}}


class Warehouse:
    def __init__(self, era="modern", paging="two pages"):
        self.era, self.paging = era, paging
        self.names = ["echo", "say", "photo", "move", "fail", "crash", "exit", "grow", "stock/查询"]
        self.status = self.port = self.pages = 0
        self.calls, self.requests = [], []
        self._bus = InMemorySubscriptionBus()
        self.server = Server(
            "warehouse",
            get_tool_input_schema=lambda name: None,
            on_list_tools=self._list,
            on_call_tool=self._call,
            on_subscriptions_listen=ListenHandler(self._bus),
        )

    @contextlib.asynccontextmanager
    async def listening(self, **config):
        """On the same port each time, without its earlier sessions."""
        from reach_server.api.http.listener import listening
        from reach_server.settings import load

        sessions, answering = StreamableHTTPSessionManager(self.server), set()

        async def app(scope, receive, send):
            request = Request(scope)
            self.requests.append(request)
            unknown = self.era == "legacy" and request.headers.get("mcp-protocol-version") == "2026-07-28"
            if self.status or unknown:
                await Response(status_code=self.status or 400, headers={"retry-after": "7"})(scope, receive, send)
                return
            answering.add(task := asyncio.create_task(sessions.handle_request(scope, receive, send)))
            await asyncio.wait([task])

        async with sessions.run(), listening(app, f"127.0.0.1:{self.port}", load(config)) as url:
            self.url, self.port = f"{url}/mcp", int(url.rpartition(":")[2])
            try:
                yield self
            finally:
                self.status = 503
                for task in answering:
                    task.cancel()
        self.status = 0

    async def _list(self, context, params):
        self.pages += 1
        cursor = params and params.cursor
        names, cursor = {
            "two pages": (self.names[3:], None) if cursor else (self.names[:3], "second"),
            "stuck cursor": (self.names, "again"),
            "stuck page": (self.names, str(self.pages)),
            "endless": ([f"tool{self.pages}"], str(self.pages)),
        }[self.paging]
        tools = [
            types.Tool(
                name=name,
                description=f"The warehouse's {name} operation.",
                input_schema={"type": "object"},
                annotations=HINTS.get(name),
            )
            for name in names
        ]
        return types.ListToolsResult(tools=tools, next_cursor=cursor)

    async def _call(self, context, params):
        self.calls.append(params)
        arguments = params.arguments or {}
        match params.name:
            case "say":
                return said(arguments["text"] * arguments.get("times", 1))
            case "photo":
                return types.CallToolResult(content=[*said("A shelf.").content, types.ImageContent(**IMAGE)])
            case "fail":
                return said("out of stock", is_error=True)
            case "crash":
                raise MCPError(types.INTERNAL_ERROR, "it broke")
            case "exit":
                os._exit(1)
            case "grow":
                self.names.append("grown")
                await self._bus.publish(ToolsListChanged())
                if context.protocol_version < "2026":
                    await context.session.send_notification(types.ToolListChangedNotification(), context.request_id)
            case "echo" | "move" | "stock/查询":
                await asyncio.sleep(arguments.get("seconds", 0))
            case _:
                raise MCPError(types.INVALID_PARAMS, "unknown tool")
        facts = {"got": arguments, "pid": os.getpid(), "env": {name: os.environ.get(name) for name in ("A", "B")}}
        return said(json.dumps(facts), structured_content=facts)


def said(text, **fields):
    return types.CallToolResult(content=[types.TextContent(text=text)], **fields)


async def main(habit=""):
    server = Warehouse().server
    print("my key is", os.environ.get("A"), file=sys.stderr, flush=True)
    if habit == "strict":  # As early SDKs did, it exits unless the first request is `initialize`.
        server.middleware.append(lambda c, go_on: os._exit(1) if c.method == "server/discover" else go_on(c))
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options(NotificationOptions(tools_changed=True)))
    if habit == "clingy":
        time.sleep(120)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
