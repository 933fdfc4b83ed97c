"""Schemas, names and results as a caller of a whole server meets them."""

import json

import pytest

from agent_reach import ReachError
from agent_reach.v1.catalog_service_pb2 import RegisterRequest
from agent_reach.v1.dispatch_service_pb2 import TOOL_FORMAT_ANTHROPIC, DispatchRequest
from agent_reach.v1.gateway_service_pb2 import ExecuteRequest, FetchResultRequest
from agent_reach.v1.tool_pb2 import ToolDefinition
from agent_reach.v1.user_pb2 import User

ROWS = [{"id": n, "text": "x" * 480} for n in range(200)]


def test_a_wrong_schema_is_refused_alone(reach):
    schemas = {"bad": '{"properties": {"a": {"type": "strng"}}}', "good": "{}"}
    tools = [ToolDefinition(name=name, parameters_json=schema) for name, schema in schemas.items()]
    bad, good = reach.rpc(RegisterRequest(tools=tools)).registrations
    assert "properties.a.type" in bad.error
    assert good.version and not good.error


def test_an_exported_tool_is_called_by_its_exported_name_under_its_original_schema(reach):
    schema = {
        "properties": {"order_id": {"type": "integer"}, "filter": {"type": "object"}, "note": {"type": "string"}},
        "anyOf": [{"required": ["order_id"]}, {"required": ["filter"]}],
    }

    @reach.tool(name="orders.get", security_level="readonly", schema=schema)
    def get(**arguments):
        """Look an order up."""
        return arguments

    reach.start()
    found = reach.rpc(DispatchRequest(query="look an order up", format=TOOL_FORMAT_ANTHROPIC))
    [offered] = json.loads(found.tools_json)
    assert "anyOf" not in offered["input_schema"]
    assert reach.execute(offered["name"], {}).status == "invalid_arguments"
    done = reach.execute(offered["name"], {"order_id": "9007199254740993", "filter": '{"a": 1}', "note": None})
    assert done.result == {"order_id": 9007199254740993, "filter": {"a": 1}}
    assert sorted(done.repaired) == ["filter", "note", "order_id"]


def test_a_large_result_is_paged_for_its_own_user_only(reach):
    @reach.tool(security_level="readonly")
    def order_list():
        """List orders."""
        return ROWS

    reach.start()
    page = reach.rpc(ExecuteRequest(tool="order_list", user=User(id="ann"), max_result_bytes=1024))
    assert len(page.result_json) <= 1024
    with pytest.raises(ReachError, match="unknown or has expired"):
        reach.rpc(FetchResultRequest(result_handle=page.result_handle, user=User(id="bob")))
    rows = json.loads(page.result_json)["partial"]
    while page.result_handle:
        page = reach.rpc(
            FetchResultRequest(result_handle=page.result_handle, user=User(id="ann"), max_result_bytes=9000)
        )
        rows += json.loads(page.result_json)["partial"]
    assert rows == ROWS
