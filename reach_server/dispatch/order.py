"""The order in which candidates are offered, how many, and whether one is clear."""

from collections.abc import Set

from agent_reach.v1.dispatch_pb2 import LAYER_RECALL
from reach_server.dispatch.candidate import Candidate
from reach_server.dispatch.inquiry import Inquiry

_CLEAR_SHARE = 0.6
# A tool with this much of the best one's share is in the running, and the wording of the request may favour it.
_IN_THE_RUNNING = 0.1


def arrange(inquiry: Inquiry, fitting: list[Candidate], unreachable: Set[str]) -> list[Candidate]:
    """Demotion reorders the best `top_k`, and hides none of them while there is room for another."""
    for candidate in fitting:
        candidate.unreachable = candidate.tool.name in unreachable
    chosen = fitting[: inquiry.top_k]
    if chosen and (better := min(fitting, key=_demotion)) and _demotion(better) < min(map(_demotion, chosen)):
        chosen[-1] = better
    chosen.sort(key=lambda candidate: (_demotion(candidate), not _commanded(inquiry, candidate, fitting[0])))
    return chosen


def _demotion(candidate: Candidate) -> int:
    """A tool whose level is not declared keeps its rank."""
    return 2 * (candidate.withheld and bool(candidate.tool.level)) + candidate.unreachable


def _commanded(inquiry: Inquiry, candidate: Candidate, best: Candidate) -> bool:
    """The refund policy is as near to "refund my order" as the refund is, but only one of them was asked for."""
    return (
        candidate.requested
        and inquiry.policy.readonly_guard
        and not inquiry.intent().asks
        and not candidate.tool.is_agent
        and best.layer == LAYER_RECALL
        and candidate.share >= _IN_THE_RUNNING * best.share
    )


def within_budget(candidates: list[Candidate], max_bytes: int) -> list[Candidate]:
    """The worst go first. One that could not fit even alone does not take the others with it."""
    if not max_bytes:
        return candidates
    kept = [candidate for candidate in candidates if candidate.tool.prompt_bytes <= max_bytes]
    while sum(candidate.tool.prompt_bytes for candidate in kept) > max_bytes:
        kept.pop()
    return kept


def clear_choice(inquiry: Inquiry, offered: list[Candidate], fitting: list[Candidate]) -> Candidate | None:
    """The first that the guard lets by, if it has no serious rival. Being next in line is not enough."""
    first = next((candidate for candidate in offered if not candidate.withheld), None)
    if first is None or first.unreachable:
        return None
    rivals = [other for other in fitting if other is not first]
    if first.layer != LAYER_RECALL:
        return None if any(other.layer == first.layer and not other.withheld for other in rivals) else first
    if first.share >= _IN_THE_RUNNING * fitting[0].share:
        # A question is not for a write, and a command is not for a read.
        if _commanded(inquiry, first, fitting[0]):
            rivals = [other for other in rivals if other.requested]
        elif any(other.withheld for other in rivals) and inquiry.intent().only_asks:
            rivals = [other for other in rivals if not other.withheld]
    contested = first.share + sum(other.share for other in rivals)
    fits = first.score >= inquiry.policy.min_score  # A caller that asks for weaker candidates gets no weaker selection.
    return first if fits and first.share >= _CLEAR_SHARE * contested > 0 else None
