"""Step: has this key been used? Then its first outcome stands, whatever limits or policy say by now."""

import asyncio

from agent_reach.v1.call_pb2 import Status
from reach_server.gateway import arguments, sameness
from reach_server.gateway.call import Call, Refusal, Replay, denied
from reach_server.gateway.claims import Claim, Claims


async def check(claims: Claims, call: Call) -> None:
    keyed = hasattr(call, "sent") and call.tool.writes and call.request.idempotency_key
    if keyed and (claim := await claims.read(call.key)):
        if claim.terms.sent != sameness.exact(call.sent) and not await _same_once_repaired(call, claim):
            raise denied("key_reused", "This idempotency key was used with other arguments. Nothing was run.")
        raise Replay(claim)


async def _same_once_repaired(call: Call, claim: Claim) -> bool:
    try:
        repaired, _ = await asyncio.to_thread(arguments.checked, call.tool, call.sent, call.user)
    except Refusal:
        return False
    return sameness.exact(repaired) == (claim.terms.repaired or claim.terms.sent)


async def check_awaited(call: Call) -> None:
    """A caller that has left may since have been told, under the same key, that the call was not made."""
    if call.hung_up():
        raise Refusal(Status.STATUS_UNAVAILABLE, "caller_left", "The caller left before the call was made.")
