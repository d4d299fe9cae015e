import numpy as np
import pytest
from scipy import sparse

from tdray.tasks import linear
from tdray.tasks.arena import Arena
from tdray.tasks.base import solve_values
from tdray.tasks.chain import Chain
from tdray.tasks.gridworld import Gridworld
from tdray.tasks.states import States
from tdray.theory.curves import predict_curves
from tdray.theory.dynamics import Dynamics


def mixed_chain(count, links=3):
    random = np.random.default_rng(0)
    moves = np.repeat(np.arange(count), links), random.integers(count, size=count * links)
    chances = random.dirichlet(np.ones(links), count).ravel()
    transitions = sparse.csr_array((chances, moves), shape=(count, count))
    rewards, start = random.normal(size=count), np.full(count, 1 / count)
    return Chain(States.numbered(count), transitions, rewards, start)


@pytest.mark.parametrize("discount", [0.1, 0.9, 0.999, 1 - 1e-9])
def test_a_well_mixed_chain_is_solved_without_factors(monkeypatch, discount):
    monkeypatch.setattr(linear, "splu", None)
    chain = mixed_chain(1500)
    expected = np.linalg.solve(np.eye(1500) - discount * chain.transitions, chain.rewards)
    found = solve_values(chain.transitions, chain.rewards, discount)
    np.testing.assert_allclose(found, expected, atol=1e-13 / (1 - discount) * abs(expected).max())


def test_so_are_its_floor_and_its_mean_curve(monkeypatch):
    process, table = mixed_chain(1500).process(20), sparse.eye_array(1500, format="csr")
    with monkeypatch.context() as patch:
        patch.setattr(linear, "splu", lambda matrix, splu=linear.splu: splu(diagonal(matrix)))
        dynamics = Dynamics(process, table, 0.9)
        assert dynamics.floor_error < 1e-20 > dynamics.best_fit_error
        found = predict_curves(dynamics, 1.0, [3000]).mean_error[0, 0]
    values, flow = np.zeros(1500), process.flow
    for _ in range(3000):
        values += flow.reward + 0.9 * (flow.moves @ values) - flow.occupancy * values
    assert found == pytest.approx(process.visits @ (values - process.true_value(0.9)) ** 2, 1e-4)


def diagonal(matrix):
    assert matrix.nnz == matrix.shape[0]
    return matrix


def test_a_plane_that_iteration_would_crawl_over_is_factored():
    chain = Gridworld(rewards=[(1, 1)]).build(Arena(x=(0, 100), y=(0, 100), bin=1))
    values = solve_values(chain.transitions, chain.rewards, 0.99999)
    bellman = chain.rewards + 0.99999 * (chain.transitions @ values)
    np.testing.assert_allclose(values, bellman, rtol=1e-13)


def test_a_one_way_loop_with_shortcuts_is_solved():
    """Iteration learns one step of a long way round at a time."""
    chain = mixed_chain(1500)
    rare = sparse.diags_array(1e-3 * (np.arange(1500) % 2))
    onward = sparse.csr_array(np.roll(np.eye(1500), 1, axis=1))
    transitions = onward + rare @ (chain.transitions - onward)
    expected = np.linalg.solve(np.eye(1500) - 0.999 * transitions, chain.rewards)
    np.testing.assert_allclose(solve_values(transitions, chain.rewards, 0.999), expected, atol=1e-9)
