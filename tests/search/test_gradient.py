import numpy as np
import optax
import pytest

from tdray.search.base import Box, Tuning
from tdray.search.gradient import SECOND_MOMENT_DECAY, Gradient

BOX = Box(np.zeros(2), np.array([1.0, 10.0]), np.full(2, -50.0), np.full(2, 50.0))


def search(slope, score, **tuning):
    """The last state, and each generation's candidate."""
    method, path = Gradient(Tuning(**tuning), BOX), []
    state = method.start()
    for _ in range(method.tuning.generations):
        state, candidates = method.ask(state, None, slope)
        state, _ = method.tell(state, candidates, np.array([score(candidates[0])]))
        path.append(candidates[0])
    return state, np.array(path)


def test_its_steps_are_adams_under_a_cosine_schedule():
    def slope(point):
        return point - np.array([3, -20])

    _, path = search(slope, lambda point: 1.0, generations=6, steps=2)
    adam = optax.adam(optax.cosine_decay_schedule(0.3, 12), b2=SECOND_MOMENT_DECAY)
    scaled = np.zeros(2)
    memory = adam.init(scaled)
    for _ in range(10):
        step, memory = adam.update(slope(scaled * BOX.spread) * BOX.spread, memory)
        scaled = scaled + step
    assert path[0].tolist() == [0, 0]
    np.testing.assert_allclose(path[-1], scaled * BOX.spread, rtol=1e-4)


def test_it_stops_at_the_bounds():
    state, _ = search(lambda point: point - [3, -80], lambda point: 1.0)
    assert state["solution"] == pytest.approx([3, -50], abs=0.05)


@pytest.mark.parametrize("beyond", [np.nan, 1e4])
def test_it_comes_back_from_a_cliff_that_the_gradient_cannot_see(beyond):
    def score(point):
        return 10 - point[0] if point[0] < 2 else beyond

    state, path = search(lambda point: np.array([-1.0, 0]), score)
    assert path[:, 0].max() > 2
    assert 1.99 < state["solution"][0] < 2


def test_a_gradient_that_is_not_finite_leaves_the_state_finite():
    state, _ = search(lambda point: np.array([np.nan, np.inf]), lambda point: 1.0, generations=3)
    assert state["solution"].tolist() == [0, 0]
    assert all(np.isfinite(array).all() for array in state.values())


def test_it_can_leave_a_start_that_diverges():
    state, _ = search(lambda point: point - 5, lambda point: 1.0 if point[0] > 3 else np.nan)
    assert state["best"] == 1
    assert state["solution"] == pytest.approx([5, 5], abs=0.05)
