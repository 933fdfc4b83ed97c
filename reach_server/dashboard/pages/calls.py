"""The call log, and one request from its words to its outcome."""

import contextlib
from typing import Any

from reach_server.dashboard.visit import PAGE_SIZE, View, Visit
from reach_server.errors import NotFound


async def log(visit: Visit) -> View:
    filters = visit.params("search", "tool", "status", "user_id", "caller", "session_id", "dispatch_id", "page_token")
    return View("calls.html", {"listed": await visit.ask("ListCalls", page_size=PAGE_SIZE, **filters)})


async def trace(visit: Visit) -> View:
    """`id` is a call's or a dispatch's."""
    call = dispatch = None
    with contextlib.suppress(NotFound):
        call = (await visit.ask("GetCall", call_id=visit.param("id"))).call
    if dispatch_id := call.dispatch_id if call else visit.param("id"):
        with contextlib.suppress(NotFound):
            dispatch = (await visit.ask("GetDispatch", dispatch_id=dispatch_id)).dispatch
    if not (asked := call or dispatch):
        raise NotFound("no recent call or dispatch has this id; older calls are in the audit files")
    # Any caller can cite a dispatch, so its id alone does not make two records one request.
    if dispatch and (dispatch.caller, dispatch.user_id) != (asked.caller, asked.user_id):
        dispatch = None
    calls, more = [call] if call else [], False
    if dispatch_id:
        listed = await visit.ask("ListCalls", dispatch_id=dispatch_id, caller=asked.caller, page_size=PAGE_SIZE)
        calls += [other for other in listed.calls[::-1] if other.id != asked.id and other.user_id == asked.user_id]
        more = bool(listed.next_page_token)
    calls.sort(key=lambda each: each.start_time.ToMicroseconds())
    spans = _spans([dispatch, *calls] if dispatch else calls)
    return View("trace.html", {"call": call, "dispatch": dispatch, "calls": calls, "spans": spans, "more": more})


def _spans(steps: list[Any]) -> dict[str, tuple[float, float]]:
    """Each record's start and length, as shares of the whole request."""
    began = min(step.start_time.ToMicroseconds() for step in steps)
    spans = {step.id: (step.start_time.ToMicroseconds() - began, step.duration.ToMicroseconds()) for step in steps}
    whole = max(1, *map(sum, spans.values()))
    return {step: (start / whole, length / whole) for step, (start, length) in spans.items()}
