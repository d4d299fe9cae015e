import numpy as np
import pytest

from tdray.search.base import Box, Tuning
from tdray.search.random import RandomSearch


def test_it_keeps_the_best_of_all_and_never_adapts():
    method = RandomSearch(Tuning(population=200), Box(*np.array([[0.0], [1.0], [-9.0], [9.0]])))
    state, rng, seen = method.start(), np.random.default_rng(0), []
    for _ in range(10):
        state, candidates = method.ask(state, rng, None)
        scores = np.where(candidates[:, 0] > 2, np.nan, -candidates[:, 0])
        state, _ = method.tell(state, candidates, scores)
        seen += candidates[:, 0].tolist()
    assert state["solution"] == [max(value for value in seen if value <= 2)]
    assert (np.mean(seen), np.std(seen)) == pytest.approx((0, 1), abs=0.1)
