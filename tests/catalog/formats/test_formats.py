import json

import pytest
from openai.types.chat import ChatCompletionFunctionToolParam
from openai.types.responses import FunctionToolParam
from pydantic import TypeAdapter

from agent_reach.plain import to_plain
from agent_reach.v1 import dispatch_service_pb2 as pb
from reach_server.catalog.formats import read_tools, tools_json
from reach_server.errors import SetupError

SCHEMA = {"type": "object", "properties": {"id": {"type": "integer", "maximum": 9007199254740993}}}
ABOUT = {"name": "order_get", "description": "查订单"}
TOOL = ABOUT | {"parameters": SCHEMA}
CANDIDATE = pb.Candidate(
    name="order.get",
    exported_name="order_get",
    description="查订单",
    parameters_json="{}",
    portable_parameters_json=json.dumps(SCHEMA),
)
WRITTEN = {
    pb.TOOL_FORMAT_OPENAI: [{"type": "function", "function": TOOL}],
    pb.TOOL_FORMAT_OPENAI_RESPONSES: [{"type": "function", **TOOL, "strict": False}],
    pb.TOOL_FORMAT_ANTHROPIC: [ABOUT | {"input_schema": SCHEMA}],
    pb.TOOL_FORMAT_GEMINI: [{"functionDeclarations": [ABOUT | {"parametersJsonSchema": SCHEMA}]}],
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "tools").write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        found = read_tools(tmp_path / "tools")
        return [to_plain(tool, compact=True) for tool in found.tools], found.skipped

    return read


@pytest.mark.parametrize("form", WRITTEN)
def test_candidates_are_written_for_each_provider_and_read_back(form, read):
    assert json.loads(tools_json([CANDIDATE], form)) == WRITTEN[form]
    assert read(tools_json([CANDIDATE], form)) == ([TOOL], [])
    assert tools_json([], form) == ""


def test_the_openai_forms_fit_that_package_s_own_types():
    for form, kind in {
        pb.TOOL_FORMAT_OPENAI: ChatCompletionFunctionToolParam,
        pb.TOOL_FORMAT_OPENAI_RESPONSES: FunctionToolParam,
    }.items():
        text = tools_json([CANDIDATE], form)
        assert TypeAdapter(list[kind]).validate_json(text) == json.loads(text)


@pytest.mark.parametrize(
    "content",
    [
        TOOL,
        {"model": "m", "messages": [], "tools": WRITTEN[pb.TOOL_FORMAT_OPENAI]},
        {"functions": [TOOL]},
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [ABOUT | {"inputSchema": SCHEMA, "title": "T", "_meta": {}}]}},
        {"tools": [TOOL], "skipped": []},
        [ABOUT | {"parameters": json.dumps(SCHEMA)}],
    ],
)
def test_tools_are_found_in_what_surrounds_them(content, read):
    assert read(content) == ([TOOL], [])


def test_gemini_s_own_schemas_become_json_schema(read):
    schema = {"type": "OBJECT", "properties": {"a": {"any_of": [{"type": "ARRAY", "min_items": 1}]}}}
    [tool], _ = read({"function_declarations": [{"name": "a", "parameters": schema}]})
    assert tool["parameters"]["properties"]["a"] == {"anyOf": [{"type": "array", "minItems": 1}]}


def test_only_a_read_only_hint_sets_a_level(read):
    hints = [{"readOnlyHint": True}, {"readOnlyHint": False, "destructiveHint": False}]
    tools, _ = read([{"name": f"t{n}", "annotations": hint} for n, hint in enumerate(hints)])
    assert [tool.get("security_level") for tool in tools] == ["readonly", None]


def test_bare_yaml_words_follow_the_field_s_type(read):
    [tool], _ = read("name: 404\nenabled: no\naliases: [no, 200, 2024-01-02]\ntimeout_ms: '800'\nowner: on")
    assert (tool["name"], tool["enabled"], tool["timeout_ms"], tool["owner"]) == ("404", False, 800, "on")
    assert tool["aliases"] == ["no", "200", "2024-01-02"]


@pytest.mark.parametrize(
    ("entry", "name", "reason"),
    [
        ({"name": "a", "parameters": {"properties": {"x": {"type": "strng"}}}}, "a", "properties.x.type"),
        ({"name": "a", "securty_level": "write"}, "a", "did you mean 'security_level'"),
        ({"name": "a", "parameters": {}, "inputSchema": SCHEMA}, "a", "given twice"),
        ({"name": "a", "aliases": [1.10]}, "a", "put it in quotes"),
        ({"type": "web_search"}, "web_search", "not a function"),
        ({"description": "d"}, "", "no name"),
        ({"openapi": "3.1.0"}, "", "reach import openapi"),
        (TOOL, "order_get", "already used at line 1"),
        (7, "", "expected a tool definition"),
    ],
)
def test_a_bad_entry_is_skipped_with_its_line_and_reason(read, entry, name, reason):
    tools, [skipped] = read(f"{json.dumps(TOOL)}\n\n{json.dumps(entry)}\n")
    assert (tools, skipped.name) == ([TOOL], name)
    assert "tools, line 3: " in skipped.reason
    assert reason in skipped.reason


def test_an_empty_file_is_an_error(read):
    with pytest.raises(SetupError, match="holds no tools"):
        read("")
