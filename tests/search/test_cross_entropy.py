import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdray.search.base import Box, Tuning
from tdray.search.cross_entropy import CrossEntropy

BOX = Box(*np.array([[0.0], [3.0], [-10.0], [10.0]]))


def tell(candidates, scores, **tuning):
    method = CrossEntropy(Tuning(**tuning), BOX)
    return method.tell(method.start(), np.array(candidates, float)[:, None], np.array(scores))


def test_elites_at_0_and_2_give_mean_1_and_variance_1():
    state, elite = tell([0, 9, 2], [1.0, 5.0, 2.0], elites=2, smoothing=1)
    assert (state["solution"], state["spread"] ** 2) == ([1], [1])
    assert elite.tolist() == [True, False, True]


def test_smoothing_blends_the_variance_but_not_the_mean():
    state, _ = tell([0, 9, 2], [1.0, 5.0, 2.0], elites=2, smoothing=0.25)
    assert state["solution"] == [1]
    assert state["spread"] ** 2 == pytest.approx(0.75 * 9 + 0.25 * 1)


@pytest.mark.parametrize("mark", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("diverged", "elites"), [(3, [3, 4, 5, 6, 7]), (17, [17, 18, 19])])
def test_diverged_candidates_are_never_elites(diverged, elites, mark):
    scores = np.where(np.arange(20) < diverged, mark, np.arange(20))
    state, elite = tell(np.arange(20), scores)
    assert np.flatnonzero(elite).tolist() == elites
    assert state["solution"] == [np.mean(elites)]


def test_a_generation_that_diverges_whole_changes_nothing():
    state, elite = tell(np.arange(20), np.full(20, np.nan))
    assert (state["solution"], state["spread"], elite.any()) == ([0], [3], False)


def test_one_elite_is_finite():
    state, _ = tell([4, 5], [1.0, 2.0], elites=1, smoothing=1)
    assert (state["solution"], state["spread"]) == ([4], [0])


@given(st.floats(-30, 30), st.integers(0, 100))
def test_it_finds_the_minimum_within_the_bounds(target, seed):
    method, rng = CrossEntropy(Tuning(), BOX), np.random.default_rng(seed)
    state = method.start()
    for _ in range(60):
        state, candidates = method.ask(state, rng, None)
        assert np.abs(candidates).max() <= 10
        state, _ = method.tell(state, candidates, (candidates[:, 0] - target) ** 2)
    assert state["solution"] == pytest.approx(np.clip(target, -10, 10), abs=0.2)
