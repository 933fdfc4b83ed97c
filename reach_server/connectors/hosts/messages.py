"""The gateway's requests and replies, as the host stream carries them."""

import msgspec

from agent_reach.v1 import host_service_pb2 as pb
from reach_server import jsontext
from reach_server.connectors.connector import MAX_RESULT_BYTES, Ending, Reply, Request

_ENDINGS = {
    pb.OUTCOME_OK: Ending.OK,
    pb.OUTCOME_TOOL_ERROR: Ending.TOOL_ERROR,
    pb.OUTCOME_NOT_RUN: Ending.BUSY,
    pb.OUTCOME_TOO_LARGE: Ending.TOO_LARGE,
}
_syntax = msgspec.json.Decoder(msgspec.Raw)


def invoke(request: Request, invoke_id: str) -> pb.HostResponse:
    return pb.HostResponse(
        invoke=pb.Invoke(
            invoke_id=invoke_id,
            tool=request.tool.name,
            arguments_json=jsontext.dumps(request.arguments),
            user=request.user if request.user.ByteSize() else None,
            idempotency_key=request.idempotency_key,
            receipt=request.receipt,
            call_id=request.call_id,
            session_id=request.session_id,
            traceparent=request.traceparent,
            probe=request.probe,
            handoff=request.handoff,
        )
    )


def reply(result: pb.Result) -> Reply:
    ending, text = _ENDINGS.get(result.outcome, Ending.CRASHED), result.result_json
    encoded = text.encode()
    if len(encoded) > MAX_RESULT_BYTES:
        ending, text = Ending.TOO_LARGE if ending == Ending.OK else ending, ""
    elif text:
        try:
            _syntax.decode(encoded)
        except (msgspec.DecodeError, RecursionError) as error:
            return Reply(Ending.CRASHED, message=f"the host's result is not valid JSON: {error}")
    return Reply(ending, text, result.message[:8192])
