"""Report."""

from agent_reach.v1.key_service_pb2 import Role
from agent_reach.v1.report_service_pb2 import ReportRequest, ReportResponse
from reach_server.access.caller import Caller
from reach_server.insight.selection import select
from reach_server.service.parts import Parts
from reach_server.service.service import rpc


@rpc(Role.ROLE_VIEWER, Role.ROLE_OPERATOR)
async def report(parts: Parts, caller: Caller, request: ReportRequest) -> ReportResponse:
    visible = caller.domains(Role.ROLE_VIEWER, Role.ROLE_OPERATOR)
    selection = select(parts.catalog, visible, request.tool, request.domain, request.owner)
    await parts.insight.flush()
    return await parts.insight.reporter.report(request, selection, parts.funnel.recall.vectors)
