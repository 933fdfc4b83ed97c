"""From admission on: make the call, store what came of it, and answer."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from agent_reach.v1.call_pb2 import Status
from agent_reach.v1.gateway_service_pb2 import ExecuteResponse
from reach_server.access.handoff import Handoffs
from reach_server.background import Tasks
from reach_server.connectors.connector import ANSWERED, NOT_RUN, Ending, Reply, Request
from reach_server.connectors.connectors import Connectors
from reach_server.errors import StoreUnavailable
from reach_server.gateway import outcome, recording
from reach_server.gateway.admission import Admission, Again, Ticket
from reach_server.gateway.call import Call
from reach_server.gateway.claims import Claim, Claims
from reach_server.gateway.limits import Limits
from reach_server.gateway.results import Results
from reach_server.gateway.sending import Plan, Sender
from reach_server.health.breaker import Breaker
from reach_server.records.recorder import Recorder


@dataclass(frozen=True)
class Performer:
    admission: Admission
    breaker: Breaker
    claims: Claims
    connectors: Connectors
    handoffs: Handoffs
    limits: Limits
    records: Recorder
    results: Results
    sender: Sender
    traceparent: Callable[[str, str], str]
    unsettled: Tasks = field(default_factory=Tasks)
    """Outcomes that wait for Redis to come back."""

    async def perform(self, call: Call) -> ExecuteResponse:
        tool, record, plan = call.tool, call.record, Plan.of(call.tool, call.policy.retry)
        handoff = await self.handoffs.issue(call.caller, call.user, tool, plan.seconds) if tool.is_agent else ""
        recording.before_sending(call)
        try:
            ticket = await self.admission.admit(call, plan.seconds)
        except StoreUnavailable:
            if call.claim:  # It may have been made, and we know that nothing was sent.
                self.unsettled.start(self.claims.keep_settling(call.claim, Reply(Ending.UNREACHABLE)))
                call.claim = None
            raise
        late = None
        if call.claim and outcome.has_secrets(call):  # The stored mask leaves them out; this replica knows them.
            terms = msgspec.structs.replace(call.claim.terms, mask=outcome.mask(call))
            call.claim = dataclasses.replace(call.claim, terms=terms)
        if call.claim and tool.writes:
            self.records.audit.write([record])
            late = functools.partial(self.claims.keep_settling, call.claim)

        sent = time.monotonic()
        request = self._request(call, ticket, handoff)
        reply, record.attempts = await self.sender.send(self.connectors.of(tool), request, plan, late)
        recording.took(record.tool_duration, sent)
        self.admission.leave(call)
        with contextlib.suppress(StoreUnavailable):
            await self.breaker.note(tool, reply, ticket.strained, call.policy.breaker)
            if reply.ending in NOT_RUN:
                record.cost = 0
                await self.limits.refund(ticket.counters)

        response = await outcome.respond(self.results, call, reply)
        recording.took(record.duration, call.started)
        if call.claim:
            record.reason = response.reason
            return await self._settle(call, call.claim, reply, response)
        outcome.note(record, reply, outcome.mask(call))
        record.status, record.reason = response.status, response.reason
        self.records.add(record)
        return response

    async def replay(self, call: Call, claim: Claim) -> ExecuteResponse:
        try:
            if (ended := await self.claims.wait(claim)) is None:
                raise Again
        except StoreUnavailable:
            ended = claim
        call.claim = ended
        response = await outcome.respond(self.results, call, ended.reply or Reply(Ending.LOST))
        response.replayed, response.call_id = True, claim.record.id
        call.record.replay_of, call.record.fingerprint = claim.record.id, claim.record.fingerprint
        return response

    async def _settle(self, call: Call, claim: Claim, reply: Reply, response: ExecuteResponse) -> ExecuteResponse:
        try:
            standing = await self.claims.settle(claim, reply, mover=claim.record.id)
        except StoreUnavailable:
            self.unsettled.start(self.claims.keep_settling(claim, reply, mover=claim.record.id))
            return response
        if response.status == Status.STATUS_OUTCOME_UNKNOWN and standing.reply and standing.reply.ending in ANSWERED:
            return await outcome.respond(self.results, call, standing.reply)  # It reached another replica first.
        return response

    def _request(self, call: Call, ticket: Ticket, handoff: str) -> Request:
        claim, sent = call.claim if call.tool.writes else None, call.request
        return Request(
            call.tool,
            call.arguments,
            ticket.deadline,
            call.user,
            call.record.id,
            idempotency_key=claim.key if claim else "",
            receipt=claim.receipt if claim else "",
            session_id="" if handoff else sent.session_id,
            traceparent=self.traceparent(call.caller.traceparent, call.record.id),
            user_token=sent.user_token,
            handoff=handoff,
        )
