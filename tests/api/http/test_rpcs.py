import json
import re
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.api.shop import BIG


def reason(response):
    return response.status_code, response.json()["error"]["reason"]


def test_arguments_and_results_are_plain_json_with_exact_integers(http):
    for number in (BIG, 10**30):
        call = {"tool": "order_track", "arguments": {"order_id": number, "note": None}, "user": "李雷"}
        done = http.post("/v1/Execute", json=call).json()
        assert (done["status"], done["result"]) == ("ok", {"order_id": number, "user": "李雷", "note": None})


def test_a_refused_call_is_a_status_and_not_an_http_error(http):
    response = http.post("/v1/Execute", json={"tool": "order_track", "arguments": {}})
    assert (response.status_code, response.json()["status"]) == (200, "invalid_arguments")


def test_reach_dispatches_a_user_query(http):
    history = [{"role": "user", "content": "你好"}]
    found = http.post("/reach", json={"session_id": "s1", "user_query": "包裹到哪了", "history": history}).json()
    assert found["candidates"][0]["name"] == "order_track"
    assert "order_id" in found["candidates"][0]["parameters"]["properties"]
    record = http.post("/v1/GetDispatch", json={"dispatch_id": found["dispatch_id"]}).json()["dispatch"]
    assert record["session_id"] == "s1"
    assert "user_query" in http.post("/reach", json={"query": "x"}).json()["error"]["message"]


def test_every_unary_rpc_has_a_route_that_needs_a_key(http, shop):
    methods = [method.descriptor.name for method in shop.server.http._service.methods.values()]
    assert len(set(methods)) == len(methods) > 20
    for name in methods:
        assert "unknown field" in http.post(f"/v1/{name}", json={"nonsense": 1}).json()["error"]["message"]
        assert reason(http.post(f"/v1/{name}", headers={"authorization": ""})) == (401, "KEY_INVALID")


def test_errors_carry_their_reason(http, shop):
    agent = {"authorization": f"bearer {shop.agent_key}"}
    assert reason(http.post("/v1/ListKeys", headers=agent)) == (403, "ROLE_MISSING")
    assert reason(http.post("/v1/GetCall", json={"call_id": "none"})) == (404, "NOT_FOUND")
    assert reason(http.post("/v1/Dispatch", json={"query": "x" * 40_000})) == (413, "LIMIT_EXCEEDED")
    assert reason(http.get("/v1/Execute")) == (405, "INVALID_REQUEST")
    assert reason(http.get("/nowhere")) == (404, "NOT_FOUND")
    assert "'Execute'" in http.post("/v1/execute").json()["error"]["message"]


@pytest.mark.parametrize(
    "body",
    [b"{", b"[]", b"null", b"\xff\xfe", b"[" * 100_000, b'{"tool": 1}', b'{"tool": "\\ud800"}', b'{"arguments": NaN}'],
    ids=lambda body: repr(body[:20]),
)
def test_a_bad_body_is_the_callers_mistake(http, body):
    assert reason(http.post("/v1/Execute", content=body)) == (400, "INVALID_REQUEST")


def test_no_value_in_any_field_is_a_fault_of_the_server(http):
    values = [None, True, -1, 2**64, 1e300, "", "\0", "字" * 300, [], [[]], {}, {"id": 1}, {"attributes": 1}]
    for field in ("tool", "arguments", "user", "dispatch_id", "confirmation_id", "max_result_bytes", "made_by_model"):
        for value in values:
            body = {"tool": "order_track", "arguments": {"order_id": 1}, field: value}
            assert http.post("/v1/Execute", json=body).status_code in (200, 400, 413), body


def test_a_body_saved_by_an_editor_or_left_out_is_read(http):
    body = '\ufeff{\r\n"tool": "order_track", "arguments": {"order_id": 1}}\r\n'.encode()
    assert http.post("/v1/Execute", content=body).json()["status"] == "ok"
    assert http.post("/v1/ListPauses").status_code == 200


def test_the_idempotency_key_header_counts(http, shop):
    call, key = {"tool": "comment_add", "arguments": {"text": "keyed"}}, {"idempotency-key": "k1"}
    replies = [http.post("/v1/Execute", json=call, headers=key).json() for _ in range(2)]
    assert [reply["replayed"] for reply in replies] == [False, True]
    assert shop.effects["comment", "keyed"] == 1
    assert http.post("/v1/Execute", json=call | {"idempotency_key": "k2"}, headers=key).status_code == 400


def test_a_write_whose_client_hung_up_finishes_and_its_repeat_is_held(http, shop):
    call = json.dumps({"tool": "order_ship", "arguments": {"order_id": "gone"}})
    head = f"POST /v1/Execute HTTP/1.1\r\nHost: localhost\r\nAuthorization: {http.headers['authorization']}\r\n"
    with socket.create_connection(("127.0.0.1", urlsplit(shop.server.http_url).port)) as connection:
        connection.sendall(f"{head}Content-Length: {len(call)}\r\n\r\n{call}".encode())
        shop.finish_unheard("gone", connection.close)
    again = http.post("/v1/Execute", content=call).json()
    assert (again["status"], again["earlier_call"]["result"]) == ("needs_confirmation", "shipped")
    assert shop.effects["ship", "gone"] == 1


def test_the_curl_examples_give_what_the_manual_shows(server):
    page = (Path(__file__).parents[3] / "docs/http.md").read_text()
    examples = re.findall(r"```sh\n(.*?)```\s+```json\n(.*?)```", page, re.DOTALL)
    assert len(examples) == page.count("```sh") >= 4
    variables = f"export URL={server.http_url} KEY={server.admin_key} no_proxy=127.0.0.1\n"
    for script, shown in examples:
        printed = subprocess.run(["sh", "-ec", variables + script], capture_output=True, check=True).stdout
        assert part_of(json.loads(printed), json.loads(shown)) == json.loads(shown), script


def part_of(value, shape):
    if isinstance(shape, dict):
        return {key: part_of(value[key], part) for key, part in shape.items()}
    return list(map(part_of, value, shape)) if isinstance(shape, list) else value
