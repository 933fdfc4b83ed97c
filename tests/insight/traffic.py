"""Records as the gateway and the funnel make them, for traffic that would take too long to play."""

import time

from agent_reach.plain import from_plain
from agent_reach.v1.call_pb2 import CallRecord
from agent_reach.v1.dispatch_pb2 import DispatchRecord, FeedbackRecord
from agent_reach.v1.tool_pb2 import ToolDefinition
from reach_server.catalog.versions import draft
from reach_server.records.ids import new_id


def definition(name, **fields):
    """One that Doctor has nothing to say about."""
    sound = {"description": f"Use when the user asks for {name}.", "domain": "shop", "owner": "ann"}
    return {"name": name, "security_level": "readonly", **sound, **fields}


def tool(name, **fields):

    return draft(from_plain(ToolDefinition, definition(name, **fields)))


def _record(kind, ago, fields):
    record = from_plain(kind, {"id": new_id(), "caller": "app", **fields})
    record.start_time.FromMicroseconds(int((time.time() - ago) * 1e6))
    return record


def call(tool, status="ok", ago=0, **fields):
    sent = status in ("ok", "tool_error", "timeout", "outcome_unknown")
    return _record(
        CallRecord, ago, {"tool": tool, "status": status, "attempts": int(sent), "duration_ms": 10, **fields}
    )


def dispatch(query, *offers, ago=0, **fields):
    """An offer is a name, or a name and its score."""
    scored = [offer if isinstance(offer, tuple) else (offer, 0.5) for offer in offers]
    offered = [{"tool": name, "score": score} for name, score in scored]
    return _record(
        DispatchRecord, ago, {"query": query, "offers": offered, "layer": "recall" if offers else "none", **fields}
    )


def feedback(about, **fields):
    record = from_plain(FeedbackRecord, fields)
    record.dispatch.CopyFrom(about)
    record.time.CopyFrom(about.start_time)
    return record


def play(server, records):
    async def add():
        for record in records:
            server.parts.records.add(record)
        await server.parts.insight.flush()

    server.run(add())
