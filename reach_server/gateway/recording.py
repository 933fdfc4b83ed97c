"""A call's record."""

import time

from google.protobuf.duration_pb2 import Duration

from agent_reach.v1.call_pb2 import CallRecord, Status
from agent_reach.v1.gateway_service_pb2 import ExecuteRequest, ExecuteResponse
from agent_reach.v1.user_pb2 import User
from reach_server import jsontext
from reach_server.access.caller import Caller
from reach_server.gateway import outcome
from reach_server.gateway.call import Call
from reach_server.records.ids import new_id
from reach_server.records.redaction import redact_json, redact_text

_ARGUMENTS = 2000


def begin(caller: Caller, user: User, request: ExecuteRequest, now: float) -> CallRecord:
    record = CallRecord(
        id=new_id(),
        caller=caller.principal,
        user_id=user.id,
        session_id=request.session_id,
        dispatch_id=request.dispatch_id,
        tool=request.tool,
        traceparent=caller.traceparent,
    )
    record.start_time.seconds, record.start_time.nanos = int(now), int(now % 1 * 1e6) * 1000
    return record


def took(duration: Duration, since: float) -> None:
    seconds = time.monotonic() - since
    duration.seconds, duration.nanos = int(seconds), int(seconds % 1 * 1e6) * 1000


def before_sending(call: Call) -> None:
    """As the record must read if this replica dies now."""
    record = call.record
    record.status, record.reason, record.attempts = Status.STATUS_OUTCOME_UNKNOWN, "in_flight", 1
    _note_arguments(call, call.arguments)


def not_sent(call: Call, response: ExecuteResponse) -> CallRecord:
    """A refusal or a replay."""
    record = call.record
    record.status, record.reason, record.attempts, record.cost = response.status, response.reason, 0, 0
    if not record.arguments_json and hasattr(call, "sent"):
        _note_arguments(call, call.sent)
    if not record.fingerprint:
        record.fingerprint = jsontext.digest(record.caller, record.user_id, record.tool, getattr(call, "sent", None))
    # Hints and earlier results quote values, which may be sensitive.
    if response.hints:
        record.result_summary = f"invalid: {', '.join(hint.path or '(arguments)' for hint in response.hints)}"[:500]
    elif not response.replayed:
        record.result_summary = redact_text(response.message.partition(" Its result: ")[0], 500)
    if record.detail:
        record.detail = outcome.mask(call).message(record.detail, 4000)
    took(record.duration, call.started)
    return record


def _note_arguments(call: Call, arguments: object) -> None:
    # Text in place of an object has no fields by which to tell what is sensitive.
    if isinstance(arguments, dict):
        sensitive = call.tool.definition.sensitive_fields
        call.record.arguments_json = redact_json(jsontext.dumps(arguments), sensitive, _ARGUMENTS)
