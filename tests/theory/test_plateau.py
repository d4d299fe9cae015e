import numpy as np
import pytest
from scipy import sparse

from tdray.tasks.chain import Chain
from tdray.tasks.states import States
from tdray.theory.dynamics import Dynamics
from tdray.theory.noise import exact_noise
from tdray.theory.plateau import (
    mean_stable_rate,
    plateau_noise,
    small_rate_covariance,
    stable_rate,
)
from tests.theory.oracles import AWKWARD, Enumeration, chain


@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize("case", AWKWARD)
def test_plateau_and_largest_stable_rate_against_powers_of_the_whole_recursion(case, batch_size):
    process, features = AWKWARD[case]
    dynamics, oracle = Dynamics(process, features, 0.7), Enumeration(process, features, 0.7)
    noise = exact_noise(dynamics)
    limit = stable_rate(dynamics, noise, batch_size)

    def radius(rate):
        return np.abs(np.linalg.eigvals(oracle.operator(rate, batch_size, oracle.noise("exact"))))

    assert radius(0.999 * limit).max() <= 1 + 1e-7 < radius(1.001 * limit).max()
    rates = limit * np.array([0.02, 0.5, 0.95])
    extra = plateau_noise(dynamics, noise, small_rate_covariance(dynamics), batch_size, rates)
    expected = [oracle.after(rate, batch_size, 2**17) for rate in rates]
    np.testing.assert_allclose(dynamics.floor_error + extra, expected, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("case", ["two cells", "sparse tabular", "termination and truncation"])
def test_the_small_rate_plateau_is_the_limit_of_the_exact_one(case):
    dynamics, oracle = Dynamics(*AWKWARD[case], 0.7), Enumeration(*AWKWARD[case], 0.7)
    extra = oracle.after(1e-3, 2, 2**23) - dynamics.floor_error
    unit = dynamics.spread(small_rate_covariance(dynamics))
    assert extra == pytest.approx(unit * 1e-3 / 2, rel=3e-3)


def test_one_state_worked_by_hand():
    dynamics = Dynamics(chain([[1]], [1]).process(4), np.array([[2.0]]), 0.5)  # A = 4 (1 - 0.5)
    assert mean_stable_rate(dynamics) == pytest.approx(1)
    assert stable_rate(dynamics, exact_noise(dynamics), 1) == pytest.approx(1)
    assert dynamics.spread(small_rate_covariance(dynamics)) == pytest.approx(0, abs=1e-20)


def test_with_short_episodes_no_rate_may_be_stable():
    process = chain([[0, 1], [0, 1]], [1, 0], [1, 0]).process(1)
    dynamics = Dynamics(process, np.array([[1.0], [2.0]]), 0.9)  # A = 1 - 0.9 * 2
    assert stable_rate(dynamics, exact_noise(dynamics), 1) == 0


def test_a_plateau_needs_no_stable_rate(monkeypatch):
    random = np.random.default_rng(0)
    transitions = sparse.csr_array(random.dirichlet(np.ones(8), 8))
    chain = Chain(States.numbered(8), transitions, random.normal(size=8), np.full(8, 1 / 8))
    dynamics = Dynamics(chain.process(10), np.eye(8), 0.9)
    noise, small = exact_noise(dynamics), small_rate_covariance(dynamics)
    limit = stable_rate(dynamics, noise, 1)
    calm, wild = plateau_noise(dynamics, noise, small, 1, [0.01 * limit, 1.05 * limit])
    assert np.isnan(wild)
    monkeypatch.setattr("tdray.theory.plateau.MAX_ITERATIONS", 4)
    assert np.isnan(stable_rate(dynamics, noise, 1))
    assert plateau_noise(dynamics, noise, small, 1, [0.01 * limit]) == pytest.approx([calm])
