"""From the evidence on each candidate to its rank, its score and the reason for both."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from reach_server.dispatch.recall.index import Evidence
from reach_server.dispatch.recall.slots import Scores


@dataclass(frozen=True, slots=True)
class Match:
    name: str
    score: float
    """How well it fits the request, from 0 to 1."""
    share: float
    """The chance that it is the best of the candidates."""
    reason: str


def strengths(evidence: Evidence, learned: bool) -> Scores:
    words, name, _, pairs, _ = evidence.asked.weights @ evidence.matched
    meaning = np.where(np.isnan(evidence.nearest), np.minimum(0.5 * words, 0.6), evidence.nearest)
    strength: Scores = meaning + 0.25 * words + 0.1 * name + 0.08 * pairs
    if learned:
        trust = np.array([entry.taught / (entry.taught + 2) for entry in evidence.entries])
        strength += trust * np.nan_to_num(evidence.taught - meaning).clip(0, 0.5)
    return np.where(evidence.not_for > meaning, -1, strength)


def rank(
    evidence: Evidence, limit: int, also: Collection[str], learned: bool, follows: Mapping[str, float]
) -> list[Match]:
    names = [entry.tool.name for entry in evidence.entries]
    strength = strengths(evidence, learned) + [0.1 * follows.get(name, 0) for name in names]
    odds = np.exp((strength - strength.max(axis=1, keepdims=True)) / 0.05)
    odds /= odds.sum(axis=1, keepdims=True)
    odds[0] *= 3
    share = odds.sum(axis=0) / odds.sum()
    score = (share / share.max()) ** 0.08 / (1 + np.exp(-8 * (strength.max() - 0.45)))
    order = np.argsort(-share, kind="stable").tolist()
    kept = [at for place, at in enumerate(order) if (place < limit or names[at] in also) and strength[0, at] > -0.9]
    return [Match(names[at], float(score[at]), float(share[at]), _reason(evidence, at)) for at in kept]


def _reason(evidence: Evidence, at: int) -> str:
    """It quotes the request alone, never what taught the tool."""
    reasons = []
    nearest = evidence.nearest[:, at].max()
    if not np.isnan(nearest):
        source = "an alias or example" if nearest > evidence.summary[:, at].max() else "its description"
        reasons.append(f"similarity {nearest:.2f} to {source}")
    weights = evidence.matched[0, :, at] * evidence.asked.weights[0]
    if shared := [evidence.asked.words[word] for word in np.argsort(-weights)[:3].tolist() if weights[word] > 0]:
        reasons.append(f"shares {', '.join(shared)}")
    return "; ".join(reasons) or "asked for by name"
