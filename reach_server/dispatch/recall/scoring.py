"""From the evidence on each candidate to its rank, its score and the reason for both."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from reach_server.dispatch.recall import signals
from reach_server.dispatch.recall.index import Evidence
from reach_server.dispatch.recall.slots import Scores


@dataclass(frozen=True, slots=True)
class Weights:
    """Log odds for each unit of the signals of the same name."""

    defined: tuple[float, ...] = (14.5, 3.6, 0.8, 0.9, 9.7)
    taught: tuple[float, ...] = (17.6, 1.1, -2.6, -4.4)
    fit: tuple[float, ...] = (11.63, -0.76, -0.42, -0.58, 0.44, 0.41, 0.37, -0.49)


FITTED = Weights()

WHOLE_REQUEST = 2
"""The whole request counts as this many of its clauses."""

# In log odds, what one user's lessons can add to a tool or take from it: enough to settle a near tie.
_MOST_GAIN, _MOST_LOSS = 3.0, 1.0
_FOLLOWING = 3.0
_LINKED, _SEARCHES, _LEADERS = 0.5, 2.0, 5
_HALF_SCORE_AT = 1500
"""A tool this many times less likely than the best has half its score."""
_SHOWN = ("meaning", "words", "learned")


@dataclass(frozen=True, slots=True)
class Match:
    name: str
    score: float
    """From 0 to 1: the chance that some tool fits the request, lowered by how far this one trails the best."""
    share: float
    """The chance that this is the tool, if one of them is."""
    reason: str
    signals: dict[str, float]
    """Meaning, words and what was learned, each from 0 to 1."""


def rank(
    evidence: Evidence, limit: int, also: Collection[str], follows: Mapping[str, float], weights: Weights = FITTED
) -> list[Match]:
    names = [entry.tool.name for entry in evidence.entries]
    defined, taught = signals.defined(evidence), None
    odds = np.einsum("s,svc->vc", np.array(weights.defined, np.float32), defined)
    gain = np.zeros_like(odds)
    if evidence.trust.any():
        taught = signals.taught(evidence, defined)
        gain = np.einsum("s,svc->vc", np.array(weights.taught, np.float32), taught)
        gain = gain.clip(-_MOST_LOSS * evidence.trust, _MOST_GAIN * evidence.trust)
    odds += gain + np.array([_FOLLOWING * follows.get(name, 0) for name in names], np.float32)

    share = _pooled(odds)
    lent = _lent(evidence, share, odds)
    # A tool that only finds an id never passes the tool that needs it.
    standing = np.maximum(share, np.minimum(share + lent, 0.99 * share.max()))
    fit = np.dot(weights.fit, signals.fit(evidence, defined, taught))
    behind = (standing.max() / (standing + np.float64(1e-30)) - 1) / _HALF_SCORE_AT
    score = 1 / (1 + np.exp(-fit)) / (1 + np.sqrt(behind.clip(0)))

    def reason(at: int) -> str:
        """It quotes this request alone, never those that taught the tool."""
        reasons = [
            *_resemblances(evidence, at),
            "similar requests led to it" if gain[:, at].max() > 0.25 else "",
            "it often follows the previous tool" if names[at] in follows else "",
            "it finds an id that another candidate needs" if lent[at] > share[at] else "",
        ]
        return "; ".join(filter(None, reasons)) or "nothing in common"

    order = enumerate(np.argsort(-standing, kind="stable").tolist())
    kept = [at for place, at in order if place < limit or names[at] in also]
    best = np.stack([defined[0], defined[1] / 2, gain / (2 * _MOST_GAIN)]).max(axis=1).clip(0, 1).T.tolist()
    return [
        Match(names[at], float(score[at]), float(share[at]), reason(at), dict(zip(_SHOWN, best[at], strict=True)))
        for at in kept
    ]


def _pooled(odds: Scores) -> Scores:
    """Each view has one vote to spread, so the best tool for a short clause is not drowned by a long one."""
    votes = np.exp(odds - odds.max(axis=1, keepdims=True))
    votes /= votes.sum(axis=1, keepdims=True)
    votes[0] *= WHOLE_REQUEST
    share: Scores = votes.sum(axis=0) / votes.sum()
    return share


def _lent(evidence: Evidence, share: Scores, odds: Scores) -> Scores:
    """What the leaders pass on to the tools that can find the ids they need."""
    lent = np.zeros_like(share)
    if evidence.reading.gives_id:
        return lent
    links = [entry.links for entry in evidence.entries]
    for leader in np.argsort(-share, kind="stable")[:_LEADERS].tolist():
        needs = links[leader].needs
        if needs and (finders := [at for at, link in enumerate(links) if not needs.isdisjoint(link.yields)]):
            merit = 0.5 * odds[:, finders].max(axis=0) + [_SEARCHES * links[at].searches for at in finders]
            lent[finders] += _LINKED * share[leader] * _pooled(merit[None])
    return lent


def _resemblances(evidence: Evidence, at: int) -> list[str]:
    found = []
    vectors, nearest = evidence.reading.vectors, float(evidence.nearest[:, at].max())
    if vectors is not None and nearest > 0:
        summary = (vectors @ evidence.summaries[at]).max()
        found.append(
            f"similarity {nearest:.2f} to {'an alias or example' if nearest > summary + 1e-4 else 'its description'}"
        )
    weights = (evidence.matched[0, :, at] * evidence.asked.weights[0]).tolist()
    shared = sorted((-weight, word) for word, weight in zip(evidence.asked.words, weights, strict=True) if weight)
    # A Chinese character says little where a word holds it.
    if telling := [word for _, word in shared if len(word) > 1][:3]:
        found.append(f"shares {', '.join(telling)}")
    return found
