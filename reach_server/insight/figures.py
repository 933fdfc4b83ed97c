"""Counts turned into the report's messages."""

from collections.abc import Sequence

import numpy as np
from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from agent_reach.v1 import call_pb2
from agent_reach.v1.call_pb2 import Status
from agent_reach.v1.report_service_pb2 import CallFigures, DispatchFigures, Latency, Point, ReasonCount, ValueScore
from reach_server.insight import counts
from reach_server.insight.counts import Counts

Reasons = Sequence[tuple[int, str]]

SUCCEEDED = (call_pb2.STATUS_OK,)
UNANSWERED = (call_pb2.STATUS_UNAVAILABLE, call_pb2.STATUS_TIMEOUT, call_pb2.STATUS_OUTCOME_UNKNOWN)
TOOL_ERROR = (call_pb2.STATUS_TOOL_ERROR,)
FAILED = TOOL_ERROR + UNANSWERED
INVALID = (call_pb2.STATUS_INVALID_ARGUMENTS,)
REFUSED = (call_pb2.STATUS_NOT_FOUND, call_pb2.STATUS_DENIED, call_pb2.STATUS_RATE_LIMITED)
REJECTED = INVALID + REFUSED
HELD = (call_pb2.STATUS_NEEDS_CONFIRMATION,)
ANY = SUCCEEDED + FAILED + REJECTED + HELD


def ended(rows: Counts, statuses: Sequence[int]) -> Counts:
    """Calls with these statuses, of one row or of each."""
    return np.asarray(rows[..., [counts.STATUS + status for status in statuses]].sum(axis=-1))


def share(part: float, whole: float) -> float:
    return part / whole if whole else 0


def mean_time(micros: float, count: float = 1) -> Duration:
    seconds, rest = divmod(round(share(micros, count)), 1_000_000)
    return Duration(seconds=seconds, nanos=rest * 1000)


def timestamp(time: float) -> Timestamp | None:
    """None for 0, which stands for never."""
    return Timestamp(seconds=int(time), nanos=int(time % 1 * 1000) * 1_000_000) if time else None


def latency(row: Counts) -> Latency | None:
    if not row[counts.LATENCY : counts.WIDTH].any():
        return None
    p50, p95, p99 = (mean_time(float(counts.percentile_micros(row, part))) for part in (0.5, 0.95, 0.99))
    return Latency(p50=p50, p95=p95, p99=p99)


def causes(row: Counts, reasons: Reasons, statuses: Sequence[int]) -> list[ReasonCount]:
    """The commonest first."""
    counted = [*zip(reasons, row[counts.WIDTH :].tolist(), strict=True)]
    counted.append(((call_pb2.STATUS_OUTCOME_UNKNOWN, ""), row[counts.STATUS + call_pb2.STATUS_OUTCOME_UNKNOWN]))
    found = sorted((-count, status, reason) for (status, reason), count in counted if count and status in statuses)
    return [ReasonCount(status=Status.ValueType(s), reason=reason, count=-int(count)) for count, s, reason in found]


def _outcomes(row: Counts) -> list[int]:
    ends = row[counts.STATUS : counts.LATENCY].tolist()
    return [int(sum(ends[status] for status in kind)) for kind in (SUCCEEDED, FAILED, REJECTED, HELD, INVALID)]


def call_figures(row: Counts, reasons: Reasons) -> CallFigures:
    succeeded, failed, rejected, held, invalid = _outcomes(row)
    made_right = min(int(row[counts.MADE_RIGHT]), invalid)
    return CallFigures(
        count=succeeded + failed + rejected + held,
        succeeded=succeeded,
        failed=failed,
        rejected=rejected,
        held=held,
        replayed=int(row[counts.REPLAYED]),
        success_rate=share(succeeded, succeeded + failed),
        rejections=causes(row, reasons, REJECTED) if rejected else (),
        failures=causes(row, reasons, FAILED) if failed else (),
        latency=latency(row),
        invalid=invalid,
        made_right=made_right,
        repair_rate=share(made_right, invalid),
        repaired=int(row[counts.REPAIRED]),
        truncated=int(row[counts.TRUNCATED]),
        cost=int(row[counts.COST]),
    )


def dispatch_figures(row: Counts) -> DispatchFigures:
    saved = max(row[counts.CATALOG_BYTES] - row[counts.OFFERED_BYTES], 0)
    return DispatchFigures(
        count=int(row[counts.DISPATCHES]),
        no_fit=int(row[counts.NO_FIT]),
        mean_recall=mean_time(row[counts.RECALL_MICROS], row[counts.DISPATCHES]),
        model_count=int(row[counts.MODEL_DISPATCHES]),
        mean_model=mean_time(row[counts.MODEL_MICROS], row[counts.MODEL_DISPATCHES]),
        prompt_bytes_saved=int(saved),
        prompt_saving=share(saved, row[counts.CATALOG_BYTES]),
    )


def value_score(row: Counts) -> ValueScore | None:
    if not (samples := int(row[counts.VALUE_SAMPLES])):
        return None
    rated = row[counts.SATISFACTION_SAMPLES]
    return ValueScore(
        score=row[counts.VALUE_SUM] / samples,
        samples=samples,
        resolved=int(row[counts.TASKS_RESOLVED]),
        failed=int(row[counts.TASKS_FAILED]),
        satisfaction=row[counts.SATISFACTION_SUM] / rated if rated else None,
    )


def point(start: int, row: Counts) -> Point:
    succeeded, failed, rejected, held, _ = _outcomes(row)
    dispatches = int(row[counts.DISPATCHES])
    return Point(
        start_time=timestamp(start),
        dispatches=dispatches,
        no_fit=int(row[counts.NO_FIT]),
        mean_decision=mean_time(row[counts.DECISION_MICROS], dispatches) if dispatches else None,
        succeeded=succeeded,
        failed=failed,
        rejected=rejected,
        held=held,
        latency=latency(row),
    )
