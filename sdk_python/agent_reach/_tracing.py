"""W3C Trace Context, through OpenTelemetry if the application has imported it. The SDK never does."""

import contextlib
import sys
from typing import Any

from agent_reach._context import running_call


def traceparent() -> str:
    """The current span's, else that of the call that this code is serving."""
    if trace := sys.modules.get("opentelemetry.trace"):
        span = trace.get_current_span().get_span_context()
        if span.is_valid:
            return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"
    call = running_call.get()
    return call.traceparent if call else ""


def tool_span(tool: str, parent: str) -> contextlib.AbstractContextManager[Any]:
    """A span for one run of a tool, as a child of the gateway's."""
    trace = sys.modules.get("opentelemetry.trace")
    if not parent or trace is None:
        return contextlib.nullcontext()
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    span: contextlib.AbstractContextManager[Any] = trace.get_tracer("agent_reach").start_as_current_span(
        f"execute_tool {tool}",
        context=TraceContextTextMapPropagator().extract({"traceparent": parent}),
        kind=trace.SpanKind.SERVER,
        attributes={"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool},
    )
    return span
