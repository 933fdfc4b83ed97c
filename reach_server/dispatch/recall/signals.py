"""The measures that ranking and scoring weigh. benchmarks/retrieval/tune.py fits the weights."""

import math

import numpy as np

from reach_server.dispatch.recall.entry import ENGLISH
from reach_server.dispatch.recall.index import Evidence
from reach_server.dispatch.recall.slots import Scores

# Past this, a family of look-alike tools would crowd out a lone tool that fits better.
_MOST_COMPANY = 0.3
# Past requests resemble a new one more than a description does, whether or not it wants their tool.
_TAUGHT_HEAD_START = 0.2


def defined(evidence: Evidence) -> Scores:
    """From definitions. By signal (meaning, words, name, word pairs, company), view and candidate."""
    weights, (matched, in_name, paired) = evidence.asked.weights, evidence.matched
    signals = np.empty((5, *evidence.nearest.shape), np.float32)
    signals[1] = words = weights @ matched
    # Words stand in for a vector that the encoder could not give.
    signals[0] = np.where(np.isnan(evidence.nearest), np.minimum(0.5 * words, 0.6), evidence.nearest)
    signals[2] = np.sign(weights) @ in_name
    signals[3] = weights @ paired
    # A tool that resembles the other candidates is on the request's subject; a lone one is often a chance match.
    summaries = evidence.summaries
    company = (np.einsum("ij,j->i", summaries, summaries.sum(axis=0)) - 1) / max(len(summaries) - 1, 1)
    signals[4] = company.clip(0, _MOST_COMPANY)
    return signals


def taught(evidence: Evidence, defined: Scores) -> Scores:
    """From lessons. By signal (meaning gained, words, defined words, having many), view and candidate."""
    gained = np.nan_to_num(evidence.taught - defined[0])
    trust = evidence.trust / (evidence.trust + 1)
    # The more lessons, the nearer their centre lies to every request: the last signal lets the fit charge for that.
    signals = np.stack([gained, evidence.taught_words, defined[1], np.broadcast_to(trust**4, gained.shape)])
    trusted: Scores = signals * trust
    return trusted


def fit(evidence: Evidence, defined: Scores, taught: Scores | None) -> list[float]:
    """Whether any tool fits: closeness, then what says how close is close enough, then a constant."""
    closeness = defined[0] + 0.15 * defined[1]
    if taught is not None:
        closeness += taught[0] + 0.1 * (taught[1] - taught[2]) - _TAUGHT_HEAD_START * taught[3]
    reading, nearest = evidence.reading, evidence.entries[int(closeness[0].argmax())]
    words = len(reading.words[0]) / (1 if reading.english else 2)
    size, length = math.log(min(max(evidence.tools, 8), 100)), math.log(min(max(words, 4), 30) / 4)
    return [
        # What is only filler or punctuation lies near one tool or another by accident.
        float(closeness[0].max() + closeness.max()) / (2 if words else 4),
        # The more tools and the more words, the nearer the nearest tool is by chance alone.
        size,
        length,
        length * (math.log(100) - size),
        reading.pleads,
        # No words can be shared then.
        nearest.english != reading.english,
        # Its cosines run lower.
        reading.encoder == ENGLISH,
        1,
    ]
