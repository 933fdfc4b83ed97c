"""Step: has this key been used? Then its first outcome stands, whatever limits or policy say by now."""

from reach_server import jsontext
from reach_server.gateway.call import Call, Replay, denied
from reach_server.gateway.claims import Claims


async def check(claims: Claims, call: Call) -> None:
    if call.tool.writes and call.request.idempotency_key and (claim := await claims.read(call.key)):
        if claim.terms.sent != jsontext.digest(call.sent):
            raise denied("key_reused", "This idempotency key was used with other arguments. Nothing was run.")
        raise Replay(claim)
