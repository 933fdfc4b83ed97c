"""Dispatch over gRPC against the peers' search in process, on the same tools and requests, each new."""

import json
import signal
import statistics
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.speed.environments import python_of
from benchmarks.speed.rig import Server, lines, memory_mb, readonly, scratch, serving
from benchmarks.speed.table import Row, at_most, milliseconds

_REQUESTS, _WARM_UP = 220, 20
_BIGTOOL_TARGETS = {"toole": 0.5, "seal-tools": 0.2}


def rows(data: Path) -> Iterator[Row]:
    for suite, target in _BIGTOOL_TARGETS.items():
        tools = readonly(lines(data / suite / "tools.jsonl"))
        queries = list(dict.fromkeys(row["query"] for row in lines(data / suite / "dev.jsonl")))[:_REQUESTS]
        size = f"{len(tools):,} tools"
        with serving() as server, server.client() as reach:
            empty = _restart_seconds(server)
            registering = milliseconds(partial(reach.register, tools)) / 1000
            ours = statistics.median([milliseconds(partial(reach.dispatch, query)) for query in queries][_WARM_UP:])
            own, redis = memory_mb(server)
            restart = _restart_seconds(server)
        what = f"Dispatch p50, {size}"
        yield at_most(what, ours, _peer("bigtool", tools, queries), "ms", "langgraph-bigtool", target)
        yield at_most(what, ours, _peer("router", tools, queries), "ms", "semantic-router", 1)
        yield Row(f"First registration of {size}", f"{registering:.1f} s")
        yield at_most(f"Restart with {size}", restart, empty, "s", "empty", 3)
        yield Row(f"Memory with {size}", f"{own:.0f} MB, and {redis:.0f} MB for Redis")


def _restart_seconds(server: Server) -> float:
    server.stop(signal.SIGTERM)
    return milliseconds(lambda: (server.start(), server.wait_ready())) / 1000


def _peer(peer: str, tools: list[dict[str, str]], queries: list[str]) -> float:
    texts = {tool["name"]: f"{tool['name']}: {tool['description']}" for tool in tools}
    with scratch() as folder:
        (work := folder / "work.json").write_text(json.dumps({"texts": texts, "queries": queries, "warm_up": _WARM_UP}))
        command = [python_of(peer), "-I", Path(__file__).parent / "peers" / "search.py", peer, work]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{peer} failed:\n{done.stderr[-2000:]}")
    return float(done.stdout.split()[-1])
