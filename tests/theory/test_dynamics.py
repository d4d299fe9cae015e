import numpy as np
import pytest
from scipy import linalg, sparse

from tdray.tasks.arena import Arena
from tdray.tasks.gridworld import Gridworld
from tdray.theory.dynamics import Dynamics
from tdray.theory.lyapunov import Schur
from tdray.theory.plateau import small_rate_covariance
from tests.theory.oracles import AWKWARD, Enumeration, chain


@pytest.mark.parametrize("case", AWKWARD)
def test_floor_and_best_fit(case):
    dynamics, oracle = Dynamics(*AWKWARD[case], 0.7), Enumeration(*AWKWARD[case], 0.7)
    step = np.eye(len(oracle.mean) + 1) + 0.2 * np.pad(oracle.mean, [(0, 1), (0, 0)])
    settled = np.linalg.matrix_power(step, 2**17)[:-1, -1]
    root = np.sqrt(oracle.visits)
    best = np.linalg.lstsq(root[:, None] * oracle.features, root * oracle.true_value)[0]
    assert dynamics.floor_error == pytest.approx(oracle.error(settled), rel=1e-8, abs=1e-14)
    assert dynamics.best_fit_error == pytest.approx(oracle.error(best), rel=1e-8, abs=1e-14)
    assert dynamics.size == np.linalg.matrix_rank(oracle.features[oracle.visits > 0])


def test_a_singular_mean_update_has_no_fixed_point():
    process = chain([[0, 1], [0, 1]], [1, 0], [1, 0]).process(1)
    assert Dynamics(process, np.array([[1.0], [2.0]]), 0.5).floor_error is None


def test_thousands_of_sparse_features_with_twins_stay_sparse():
    process = Gridworld(rewards=[(5, 5)]).build(Arena(x=(0, 100), y=(0, 100), bin=1)).process(20)
    pooled = sparse.csr_array((np.ones(10_000), (np.arange(10_000), np.arange(10_000) // 4)))
    twinned = Dynamics(process, sparse.hstack([pooled, 2 * pooled], format="csr"), 0.9)
    single = Dynamics(process, pooled, 0.9)
    assert sparse.issparse(twinned.A)
    assert 0 < single.best_fit_error < single.floor_error
    assert twinned.floor_error == pytest.approx(single.floor_error, rel=1e-9)
    assert twinned.best_fit_error == pytest.approx(single.best_fit_error, rel=1e-9)


def test_blocked_schur_solvers_equal_scipy():
    rng = np.random.default_rng(0)
    matrix, target = rng.normal(size=(211, 211)) + 20 * np.eye(211), rng.normal(size=(211, 211))
    target, shifted, schur = target + target.T, matrix + 1.5 * np.eye(211), Schur(matrix)
    expected = linalg.solve_continuous_lyapunov(shifted, target)
    np.testing.assert_allclose(schur.lyapunov(target, 3.0), expected, atol=1e-12)
    np.testing.assert_allclose(shifted @ schur.solve(target[0], 1.5), target[0], atol=1e-12)


def test_blocks_of_rows_give_what_the_whole_matrix_does(monkeypatch):
    process = Gridworld(rewards=[(5, 5)]).build(Arena(x=(0, 50), y=(0, 50), bin=1)).process(5)
    features = np.random.default_rng(0).random((2500, 4))[:, [0, 1, 2, 3, 3]]

    def numbers():
        dynamics = Dynamics(process, features, 0.9)
        noise = dynamics.spread(small_rate_covariance(dynamics))
        return dynamics.floor_error, dynamics.error(dynamics.fixed_point[None])[0], noise

    whole = numbers()
    monkeypatch.setattr("tdray.core.arrays.BLOCK_ENTRIES", 100)
    monkeypatch.setattr("tdray.theory.chain_moments.BLOCK_ENTRIES", 100)
    np.testing.assert_allclose(numbers(), whole, rtol=1e-9)


@pytest.mark.parametrize("case", ["termination and truncation", "two cells"])
def test_scales_are_moments_of_td_errors_and_returns(case):
    process = AWKWARD[case][0]
    oracle = Enumeration(process, np.eye(len(process.states)), 0.7)
    errors = oracle.d @ np.append(oracle.true_value, 1)
    steps = oracle.chances @ oracle.psi.sum(axis=(1, 2))
    scales = process.scales(0.7)
    assert scales.td_error_power == pytest.approx(oracle.chances @ (errors**2).sum(axis=1) / steps)
    assert scales.value_power == pytest.approx(oracle.error(np.zeros(len(process.states))))
    if case == "two cells":
        paths, rewards, _ = process.chain.process(40).sample(0, 0, 20_000)
        returns = rewards @ 0.7 ** np.arange(40)
        weights = (process.visits / process.chain.start)[paths[:, 0]]
        assert scales.return_power == pytest.approx(np.average(returns**2, weights=weights), 0.05)
        assert scales.return_variance == pytest.approx(np.cov(returns, aweights=weights), 0.05)
