"""Tools as the value of a provider's `tools` field."""

from collections.abc import Sequence
from typing import Any

import msgspec

from agent_reach.v1 import dispatch_service_pb2 as pb
from agent_reach.v1.dispatch_service_pb2 import Candidate, ToolFormat
from reach_server import jsontext
from reach_server.errors import InvalidRequest

_SCHEMA_FIELD = {
    pb.TOOL_FORMAT_OPENAI: "parameters",
    pb.TOOL_FORMAT_OPENAI_RESPONSES: "parameters",
    pb.TOOL_FORMAT_ANTHROPIC: "input_schema",
    # Gemini's `parameters` takes only a subset of OpenAPI 3.0, with no free-form object and no enum of numbers.
    pb.TOOL_FORMAT_GEMINI: "parametersJsonSchema",
}


def tools_json(candidates: Sequence[Candidate], form: ToolFormat.ValueType) -> str:
    """Empty with no format or no candidates, since providers refuse an empty list."""
    if form and form not in _SCHEMA_FIELD:
        raise InvalidRequest(f"format: this server does not know the value {form}")
    if not form or not candidates:
        return ""
    tools: list[dict[str, Any]] = [
        {
            "name": candidate.exported_name,
            "description": candidate.description or candidate.name,  # Gemini needs one.
            _SCHEMA_FIELD[form]: msgspec.Raw(candidate.portable_parameters_json or candidate.parameters_json),
        }
        for candidate in candidates
    ]
    if form == pb.TOOL_FORMAT_OPENAI:
        tools = [{"type": "function", "function": tool} for tool in tools]
    elif form == pb.TOOL_FORMAT_OPENAI_RESPONSES:
        # Unless told otherwise, this API turns strict mode on, which makes every field required.
        tools = [{"type": "function", **tool, "strict": False} for tool in tools]
    elif form == pb.TOOL_FORMAT_GEMINI:
        tools = [{"functionDeclarations": tools}]
    return jsontext.dumps(tools)
