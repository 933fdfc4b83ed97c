"""Steps: check the confirmation that a call brings, and hold a call that lacks one."""

from agent_reach.plain import enum_name
from agent_reach.v1.call_pb2 import Status
from agent_reach.v1.confirmation_pb2 import Approver, Confirmation, ConfirmationState
from agent_reach.v1.gateway_service_pb2 import EarlierCall
from reach_server import jsontext
from reach_server.connectors.connector import ANSWERED
from reach_server.gateway import outcome, sameness
from reach_server.gateway.call import Call, Refusal, Replay, denied
from reach_server.gateway.claims import Claims
from reach_server.gateway.confirmations import APPROVED, PENDING, SPENT, Confirmations
from reach_server.gateway.results import Results
from reach_server.gateway.texts import for_user

_WHY = {
    "sensitive": "it is a sensitive action",
    "undeclared": "its security level is not declared",
    "guard": "the user's request did not clearly ask for this action",
    "rule": "a rule requires it",
    "duplicate": "it repeats an earlier call",
}


class Holding:
    def __init__(self, confirmations: Confirmations, claims: Claims, results: Results) -> None:
        self._confirmations, self._claims, self._results = confirmations, claims, results

    async def check(self, call: Call) -> None:
        if not call.request.confirmation_id:
            return
        approval = await self._confirmations.find(call.request.confirmation_id)
        if approval is None or approval.binding != _binding(call):
            raise _mismatch()
        call.record.confirmation_id, state = approval.shown.id, approval.shown.state
        if state == SPENT:
            if claim := await self._claims.by_receipt(approval.receipt):
                raise Replay(claim)
            raise denied("confirmation_spent", "This confirmation has already run its call. Do not call again.")
        if approval.shown.tool_version != call.tool.version:
            raise _mismatch()
        if state not in (PENDING, APPROVED):
            word = enum_name(ConfirmationState, state)
            raise denied(f"confirmation_{word}", f"The confirmation is {word}. Nothing was run.")
        call.approval = approval

    async def check_answered(self, call: Call) -> None:
        """After the rules, which may ask for more now than when the question was put."""
        if call.approval is None:
            return
        shown = call.approval.shown
        if call.needs_operator and shown.approver != Approver.APPROVER_OPERATOR:
            call.approval = None
        elif shown.state == PENDING:
            raise _held(call, shown)

    async def hold(self, call: Call, earlier: list[str]) -> Refusal:
        """`earlier` are the receipts of writes that this one repeats."""
        by_operator = call.needs_operator or call.request.operator_approval
        arguments = jsontext.dumps(call.arguments)
        notes = [for_user(call, "repeat") if earlier else "", *call.notes]
        question = Confirmation(
            approver=Approver.APPROVER_OPERATOR if by_operator else Approver.APPROVER_USER,
            tool=call.tool.name,
            tool_version=call.tool.version,
            arguments_json=arguments,
            caller=call.caller.principal,
            user_id=call.user.id,
            reasons=dict.fromkeys(call.holds + ["duplicate"] * bool(earlier)),
            prompt=" ".join(filter(None, [*notes, for_user(call, "confirm", arguments=arguments)])),
            domain=call.tool.domain,
            session_id=call.request.session_id,
        )
        covers, ttl_ms = " ".join(sorted(earlier)), call.policy.confirmation_ttl_ms
        if (asked := await self._confirmations.ask(question, _binding(call), covers, ttl_ms)) is None:
            message = "Too many calls are waiting for confirmation. Nothing was run."
            return Refusal(Status.STATUS_RATE_LIMITED, "overloaded", message, retry_after=60)
        refusal = _held(call, asked)
        if earlier and (shown := await self._earlier(call, earlier[-1])):
            refusal.response.earlier_call.CopyFrom(shown)
            refusal.response.message += f" The earlier call's status: {enum_name(Status, shown.status)}."
            refusal.response.message += f" Its result: {shown.result_json}" * bool(shown.result_json)
        return refusal

    async def _earlier(self, call: Call, receipt: str) -> EarlierCall | None:
        claim = await self._claims.by_receipt(receipt)
        if claim is None or claim.record.caller != call.caller.principal:
            return None
        shown = EarlierCall(call_id=claim.record.id, status=Status.STATUS_OUTCOME_UNKNOWN)
        if claim.reply and claim.reply.ending in ANSWERED:
            response = await outcome.respond(self._results, call, claim.reply)
            shown.status, shown.result_json = response.status, response.result_json
        return shown


def _binding(call: Call) -> str:
    return jsontext.digest(call.owner, call.tool.name, sameness.exact(call.arguments))


def _mismatch() -> Refusal:
    return denied(
        "confirmation_mismatch",
        "The confirmation is not for this call: the arguments, the user or the tool's version differ, or it is "
        "unknown. This request ran nothing.",
    )


def _held(call: Call, question: Confirmation) -> Refusal:
    by_operator = question.approver == Approver.APPROVER_OPERATOR
    why = " and ".join(_WHY[reason] for reason in question.reasons)
    who = "an operator's approval" if by_operator else "the user's confirmation"
    call.record.confirmation_id = question.id
    return Refusal(
        Status.STATUS_NEEDS_CONFIRMATION,
        question.reasons[-1],
        f"{call.tool.name} was not run. It waits for {who}, because {why}.",
        user_message=for_user(call, "approval") if by_operator else question.prompt,
        confirmation=question,
    )
