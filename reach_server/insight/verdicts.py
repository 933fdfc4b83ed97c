"""Each tool's funnel, and where along it the tool is lost."""

from collections.abc import Sequence

import numpy as np

from agent_reach.plain import enum_name
from agent_reach.v1 import report_service_pb2 as pb
from agent_reach.v1.call_pb2 import Status
from agent_reach.v1.report_service_pb2 import ToolReport, Verdict
from reach_server.insight import counts, figures
from reach_server.insight.counts import Counts
from reach_server.insight.figures import Reasons, ended

_TOLERATED = 0.2
# Fewer first offers than this say nothing about a model's preference.
_FIRST_OFFERS = 10

_ADVICE = {
    pb.VERDICT_NEVER_OFFERED: "Add aliases and examples in users' words, and check that an agent's key may use it.",
    pb.VERDICT_NOT_CHOSEN: "Say in its description when to use it; `reach doctor --tool {name}` shows its rivals.",
    pb.VERDICT_BAD_ARGUMENTS: "Describe each parameter, with an example; `reach calls --tool {name}` shows what came.",
    pb.VERDICT_DENIED: "Check the policy, limit or key that stops it, and that confirmations reach a person.",
    pb.VERDICT_DOWN: "Check its service or upstream, its timeout, and that it is not paused.",
    pb.VERDICT_TOOL_ERRORS: "Read the errors with `reach calls --tool {name}`, and take them to its owner.",
    pb.VERDICT_RESULT_TOO_LARGE: "Give it a result view with key fields, or parameters that page or filter.",
    pb.VERDICT_DISABLED: "Enable it with `reach tools enable {name}`, or delete it.",
}
# In the order of Funnels.losses, where the first wins a tie:
# the verdict, what happened to the calls, and the statuses that explain it.
_LOSSES = (
    (pb.VERDICT_DOWN, "got no answer", figures.UNANSWERED),
    (pb.VERDICT_BAD_ARGUMENTS, "had invalid arguments", ()),
    (pb.VERDICT_DENIED, "were refused, or held and not confirmed", figures.REFUSED),
    (pb.VERDICT_RESULT_TOO_LARGE, "had too large a result", ()),
    (pb.VERDICT_TOOL_ERRORS, "ended in an error", figures.TOOL_ERROR),
)


class Funnels:
    """Of all tools at once: every attribute has one value for each line of the table."""

    def __init__(self, table: Counts, enabled: Sequence[bool], unreachable: Sequence[bool]) -> None:
        self._table, self._unreachable = table, unreachable
        self.enabled = np.array(enabled, bool)
        self.offered = table[:, counts.OFFERED]
        self.succeeded = ended(table, figures.SUCCEEDED)
        self.permitted = self.succeeded + ended(table, figures.FAILED)
        # A hold and its confirmed repeat are one choice, unless the hold came before the window.
        repeats = np.minimum(table[:, counts.CONFIRMED], ended(table, figures.HELD))
        self.chosen = ended(table, figures.ANY) - repeats
        self.valid = self.chosen - ended(table, figures.INVALID)
        self.losses = np.array(
            [
                ended(table, figures.UNANSWERED),
                self.chosen - self.valid,
                self.valid - self.permitted,
                table[:, counts.TRUNCATED],
                ended(table, figures.TOOL_ERROR),
            ]
        )
        first = table[:, counts.DISPATCHES]
        cases = (
            (~self.enabled, pb.VERDICT_DISABLED),
            (np.array(unreachable, bool), pb.VERDICT_DOWN),
            (self.chosen + self.offered == 0, pb.VERDICT_NEVER_OFFERED),
            ((self.chosen == 0) | (first >= _FIRST_OFFERS) & (self.chosen < _TOLERATED * first), pb.VERDICT_NOT_CHOSEN),
            (
                self.losses.max(axis=0) >= _TOLERATED * self.chosen,
                np.array([verdict for verdict, _, _ in _LOSSES])[self.losses.argmax(axis=0)],
            ),
        )
        self.verdicts = np.select([when for when, _ in cases], [verdict for _, verdict in cases], pb.VERDICT_REACHED)

    def report(self, line: int, name: str, reasons: Reasons, down_cause: str) -> ToolReport:
        row, verdict = self._table[line], Verdict.ValueType(int(self.verdicts[line]))
        report = ToolReport(
            name=name,
            offered=int(self.offered[line]),
            chosen=int(self.chosen[line]),
            valid=int(self.valid[line]),
            permitted=int(self.permitted[line]),
            succeeded=int(self.succeeded[line]),
            verdict=verdict,
            advice=_ADVICE.get(verdict, "").format(name=name),
            calls=figures.call_figures(row, reasons),
            value=figures.value_score(row),
        )
        report.message = self._in_words(line, report, reasons, down_cause)
        return report

    def _in_words(self, line: int, report: ToolReport, reasons: Reasons, down_cause: str) -> str:
        row, calls = self._table[line], _counted(report.chosen, "call")
        match report.verdict:
            case pb.VERDICT_DISABLED:
                return "It is disabled."
            case pb.VERDICT_DOWN if self._unreachable[line]:
                return f"It is unreachable: {down_cause.rstrip('.')}." if down_cause else "It is unreachable."
            case pb.VERDICT_NEVER_OFFERED:
                return "No request was offered it, and nothing called it."
            case pb.VERDICT_NOT_CHOSEN:
                offers, first = _counted(report.offered, "time"), int(row[counts.DISPATCHES])
                return f"Offered {offers} ({first:,} as the first choice), but it had {calls}."
            case pb.VERDICT_REACHED:
                return f"{report.succeeded:,} of {calls} succeeded."
        _, what, statuses = _LOSSES[worst := self.losses[:, line].argmax()]
        causes = figures.causes(row, reasons, statuses)[:3]
        why = ", ".join(f"{cause.count:,} {cause.reason or enum_name(Status, cause.status)}" for cause in causes)
        return f"{int(self.losses[worst, line]):,} of {calls} {what}" + (f" ({why})." if why else ".")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
