"""One call on its way through the gateway."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from agent_reach.v1.call_pb2 import CallRecord, Status
from agent_reach.v1.gateway_service_pb2 import ExecuteRequest, ExecuteResponse
from agent_reach.v1.user_pb2 import User
from reach_server import jsontext
from reach_server.access.caller import Caller
from reach_server.catalog.tool import Tool
from reach_server.settings.policy import Policy

if TYPE_CHECKING:
    from reach_server.gateway.claims import Claim
    from reach_server.gateway.confirmations import Approval


@dataclass(slots=True)
class Call:
    caller: Caller
    user: User
    request: ExecuteRequest
    policy: Policy
    record: CallRecord
    started: float
    """On `time.monotonic`."""
    hung_up: Callable[[], bool]
    tool: Tool = field(init=False)
    sent: Any = field(init=False)
    """The arguments as they came."""
    arguments: dict[str, Any] = field(init=False)
    """As the tool gets them: repaired, with bound parameters filled in."""
    repaired: list[str] = field(default_factory=list)
    holds: list[str] = field(default_factory=list)
    """Reasons for a person to confirm."""
    notes: list[str] = field(default_factory=list)
    """What rules have to say to that person."""
    needs_operator: bool = False
    approval: "Approval | None" = None
    claim: "Claim | None" = None
    """The claim whose outcome this call returns: its own, or the one that it replays."""

    @property
    def owner(self) -> str:
        return owner_of(self.caller, self.user)

    @property
    def key(self) -> str:
        """The idempotency key, in its scope."""
        sent = self.request.idempotency_key if self.tool.writes else ""
        return jsontext.digest(self.caller.principal, self.user.id, self.tool.name, sent or [self.record.id])


def owner_of(caller: Caller, user: User) -> str:
    return jsontext.digest(caller.principal, user.id)


class Refusal(Exception):
    """Ends a call before anything is sent."""

    def __init__(
        self, status: Status.ValueType, reason: str, message: str, *, retry_after: float = 0, **fields: Any
    ) -> None:
        self.response = ExecuteResponse(status=status, reason=reason, message=message, **fields)
        if retry_after:
            self.response.retry_after.FromMilliseconds(max(1, round(retry_after * 1000)))


class Replay(Exception):
    """Ends a call with an earlier one's outcome."""

    def __init__(self, claim: "Claim") -> None:
        self.claim = claim


def denied(reason: str, message: str, **fields: Any) -> Refusal:
    return Refusal(Status.STATUS_DENIED, reason, message, **fields)
