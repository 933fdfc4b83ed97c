"""Step: is there such a tool for this caller?"""

from agent_reach.v1.call_pb2 import Status
from reach_server.catalog.catalog import Catalog
from reach_server.connectors.connectors import Connectors
from reach_server.gateway.call import Call, Refusal, denied


async def find_tool(catalog: Catalog, connectors: Connectors, call: Call) -> None:
    tool = catalog.find(call.request.tool)
    if tool:
        tool = connectors.runnable(tool)
        call.record.tool, call.record.domain, call.record.write = tool.name, tool.domain, tool.writes
    if tool is None or not call.caller.may_use(tool):
        # The same answer either way, so that a name cannot be probed for.
        raise _not_found(call)
    call.tool, call.record.tool_version = tool, tool.version
    if tool.writes and call.request.readonly_only:
        raise denied("not_readonly", f"{tool.name} can change things, so it cannot be called as a read-only tool.")


async def check_enabled(call: Call) -> None:
    if not call.tool.enabled:
        raise _not_found(call)


def _not_found(call: Call) -> Refusal:
    message = f"There is no tool named {call.request.tool[:140]!r}. Use one of the tools that you were offered."
    return Refusal(Status.STATUS_NOT_FOUND, "not_found", message)
