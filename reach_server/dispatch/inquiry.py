"""One Dispatch request, checked, with the policy's defaults filled in."""

import asyncio
import functools
from collections.abc import Callable
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from agent_reach.v1.dispatch_service_pb2 import DispatchRequest, ToolFormat
from reach_server.dispatch.context import Context, Reliance, read_history
from reach_server.dispatch.guard import Intent, read_intent
from reach_server.dispatch.permitted import Permitted
from reach_server.errors import InvalidRequest, check_limit
from reach_server.settings.dispatch import MOST_CANDIDATES, DispatchPolicy, find_zone

_LONGEST_QUERY, _LONGEST_HISTORY = 32_768, 2 << 20
# Past these, reading would hold up the event loop.
_LONG_QUERY, _LONG_HISTORY = 1000, 100_000


@dataclass(slots=True)
class Inquiry:
    query: str
    context: Context
    reliance: Reliance
    intent: Callable[[], Intent]
    """Reads the request on first use."""
    permitted: Permitted
    policy: DispatchPolicy
    top_k: int
    min_score: float
    max_bytes: int
    choose: bool
    zone: ZoneInfo


def check_request(request: DispatchRequest) -> None:
    check_limit("query", len(request.query), _LONGEST_QUERY)
    check_limit("session_id", len(request.session_id), 256)
    check_limit("history", len(request.history_json), _LONGEST_HISTORY)
    check_limit("domains", len(request.domains), 1000, "entries")
    check_limit("a domain", max(map(len, request.domains), default=0), 256)
    if not request.query.strip():
        raise InvalidRequest("query is required: what the user just said")
    if request.HasField("top_k") and not 1 <= request.top_k <= MOST_CANDIDATES:
        raise InvalidRequest(f"top_k must be from 1 to {MOST_CANDIDATES}")
    if not 0 <= request.min_score <= 1:
        raise InvalidRequest("min_score must be from 0 to 1")
    if request.format not in ToolFormat.values():
        raise InvalidRequest(f"unknown format {request.format}")


async def read_inquiry(request: DispatchRequest, permitted: Permitted, policy: DispatchPolicy) -> Inquiry:
    query, history = request.query, request.history_json
    try:
        zone = find_zone(request.time_zone or policy.time_zone)
    except ValueError as error:
        raise InvalidRequest(str(error)) from None
    if len(history) > _LONG_HISTORY:
        context = await asyncio.to_thread(read_history, history, query)
    else:
        context = read_history(history, query)
    intent = functools.cache(lambda: read_intent(query, " ".join(text for _, text in context.messages)))
    if len(query) > _LONG_QUERY:
        await asyncio.to_thread(intent)
    previous = permitted.get(context.previous_tool) if context.previous_tool else None
    context.previous_tool = previous.name if previous else ""
    return Inquiry(
        query=query,
        context=context,
        reliance=context.reliance(query),
        intent=intent,
        permitted=permitted,
        policy=policy,
        top_k=request.top_k or policy.top_k,
        min_score=request.min_score if request.HasField("min_score") else policy.min_score,
        max_bytes=request.max_bytes,
        choose=request.choose or not request.HasField("choose"),
        zone=zone,
    )
