"""OpenTelemetry spans, built from records after the reply has gone.

A span's ids follow from its record's id, so a tool can be told its parent before that span exists.
"""

import hashlib
import os
from typing import NamedTuple

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, StatusCode, TraceFlags
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from agent_reach.plain import enum_name
from agent_reach.v1 import call_pb2
from agent_reach.v1.call_pb2 import CallRecord, Status
from agent_reach.v1.dispatch_pb2 import DispatchRecord, Layer
from reach_server.insight.periods import micros
from reach_server.settings.insight import TelemetrySettings

_SCOPE = InstrumentationScope("agent-reach")
_PROPAGATOR = TraceContextTextMapPropagator()
_NO_ERROR = (call_pb2.STATUS_OK, call_pb2.STATUS_NEEDS_CONFIRMATION)


class _Place(NamedTuple):
    own: SpanContext
    parent: SpanContext | None


class Traces:
    def __init__(self, settings: TelemetrySettings) -> None:
        self._ratio = settings.trace_ratio
        self._resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or "agent-reach"})
        base = str(settings.otlp_endpoint or "").rstrip("/").removesuffix("/v1/traces")
        headers = {name: value.get_secret_value() for name, value in settings.otlp_headers.items()}
        # The timeout also bounds how long a dead collector can hold up a shutdown.
        exporter = OTLPSpanExporter(f"{base}/v1/traces" if base else None, headers=headers or None, timeout=3)
        self._spans = BatchSpanProcessor(exporter, max_queue_size=8192, schedule_delay_millis=1000)

    def close(self) -> None:
        """Blocks while what is left is sent."""
        self._spans.shutdown()  # type: ignore[no-untyped-call]

    def traceparent(self, callers: str, call_id: str) -> str:
        own = self._place(callers, call_id).own
        return f"00-{own.trace_id:032x}-{own.span_id:016x}-{own.trace_flags:02x}"

    def call(self, call: CallRecord) -> None:
        if call.resolved_by and not call.replay_of:
            return
        status = enum_name(Status, call.status) or ""
        attributes: dict[str, str | int | float] = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.tool,
            "gen_ai.tool.call.id": call.id,
            "error.type": "" if call.status in _NO_ERROR else status,
            "reach.status": status,
            "reach.reason": call.reason,
            "reach.attempts": call.attempts,
            "reach.tool_ms": micros(call.tool_duration) / 1000,
            "reach.dispatch_id": call.dispatch_id,
            "reach.replay_of": call.replay_of,
        }
        # A made-up name must not become a span's name, which back ends index.
        self._emit(f"execute_tool {call.tool}" if call.tool_version else "execute_tool", call, attributes)

    def dispatch(self, dispatch: DispatchRecord) -> None:
        attributes: dict[str, str | int | float] = {
            "reach.dispatch_id": dispatch.id,
            "reach.layer": enum_name(Layer, dispatch.layer) or "",
            "reach.offers": " ".join(offer.tool for offer in dispatch.offers),
            "reach.selected_tool": dispatch.selected_tool,
            "reach.recall_ms": micros(dispatch.recall_duration) / 1000,
            "reach.model_ms": micros(dispatch.model_duration) / 1000,
        }
        self._emit("dispatch", dispatch, attributes)

    def _emit(self, name: str, record: CallRecord | DispatchRecord, attributes: dict[str, str | int | float]) -> None:
        own, parent = self._place(record.traceparent, record.id)
        if not own.trace_flags.sampled:
            return
        attributes |= {"reach.caller": record.caller, "gen_ai.conversation.id": record.session_id}
        start = record.start_time.ToNanoseconds()
        span = ReadableSpan(
            name,
            own,
            parent,
            self._resource,
            {key: value for key, value in attributes.items() if value},
            kind=SpanKind.SERVER,
            status=trace.Status(StatusCode.ERROR if attributes.get("error.type") else StatusCode.UNSET),
            start_time=start,
            end_time=start + record.duration.ToNanoseconds(),
            instrumentation_scope=_SCOPE,
        )
        self._spans.on_end(span)

    def _place(self, callers: str, record_id: str) -> _Place:
        digest = hashlib.blake2b(record_id.encode(), digest_size=24).digest()
        trace_id, span_id = int.from_bytes(digest[:16]), int.from_bytes(digest[16:])
        parent = trace.get_current_span(_PROPAGATOR.extract({"traceparent": callers})).get_span_context()
        if parent.is_valid:
            return _Place(SpanContext(parent.trace_id, span_id, False, parent.trace_flags), parent)
        return _Place(SpanContext(trace_id, span_id, False, TraceFlags(span_id < self._ratio * 2**64)), None)
