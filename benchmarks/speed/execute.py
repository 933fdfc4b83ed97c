"""CPU for one Execute, with key check, validation, a rule, a rate limit and its record, against FastMCP's proxy."""

import contextlib
import json
import socket
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import uvloop

from agent_reach import AsyncReach
from agent_reach.plain import from_plain
from agent_reach.v1.catalog_service_pb2 import SetOverlayRequest
from agent_reach.v1.key_service_pb2 import CreateKeyRequest
from benchmarks.speed import load, orders
from benchmarks.speed.environments import python_of
from benchmarks.speed.rig import Server, cpu_seconds, scratch, serving
from benchmarks.speed.table import Row, at_most
from tests.processes import ADMIN_KEY, Process
from tests.support import free_port, wait_until

_ROUNDS, _CALLS = 5, 1500
_POLICY = {
    "policies": [{"name": "own-orders", "unless": "args.order_id.startsWith('SO-') && user.id != ''"}],
    "limits": [{"name": "per-user", "per": ["user"], "calls": 1_000_000}],
}
_TARGETS = {
    "read, gRPC to an HTTP upstream": 0.5,
    "keyed write, gRPC to an HTTP upstream": None,
    "read, gRPC to an SDK-hosted tool": 0.6,
    "read, HTTP door": 0.6,
    "read, MCP door": 1,
}


@dataclass
class Shop:
    server: Server
    key: str
    upstream: str
    document: Path
    read: str
    write: str

    def neighbour(self, module: str, *args: object) -> Process:
        command = [sys.executable, "-m", f"benchmarks.speed.{module}", *args]
        folder = self.document.parent / f"{module}-{time.monotonic_ns()}"
        return Process(folder, command, {"REACH_ADDRESS": self.server.address, "REACH_API_KEY": ADMIN_KEY})


@contextlib.contextmanager
def shop(**settings: Any) -> Iterator[Shop]:
    port = free_port()
    with (
        scratch() as folder,
        Process(folder / "orders", [sys.executable, "-m", "benchmarks.speed.orders", port]),
        serving(reach_policy=_POLICY, **settings) as server,
        server.client() as admin,
    ):
        upstream, document = f"http://127.0.0.1:{port}", folder / "orders.json"
        document.write_text(json.dumps(orders.DOCUMENT))
        subprocess.run(
            server.cli("import", "openapi", document, "--base-url", upstream), check=True, capture_output=True
        )
        read, write = (admin.list_tools(search=name)[0].name for name in ("get_order", "pay_order"))
        admin.rpc(from_plain(SetOverlayRequest, {"name": write, "fields": {"security_level": "write"}}))
        key = admin.rpc(from_plain(CreateKeyRequest, {"key": {"principal": "bot", "grants": [{"role": "agent"}]}}))
        wait_until(lambda: _listens(port))
        yield Shop(server, key.secret, upstream, document, read, write)


def rows(data: Path) -> Iterator[Row]:
    port, proxy = free_port(), Path(__file__).parent / "peers" / "fastmcp_proxy.py"
    with shop() as ours, ours.neighbour("orders"), ours.server.client() as admin:
        command = [python_of("fastmcp"), "-I", proxy, ours.document, ours.upstream, port]
        with Process(ours.document.parent / "fastmcp", command, {"FASTMCP_CHECK_FOR_UPDATES": "off"}) as fastmcp:
            wait_until(lambda: _listens(port) and admin.list_tools(search="hosted_order", health="healthy"))
            costs = uvloop.run(_costs(ours, fastmcp, port))
    for what, target in _TARGETS.items():
        yield at_most(f"Execute CPU: {what}", costs[what], costs["FastMCP"], "ms", "FastMCP", target)


def tail_rows(data: Path) -> Iterator[Row]:
    with shop() as ours:
        idle, registering, dispatching = uvloop.run(_tails(ours, data / "seal-tools"))
    yield at_most("Execute p99 while 4,076 tools register", registering, idle, "ms", "idle", 3)
    yield at_most("Execute p99 while Dispatch is saturated", dispatching, idle, "ms", "idle", 3)


@contextlib.asynccontextmanager
async def _clients(ours: Shop) -> AsyncIterator[tuple[AsyncReach, aiohttp.ClientSession]]:
    headers = {"authorization": f"Bearer {ours.key}"}
    async with AsyncReach(ours.server.address, ours.key) as reach, aiohttp.ClientSession(headers=headers) as session:
        yield reach, session


async def _costs(ours: Shop, fastmcp: Process, port: int) -> dict[str, float]:
    """The rounds are interleaved, so that a noisy moment falls on both sides."""
    web, costs = f"http://{ours.server.http}", defaultdict(list)
    async with _clients(ours) as (reach, session):
        calls = [
            load.over_grpc(reach, ours.read),
            load.over_grpc(reach, ours.write),
            load.over_grpc(reach, "hosted_order"),
            load.over_http(session, f"{web}/v1/Execute", ours.read),
            load.over_mcp(session, f"{web}/mcp", "call_readonly_tool", lambda a: {"tool": ours.read, "arguments": a}),
        ]
        cases = {what: (ours.server, call) for what, call in zip(_TARGETS, calls, strict=True)}
        cases["FastMCP"] = fastmcp, load.over_mcp(session, f"http://127.0.0.1:{port}/mcp", "get_order")
        for _ in range(_ROUNDS):
            for what, (process, call) in cases.items():
                await load.burst(call, 100)
                before = cpu_seconds(process)
                await load.burst(call, _CALLS)
                costs[what].append((cpu_seconds(process) - before) / _CALLS * 1000)
    return {what: statistics.median(rounds) for what, rounds in costs.items()}


async def _tails(ours: Shop, suite: Path) -> tuple[float, float, float]:
    async with _clients(ours) as (reach, _):
        call = load.over_grpc(reach, ours.read)
        await load.burst(call, 200)
        idle = await load.paced_p99(call, 2000)
        with ours.neighbour("neighbour", "register", suite / "tools.jsonl") as other:
            wait_until(lambda: "started" in other.output)
            registering = await load.paced_p99(call, 100_000, lambda: other.process.poll() is not None)
        with ours.neighbour("neighbour", "dispatch", suite / "dev.jsonl") as other:
            wait_until(lambda: "started" in other.output)
            return idle, registering, await load.paced_p99(call, 2000)


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
