import contextlib
import signal
import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_reach import AccessDenied, Reach
from agent_reach.plain import from_plain
from agent_reach.v1.call_service_pb2 import PauseRequest
from agent_reach.v1.catalog_service_pb2 import RegisterRequest
from agent_reach.v1.key_service_pb2 import RevokeKeyRequest
from tests.processes import ADMIN_KEY, Replica
from tests.support import wait_until

LIMITS = {"reach_policy": {"limits": [{"name": "ten", "tools": "limited", "calls": 10, "window_ms": 3_600_000}]}}


@pytest.fixture(scope="module")
def pair(serve):
    prefix = uuid.uuid4().hex
    with serve(LIMITS, prefix) as first, serve(LIMITS, prefix) as second:
        yield first, second


def host(server, function, name, **fields):
    client = server.client()
    client.tool(function, name=name, **{"security_level": "readonly", "timeout_ms": 60_000} | fields)
    client.start(wait=60)
    return client


def test_a_call_reaches_a_host_on_another_replica_and_keeps_its_integers(pair):
    def echo(number: int) -> int:
        return number

    host(pair[0], echo, "echo")
    assert pair[1].client().execute("echo", {"number": 9007199254740993}).result == 9007199254740993


def test_a_confirmation_and_a_key_hold_across_replicas(pair):
    runs = []
    host(pair[0], lambda: runs.append(1) or len(runs), "pay", security_level="sensitive")
    first, second = (server.client() for server in pair)
    yes = second.confirm(first.execute("pay").confirmation_id).id
    assert second.execute("pay", confirmation_id=yes, idempotency_key="k").result == 1
    assert first.execute("pay", idempotency_key="k").result == 1
    assert runs == [1]


def test_a_rate_limit_is_exact_across_replicas(pair):
    host(pair[0], lambda: 1, "limited")
    clients = [server.client() for server in pair]
    with ThreadPoolExecutor(8) as pool:
        statuses = Counter(pool.map(lambda n: clients[n % 2].execute("limited").status, range(40)))
    assert statuses == {"ok": 10, "rate_limited": 30}


def test_a_pause_and_a_revocation_reach_the_other_replica_before_its_next_request(pair):
    host(pair[0], lambda: 1, "pausable")
    secret = pair[0].key("bot", "agent")
    admin, agent = pair[0].client(), pair[1].client(secret)
    for _ in range(5):
        admin.rpc(PauseRequest(tool="pausable"))
        assert agent.execute("pausable").reason == "paused"
        admin.rpc(PauseRequest(tool="pausable", resume=True))
        assert agent.execute("pausable").ok
    admin.rpc(RevokeKeyRequest(id=secret.split("_")[1]))
    with pytest.raises(AccessDenied):
        agent.execute("pausable")


def test_calls_are_spread_over_a_tools_hosts(pair):
    def where(label):
        return lambda: label

    for number, server in enumerate(pair):
        host(server, where(number), "spread")
    agent = pair[0].client()
    assert Counter(agent.execute("spread").result for _ in range(10)) == {0: 5, 1: 5}


def test_an_old_host_gets_only_calls_for_its_version_and_cannot_revert_the_new_one(pair):
    def old(order: str) -> str:
        return "old"

    def new(order_id: str) -> str:
        return "new"

    agent = pair[1].client()
    host(pair[0], old, "rolling")
    sent = agent.get_tool("rolling").versions[0].definition
    deployed = host(pair[1], new, "rolling")
    resumed = agent.rpc(from_plain(RegisterRequest, {"tools": [sent], "resume": True})).registrations[0]
    assert resumed.version == agent.get_tool("rolling").versions[1].version
    assert {agent.execute("rolling", {"order_id": "1"}).result for _ in range(4)} == {"new"}
    deployed.close()
    wait_until(lambda: agent.execute("rolling", {"order": "1"}).result == "old")
    assert agent.execute("rolling", {"order_id": "1"}).status == "invalid_arguments"
    offered = {candidate.name: candidate for candidate in agent.dispatch("rolling", min_score=0).candidates}
    assert offered["rolling"].parameters["required"] == ["order"]


def test_revoking_a_services_key_ends_its_stream(pair):
    secret = pair[0].key("depot", "service")
    service, admin = pair[0].client(secret), pair[0].client()
    service.tool(lambda: 1, name="revoked", security_level="readonly")
    service.start()
    admin.rpc(RevokeKeyRequest(id=secret.split("_")[1]))
    wait_until(lambda: admin.get_tool("revoked").health.state == "unreachable")


@contextlib.contextmanager
def two_processes(folder, redis_url):
    env = {"REACH_REDIS__PREFIX": uuid.uuid4().hex}
    with Replica(folder / "a", redis_url, env=env) as first, Replica(folder / "b", redis_url, env=env) as second:
        yield first.wait_ready(), second.wait_ready()


def test_a_rolling_restart_loses_no_call(tmp_path, redis_url):
    ledger, stop = [], threading.Event()
    with two_processes(tmp_path, redis_url) as replicas:
        route = ",".join(replica.address for replica in replicas)
        with Reach(route, ADMIN_KEY) as service, Reach(route, ADMIN_KEY) as agent, ThreadPoolExecutor(4) as pool:

            @service.tool(security_level="write", timeout_ms=60_000)
            def pay(payment: str) -> None:
                stop.wait(0.05)
                ledger.append(payment)

            def traffic():
                statuses = []
                while not stop.is_set():
                    statuses.append(agent.execute("pay", {"payment": uuid.uuid4().hex}).status)
                return statuses

            service.start(wait=60)
            running = [pool.submit(traffic) for _ in range(4)]
            try:
                for replica in replicas:
                    wait_until(lambda seen=len(ledger): len(ledger) > seen + 10)  # noqa: B008
                    assert replica.stop(signal.SIGTERM) == 0
                    replica.start()
                    replica.wait_ready()
            finally:
                stop.set()
            statuses = [status for one in running for status in one.result()]
    assert Counter(statuses) == {"ok": len(set(ledger))} == {"ok": len(ledger)}


def test_a_server_killed_between_the_commit_and_the_record_leaves_one_effect(tmp_path, redis_url):
    ledger, killed = [], threading.Event()
    with Replica(tmp_path, redis_url, env={"REACH_REDIS__PREFIX": uuid.uuid4().hex}) as replica:
        replica.wait_ready()
        with Reach(replica.address, ADMIN_KEY) as reach, ThreadPoolExecutor(1) as pool:

            @reach.tool(security_level="write", timeout_ms=120_000)
            def pay() -> int:
                ledger.append(1)
                killed.wait(60)
                return len(ledger)

            reach.start(wait=60)
            first = pool.submit(reach.execute, "pay", idempotency_key="k", timeout=3)
            wait_until(lambda: ledger)
            replica.stop()
            killed.set()
            assert first.result().status == "outcome_unknown"
            assert '"in_flight"' in (tmp_path / "data/audit/audit.jsonl").read_text()
            replica.start()
            replica.wait_ready()
            assert reach.execute("pay", idempotency_key="k").result == 1
    assert ledger == [1]
