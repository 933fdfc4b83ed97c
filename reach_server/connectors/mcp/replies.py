"""What an MCP server's answer, or the lack of one, means to the gateway."""

import msgspec
from mcp import MCPError
from mcp.shared.exceptions import ConnectionClosedError
from mcp_types import (
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    MISSING_REQUIRED_CLIENT_CAPABILITY,
    URL_ELICITATION_REQUIRED,
    CallToolResult,
    TextContent,
)
from pydantic import ValidationError

from reach_server import jsontext
from reach_server.connectors.connector import MAX_RESULT_BYTES, Ending, Reply
from reach_server.connectors.mcp.over_http import Attempt, Failed
from reach_server.errors import InvalidRequest

_LONGEST_MESSAGE = 4000
_REFUSALS = {INVALID_PARAMS, METHOD_NOT_FOUND, MISSING_REQUIRED_CLIENT_CAPABILITY, URL_ELICITATION_REQUIRED}


def answered(result: CallToolResult) -> Reply:
    """The structured content, or else the text, is the result, so that views and budgets apply to it."""
    texts = [block.text for block in result.content if isinstance(block, TextContent)]
    text = "\n".join(texts)
    others = [
        block.model_dump(mode="json", by_alias=True, exclude_none=True)
        for block in result.content
        if not isinstance(block, TextContent)
    ]
    reply = Reply(Ending.OK, content_json=jsontext.dumps(others) if others else "")
    if result.structured_content is not None:
        reply.result_json = jsontext.dumps(result.structured_content)
    elif text and not result.is_error:
        # A list comes as a block for each item. Joined as text, its hidden fields would show.
        blocks = [_as_json(block) for block in texts] if texts[1:] else []
        is_list = any(block[0] != '"' for block in blocks)
        reply.result_json = f"[{','.join(blocks)}]" if is_list else _as_json(text)
    if len(reply.result_json.encode()) + len(reply.content_json) > MAX_RESULT_BYTES:
        reply = Reply(Ending.TOO_LARGE)
    if result.is_error:
        reply.ending, reply.message = Ending.TOOL_ERROR, text[:_LONGEST_MESSAGE] or "The tool reported an error."
    return reply


def unanswered(error: Exception, sent: Attempt) -> Reply:
    """What is not known to be a refusal may have run."""
    if isinstance(error.__cause__, Failed) and not sent.accepted:
        return error.__cause__.reply
    cause, status = cause_of(error), 0 if sent.accepted else sent.status
    if isinstance(error, ConnectionClosedError):
        return Reply(Ending.LOST, message=cause)
    if isinstance(error, MCPError) and error.code in _REFUSALS and status not in (404, 405):
        return Reply(Ending.TOOL_ERROR, message=cause)
    if status in (413, 422):
        return Reply(Ending.TOOL_ERROR, message=f"HTTP {status}: {cause}")
    if status in (307, 308, 400, 404, 405, 406, 410, 415, 421):
        return Reply(Ending.UNREACHABLE, message=f"HTTP {status}: {cause}")
    return Reply(Ending.CRASHED, message=cause)


def cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error.__cause__, Failed):
        return str(error.__cause__)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"its reply is not valid MCP: {'.'.join(map(str, first['loc']))}: {first['msg']}"
    if isinstance(error, ConnectionClosedError):
        return "the connection closed before it answered"
    return str(error)[:_LONGEST_MESSAGE] or type(error).__name__


def _as_json(text: str) -> str:
    """Most servers put JSON in their text. Only an object or array counts: "007" and "null" may be plain words."""
    if text.lstrip().startswith(("{", "[")):
        try:
            jsontext.loads(text)
        except InvalidRequest:
            pass
        else:
            return msgspec.json.format(text, indent=-1)
    return jsontext.dumps(text)
