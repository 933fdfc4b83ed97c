"""Dispatch over gRPC against the peers' search in process, on the same tools and requests, each new."""

import contextlib
import json
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from agent_reach import Reach
from benchmarks.speed.environments import python_of
from benchmarks.speed.rig import Server, lines, memory_mb, readonly, serving
from benchmarks.speed.table import Row, at_most, milliseconds

Timer = Callable[[list[str]], list[float]]

_REQUESTS, _ROUND = 550, 50
_BIGTOOL_TARGETS = {"toole": 0.5, "seal-tools": 0.2}


def rows(data: Path) -> Iterator[Row]:
    for suite, target in _BIGTOOL_TARGETS.items():
        tools = readonly(lines(data / suite / "tools.jsonl"))
        queries = list(dict.fromkeys(row["query"] for row in lines(data / suite / "dev.jsonl")))[:_REQUESTS]
        size = f"{len(tools):,} tools"
        with serving() as server, server.client() as reach:
            empty = _restart_seconds(server)
            registering = milliseconds(partial(reach.register, tools)) / 1000
            with _peer("bigtool", tools) as first, _peer("router", tools) as second:
                ours, bigtool, router = _medians([partial(_ours, reach), first, second], queries)
            own, redis = memory_mb(server)
            restart = _restart_seconds(server)
        what = f"Dispatch p50, {size}"
        yield at_most(what, ours, bigtool, "ms", "langgraph-bigtool", target)
        yield at_most(what, ours, router, "ms", "semantic-router", 1)
        yield Row(f"First registration of {size}", f"{registering:.1f} s")
        yield at_most(f"Restart with {size}", restart, empty, "s", "empty", 3)
        yield Row(f"Memory with {size}", f"{own:.0f} MB, and {redis:.0f} MB for Redis")


def _restart_seconds(server: Server) -> float:
    server.stop(signal.SIGTERM)
    return milliseconds(lambda: (server.start(), server.wait_ready())) / 1000


@contextlib.contextmanager
def _peer(peer: str, tools: list[dict[str, str]]) -> Iterator[Timer]:
    command = [python_of(peer), "-I", Path(__file__).parent / "peers" / "search.py", peer]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):

        def times(queries: list[str]) -> list[float]:
            print(json.dumps(queries), file=process.stdin, flush=True)
            if not (line := process.stdout.readline()):
                log.seek(0)
                raise SystemExit(f"{peer} failed:\n{log.read()[-2000:]}")
            return json.loads(line)

        print(json.dumps({t["name"]: f"{t['name']}: {t['description']}" for t in tools}), file=process.stdin)
        times([])
        yield times


def _medians(timers: list[Timer], queries: list[str]) -> list[float]:
    """The sides take turns, so that a noisy moment falls on all of them. The first round only warms them up."""
    times: list[list[float]] = [[] for _ in timers]
    for start in range(0, len(queries), _ROUND):
        for timer, own in zip(timers, times, strict=True):
            time.sleep(0.1)  # The last side's threads stop spinning.
            own += timer(queries[start : start + _ROUND])
    return [statistics.median(own[_ROUND:]) for own in times]


def _ours(reach: Reach, queries: list[str]) -> list[float]:
    return [milliseconds(partial(reach.dispatch, query)) for query in queries]
