"""The call log, and one request from its words to its outcome."""

import contextlib

from reach_server.dashboard.visit import PAGE_SIZE, View, Visit
from reach_server.errors import NotFound


async def log(visit: Visit) -> View:
    filters = visit.params("search", "tool", "status", "user_id", "caller", "session_id", "dispatch_id", "page_token")
    return View("calls.html", {"listed": await visit.ask("ListCalls", page_size=PAGE_SIZE, **filters)})


async def trace(visit: Visit) -> View:
    call = (await visit.ask("GetCall", call_id=visit.param("call"))).call
    calls, dispatch, more = {call.id: call}, None, False
    if call.dispatch_id:
        with contextlib.suppress(NotFound):
            dispatch = (await visit.ask("GetDispatch", dispatch_id=call.dispatch_id)).dispatch
        # Any caller can cite an id, so the id alone does not make a call part of this request.
        same = {"dispatch_id": call.dispatch_id, "caller": call.caller, "user_id": call.user_id}
        listed = await visit.ask("ListCalls", page_size=PAGE_SIZE, **same)
        calls, more = {each.id: each for each in reversed(listed.calls)} | calls, bool(listed.next_page_token)
        if dispatch and (dispatch.caller, dispatch.user_id) != (call.caller, call.user_id):
            dispatch = None
    in_order = sorted(calls.values(), key=lambda each: each.start_time.ToMicroseconds())
    steps = [dispatch, *in_order] if dispatch else in_order
    began = min(step.start_time.ToMicroseconds() for step in steps)
    spans = {step.id: (step.start_time.ToMicroseconds() - began, step.duration.ToMicroseconds()) for step in steps}
    whole = max(1, *map(sum, spans.values()))
    shares = {step: (start / whole, length / whole) for step, (start, length) in spans.items()}
    return View("trace.html", {"call": call, "dispatch": dispatch, "calls": in_order, "spans": shares, "more": more})
