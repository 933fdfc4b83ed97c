"""Clients for each door, and the loops that drive them. Each call checks its answer."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp

from agent_reach import AsyncReach

Call = Callable[[], Awaitable[None]]

CLIENTS = 16
_ERA = "2026-07-28"
_numbers = itertools.count()


def _order() -> dict[str, str]:
    return {"order_id": f"SO-{next(_numbers)}"}


def over_grpc(reach: AsyncReach, tool: str) -> Call:
    async def call() -> None:
        done = await reach.execute(tool, _order(), user="u1")
        assert done.ok, done

    return call


def over_http(session: aiohttp.ClientSession, url: str, tool: str) -> Call:
    async def call() -> None:
        async with session.post(url, json={"tool": tool, "arguments": _order(), "user": "u1"}) as reply:
            assert b"shipped" in await reply.read(), await reply.text()

    return call


def over_mcp(
    session: aiohttp.ClientSession, url: str, name: str, wrap: Callable[[Any], Any] = lambda same: same
) -> Call:
    """The stateless protocol, which is the cheaper one for both servers."""
    headers = {"accept": "application/json, text/event-stream", "reach-user": "u1"}
    headers |= {"mcp-protocol-version": _ERA, "mcp-method": "tools/call", "mcp-name": name}
    meta = {"io.modelcontextprotocol/protocolVersion": _ERA, "io.modelcontextprotocol/clientCapabilities": {}}

    async def call() -> None:
        params = {"name": name, "arguments": wrap(_order()), "_meta": meta}
        body = {"jsonrpc": "2.0", "id": next(_numbers), "method": "tools/call", "params": params}
        async with session.post(url, json=body, headers=headers) as reply:
            assert b"shipped" in await reply.read(), await reply.text()

    return call


async def burst(call: Call, calls: int) -> None:
    left = iter(range(calls))

    async def client() -> None:
        for _ in left:
            await call()

    await asyncio.gather(*(client() for _ in range(CLIENTS)))


async def paced_p99(call: Call, calls: int, until: Callable[[], bool] = lambda: False) -> float:
    """In ms, for one client that pauses 5 ms between calls."""
    times = []
    while len(times) < calls and not until():
        started = time.perf_counter()
        await call()
        times.append(time.perf_counter() - started)
        await asyncio.sleep(0.005)
    return sorted(times)[int(len(times) * 0.99)] * 1000
