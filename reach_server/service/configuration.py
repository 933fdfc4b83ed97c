"""Export and apply: how one server's set-up is promoted to another, and rolled back."""

import asyncio

from agent_reach.v1 import configuration_service_pb2 as pb
from agent_reach.v1.key_service_pb2 import Role
from reach_server import jsontext
from reach_server.access.caller import Caller
from reach_server.connectors.upstreams import portable
from reach_server.errors import Conflict, DependencyUnavailable, InvalidRequest
from reach_server.service.parts import Parts
from reach_server.service.promotion import Promotion
from reach_server.service.service import rpc


@rpc(Role.ROLE_ADMIN)
async def export_configuration(
    parts: Parts, caller: Caller, request: pb.ExportConfigurationRequest
) -> pb.ExportConfigurationResponse:
    configuration = pb.Configuration(
        overlays_json=jsontext.dumps(dict(sorted(parts.catalog.overlays.items()))),
        policy_json=jsontext.dumps(parts.policies.exported()),
    )
    for name, settings in sorted(parts.upstreams.settings.items()):
        tools = portable.exported(parts.upstreams.tools(name)) if settings.kind == "http" else []
        if name not in parts.upstreams.configured:
            configuration.upstreams.add(name=name, settings_json=jsontext.dumps(settings.plain()), tools=tools)
        elif tools:
            configuration.upstreams.add(name=name, tools=tools)
    return pb.ExportConfigurationResponse(configuration=configuration)


@rpc(Role.ROLE_ADMIN)
async def apply_configuration(
    parts: Parts, caller: Caller, request: pb.ApplyConfigurationRequest
) -> pb.ApplyConfigurationResponse:
    if not request.HasField("configuration"):
        raise InvalidRequest("configuration is required")
    promotion = Promotion(parts, request.configuration)
    await asyncio.to_thread(promotion.check)
    if not request.dry_run:
        # An admin who hangs up must not leave it half done.
        await asyncio.shield(_carry_out(parts, promotion, caller.principal))
    return pb.ApplyConfigurationResponse(differences=promotion.differences, warnings=promotion.warnings)


async def _carry_out(parts: Parts, promotion: Promotion, actor: str) -> None:
    """Safeguards come before the tools that they guard."""
    await parts.catalog.delete(promotion.dropped_tools, actor)
    for name in promotion.dropped_upstreams:
        await parts.upstreams.remove(name, actor)
    if promotion.policy is not None:
        await parts.policies.apply(promotion.policy, actor)
    await parts.catalog.set_overlays(promotion.overlays, actor, replace=True)
    for name, settings in promotion.settings.items():
        await parts.upstreams.put(name, settings, actor)
    for name, submissions in promotion.tools.items():
        for registration in await parts.upstreams.register(name, submissions, actor, accept_levels=True):
            if registration.error:
                raise Conflict(f"{registration.name} changed during the apply ({registration.error}); apply again")
    for name in [name for name, settings in promotion.settings.items() if settings.kind == "mcp"]:
        try:
            await parts.upstreams.register(name, await parts.upstreams.list_tools(name), actor)
        except DependencyUnavailable as error:
            promotion.warnings.append(f"the tools of {name} will appear once it answers: {error}")
    if promotion.differences:
        await parts.records.change(actor, "configuration_applied", "", f"{len(promotion.differences)} differences")
