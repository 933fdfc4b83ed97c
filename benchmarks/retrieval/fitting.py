"""Maximum likelihood by Newton's method. There are few enough weights to need nothing more."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reach_server.dispatch.recall.scoring import WHOLE_REQUEST
from reach_server.dispatch.recall.slots import Scores

_ROUNDS = 10


class Choice(NamedTuple):
    signals: Scores
    known: Scores | float
    """Log odds from weights that are not being fitted."""
    right: list[int]
    weight: float


def fit_choices(choices: Sequence[Choice]) -> tuple[float, ...]:
    """The weights under which the views' pooled votes best predict the right candidates."""
    weights = np.zeros(len(choices[0].signals))
    for _ in range(_ROUNDS):
        slope, curve = np.zeros_like(weights), np.zeros((len(weights), len(weights)))
        for signals, known, right, weight in choices:
            odds = np.tensordot(weights, signals, 1) + known
            votes = np.exp(odds - odds.max(axis=1, keepdims=True))
            votes /= votes.sum(axis=1, keepdims=True)
            credit = votes[:, right] + 1e-30
            credit[0] *= WHOLE_REQUEST
            credit *= weight / credit.sum(axis=0) / len(right)
            centred = signals - (signals * votes).sum(axis=2, keepdims=True)
            slope += (centred[:, :, right] * credit).sum(axis=(1, 2))
            spread = (centred * np.sqrt(votes * credit.sum(axis=1, keepdims=True))).reshape(len(weights), -1)
            curve += spread @ spread.T
        step = np.linalg.solve(curve, slope)
        weights += step / max(1, np.abs(step).max() / 4)  # Far from the optimum a full step overshoots.
    return tuple(weights.round(1).tolist())


def fit_odds(requests: Sequence[tuple[list[float], bool, float]]) -> tuple[float, ...]:
    """Logistic regression on signals, outcomes and the weight of each."""
    signals, outcomes, counts = (np.array(column, float) for column in zip(*requests, strict=True))
    weights = np.zeros(signals.shape[1])
    for _ in range(_ROUNDS):
        chance = 1 / (1 + np.exp(-signals @ weights))
        curve = (signals.T * (counts * chance * (1 - chance))) @ signals
        # With a suite left out, a signal may never vary.
        weights += np.linalg.lstsq(curve, signals.T @ (counts * (outcomes - chance)))[0]
    return tuple(weights.round(2).tolist())
