import numpy as np
import pytest

from reach_server.dispatch.recall.slots import best


@pytest.mark.parametrize("size", [1, 7, 319, 320, 321, 5000])
@pytest.mark.parametrize("positive_share", [0, 0.005, 0.5, 1])
def test_the_best_are_those_that_a_full_sort_gives(size, positive_share):
    chance = np.random.default_rng(size)
    scores = ((chance.permutation(size) + 1) * (chance.random(size) < positive_share)).astype(np.float32)
    assert set(best(scores, 20)) == {at for at in np.argsort(-scores)[:20] if scores[at]}


def test_ties_stay_in_or_out_together():
    assert best(np.array([1, 2, 2, 3, 2], np.float32), 2).tolist() == [1, 2, 3, 4]
    assert best(np.array([2] * 100 + [3], np.float32), 2).tolist() == [100]
