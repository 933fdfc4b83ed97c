"""Steps: read the arguments, fill in those bound to the user, and check them."""

import asyncio
from typing import Any

from agent_reach.v1.call_pb2 import Status
from agent_reach.v1.gateway_service_pb2 import Hint
from agent_reach.v1.user_pb2 import User
from reach_server import jsontext
from reach_server.catalog.schema import explain
from reach_server.catalog.tool import Tool
from reach_server.errors import InvalidRequest, check_limit
from reach_server.gateway.call import Call, Refusal, denied
from reach_server.gateway.paths import of_user

MAX_BYTES = 1 << 20
_OFF_THE_LOOP = 16 << 10


async def parse(call: Call) -> None:
    text = call.request.arguments_json.strip() or "{}"
    try:
        check_limit("the arguments object", len(text.encode()), MAX_BYTES, "bytes")
        call.sent = jsontext.loads_shallow(text, "the arguments object")
    except InvalidRequest as error:
        raise _invalid(call.tool, [Hint(message=str(error))]) from None


async def validate(call: Call) -> None:
    if len(call.request.arguments_json) > _OFF_THE_LOOP:
        call.arguments, call.repaired = await asyncio.to_thread(checked, call.tool, call.sent, call.user)
    else:
        call.arguments, call.repaired = checked(call.tool, call.sent, call.user)
    call.record.repaired = bool(call.repaired)
    call.record.fingerprint = jsontext.digest(call.caller.principal, call.user.id, call.tool.name, call.arguments)


def checked(tool: Tool, sent: Any, user: User) -> tuple[dict[str, Any], list[str]]:
    """The arguments for the tool, and the paths that were repaired."""
    bound = {name: of_user(user, source) for name, source in tool.definition.bound_parameters.items()}
    if None in bound.values():
        raise denied("no_user", f"{tool.name} acts for a signed-in user, and that user's details are missing.")
    if bound and not isinstance(sent, dict):
        # Never left to repair, which could turn a string into an object that holds a bound parameter.
        raise _invalid(tool, [Hint(message="must be a JSON object")])
    outcome = tool.checker.check(sent | bound if bound else sent)
    if any(hint.path in bound for hint in outcome.hints):
        raise denied("no_user", f"The user's details do not fit what {tool.name} needs.")
    if outcome.hints:
        raise _invalid(tool, outcome.hints)
    return outcome.arguments, [path for path in outcome.repaired if path not in bound]


def _invalid(tool: Tool, hints: list[Hint]) -> Refusal:
    return Refusal(Status.STATUS_INVALID_ARGUMENTS, "invalid_arguments", explain(tool.name, hints), hints=hints)
