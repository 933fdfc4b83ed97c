"""Addresses, keys, and what the client says when the server does not answer."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_reach import AccessDenied, AsyncReach, InvalidRequest, Reach, Unavailable
from agent_reach.v1.dispatch_service_pb2 import DispatchResponse
from agent_reach.v1.gateway_service_pb2 import ExecuteRequest, ExecuteResponse
from tests.sdk_python.scripted_server import WAIT, ScriptedServer, fails

OK = ExecuteResponse(status="STATUS_OK", result_json="1")
LOST = fails("UNAVAILABLE")
OVERLOADED = fails("RESOURCE_EXHAUSTED", "OVERLOADED")
NO_STORE = ExecuteResponse(status="STATUS_UNAVAILABLE", reason="store_unavailable")


def hangs(request, context):
    left = threading.Event()
    context.add_callback(left.set)
    left.wait(WAIT)
    return OK


def test_a_call_is_repeated_under_one_key_and_the_next_call_has_another(client, scripted):
    scripted.script = [LOST, OVERLOADED, NO_STORE, OK]
    first, second = client.execute("refund"), client.execute("refund")
    assert first.ok
    assert [request.idempotency_key for request in scripted.requests] == [first.idempotency_key] * 4 + [
        second.idempotency_key
    ]
    assert first.idempotency_key != second.idempotency_key


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ([LOST], "outcome_unknown"),
        ([hangs], "outcome_unknown"),
        ([LOST, NO_STORE], "outcome_unknown"),
        ([LOST, OVERLOADED], "outcome_unknown"),
        ([LOST, fails("UNAUTHENTICATED", "KEY_INVALID")], "outcome_unknown"),
        ([LOST, ExecuteResponse(status="STATUS_NOT_FOUND")], "outcome_unknown"),
        ([fails("INTERNAL", "INTERNAL")], "outcome_unknown"),
        ([fails("UNIMPLEMENTED")], "outcome_unknown"),
        ([ExecuteResponse(status=99)], "outcome_unknown"),
        ([NO_STORE], "unavailable"),
        ([OVERLOADED, NO_STORE], "unavailable"),
    ],
)
def test_unavailable_is_said_only_of_a_call_that_cannot_have_run(client, scripted, script, status):
    scripted.script = script
    assert client.execute("refund", timeout=1 if status == "outcome_unknown" else WAIT).status == status


def test_a_server_that_dies_holding_the_request_leaves_the_outcome_unknown(client, scripted, monkeypatch):
    monkeypatch.setattr("agent_reach._execute.PATIENCE_SENT", 0.2)
    arrived = threading.Event()
    scripted.script = [lambda *call: arrived.set() or hangs(*call)]
    with ThreadPoolExecutor() as threads:
        call = threads.submit(client.execute, "refund")
        assert arrived.wait(WAIT)
        scripted.stop()
        assert call.result().status == "outcome_unknown"


def test_a_call_that_never_had_a_connection_is_unavailable(dead_address, monkeypatch):
    monkeypatch.setattr("agent_reach._execute.PATIENCE_UNSENT", 0.2)
    done = Reach(dead_address, "key").execute("refund")
    assert (done.status, done.reason) == ("unavailable", "server_unreachable")


def test_a_mistake_of_the_caller_is_raised(client, scripted):
    scripted.script = [fails("PERMISSION_DENIED", "ROLE_MISSING")]
    with pytest.raises(AccessDenied) as raised:
        client.execute("refund")
    assert raised.value.reason == "ROLE_MISSING"


def test_the_next_address_takes_over(dead_address, scripted):
    scripted.script = [OK, DispatchResponse(dispatch_id="d")]
    assert Reach(f"{dead_address}, {scripted.address}", "key").execute("refund").ok
    assert Reach(f"{dead_address},{scripted.address}", "key").dispatch("hi").dispatch_id == "d"


def test_a_raw_rpc_is_never_delivered_twice(client, scripted):
    scripted.script = [LOST, OK]
    with pytest.raises(Unavailable):
        client.rpc(ExecuteRequest(tool="refund"))
    assert len(scripted.requests) == 1


def test_dispatch_gives_up_at_its_deadline_or_falls_back(client, scripted):
    scripted.script = [hangs]
    with pytest.raises(Unavailable, match="in time"):
        client.dispatch("hi", timeout=0.2)

    @client.tool(security_level="readonly")
    def faq(topic: str): ...

    found = client.dispatch("hi", timeout=0.2, fallback_tools=["faq", {"name": "refund"}])
    assert (found.degraded, found.selected_tool) == (True, None)
    assert [(c.name, c.needs_confirmation) for c in found.candidates] == [("faq", False), ("refund", True)]
    assert found.as_anthropic_tools()[0]["input_schema"]["required"] == ["topic"]
    assert found.dispatch_id, "with no id, a write chosen from these would pass as the application's own"


def test_dispatch_falls_back_for_the_servers_faults_but_not_for_the_callers(client, scripted):
    scripted.script = [fails("INTERNAL", "INTERNAL"), fails("UNAUTHENTICATED", "KEY_INVALID")]
    assert client.dispatch("hi", fallback_tools=[]).degraded
    with pytest.raises(AccessDenied):
        client.dispatch("hi", fallback_tools=[])


@pytest.fixture
def local(scripted, tmp_path, monkeypatch):
    for name in ("REACH_ADDRESS", "REACH_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("REACH_DATA_DIR", str(tmp_path))
    (tmp_path / "admin.key").write_text("admin-secret\n")
    (tmp_path / "server.json").write_text(json.dumps({"address": scripted.address, "ca_file": None}))
    scripted.script = [OK]
    return scripted


def test_the_local_server_is_found_with_its_admin_key(local):
    for address in (None, local.address, local.address.replace("127.0.0.1", "localhost")):
        Reach(address).execute("tool")
    assert [sent["authorization"] for sent in local.metadata] == ["Bearer admin-secret"] * 3


def test_the_admin_key_goes_to_no_other_address(local, monkeypatch):
    with ScriptedServer() as other:
        other.script = [OK]
        Reach(other.address).execute("tool")
        local.script = [LOST]
        monkeypatch.setenv("REACH_ADDRESS", f"{local.address},{other.address}")
        Reach().execute("tool")
    assert ["authorization" in sent for sent in other.metadata] == [False, False]


def test_an_empty_key_does_not_become_the_admin_key(local, monkeypatch):
    Reach(api_key="").execute("tool")
    monkeypatch.setenv("REACH_API_KEY", "")
    Reach().execute("tool")
    assert ["authorization" in sent for sent in local.metadata] == [False, False]


def test_with_no_local_server_the_error_says_what_to_do(local, tmp_path):
    (tmp_path / "server.json").unlink()
    with pytest.raises(Unavailable, match="reach serve"):
        Reach().dispatch("hi")


def test_a_proxy_in_the_environment_is_not_used_for_this_machine(local, dead_address, monkeypatch):
    monkeypatch.setenv("grpc_proxy", f"http://{dead_address}")
    monkeypatch.setenv("no_grpc_proxy", "")
    assert Reach().execute("tool").ok


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"address": "host:port"}, "host:port"),
        ({"address": "a:70000"}, "70000"),
        ({"api_key": "密钥"}, "API key"),
        ({"ca_file": "missing.pem"}, "missing.pem"),
        ({"max_concurrency": 0}, "max_concurrency"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(InvalidRequest, match=cause):
        Reach(**options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"arguments": {"x": float("nan")}}, "arguments"),
        ({"arguments": {"x": object()}}, "arguments"),
        ({"arguments": {"x": "\ud800"}}, "arguments"),
        ({"arguments": {"x": "y" * 2**26}}, "limit"),
        ({"user": {"id": "a", "role": ["x"]}}, "did you mean 'roles'"),
        ({"user": "\ud800"}, "user"),
        ({"max_result_bytes": -1}, "max_result_bytes"),
    ],
)
def test_a_bad_request_is_named_and_not_sent(client, scripted, options, cause):
    with pytest.raises(InvalidRequest, match=cause):
        client.execute("tool", **options)
    assert not scripted.requests


def test_one_async_client_serves_many_loops_beside_a_blocking_one(client, scripted):
    scripted.script = [OK]
    shared = AsyncReach(scripted.address, "key")

    async def burst():
        return [client.execute("tool"), *await asyncio.gather(*(shared.execute("tool") for _ in range(10)))]

    with ThreadPoolExecutor(3) as threads:
        bursts = list(threads.map(lambda _: asyncio.run(burst()), range(6)))
    assert [done.result for results in bursts for done in results] == [1] * 66


def test_a_history_too_long_to_send_keeps_its_latest_turns(client, scripted):
    scripted.script = [DispatchResponse()]
    client.dispatch("hi", history=[{"role": "user", "content": f"{n}" + "字" * 100_000} for n in range(100)])
    sent = scripted.requests[0].history_json
    assert len(sent.encode()) <= 2**21
    assert json.loads(sent)[-1]["content"].startswith("99")
