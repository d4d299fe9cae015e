import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdray.features.place import Place
from tdray.tasks.arena import Arena
from tdray.tasks.gridworld import Gridworld
from tdray.theory import chain_moments, episode_moments, noise, strides
from tdray.theory.curves import predict_curves
from tdray.theory.dynamics import Dynamics
from tdray.theory.noise import exact_noise, gaussian_noise
from tdray.theory.plateau import stable_rate
from tests.theory.oracles import AWKWARD, Enumeration, chain, loop, random_chain

ARENA = Arena(x=(0, 8), y=(0, 8), bin=1)
NOISES = {"exact": exact_noise, "gaussian": gaussian_noise}


@pytest.mark.parametrize(("decay", "batch_size", "updates"), [(0, 1, 4), (0.6, 1, 4), (0.3, 2, 2)])
def test_mean_and_exact_equal_the_sum_over_every_sequence_of_episodes(decay, batch_size, updates):
    task = chain([[0.2, 0.8, 0], [0, 0.3, 0.7], [0.6, 0.1, 0.3]], [1, 0, -2], [0.5, 0.3, 0.2])
    process, features = task.process(2), np.array([[1, 0.2], [0.5, 1], [-0.3, 0.8]])
    mean, exact = Enumeration(process, features, 0.8).histories(0.7, decay, batch_size, updates)
    dynamics, record = Dynamics(process, features, 0.8), range(updates + 1)
    alone = predict_curves(dynamics, 0.7, record, decay)
    noisy = predict_curves(dynamics, 0.7, record, decay, batch_size, exact_noise(dynamics))
    assert exact[-1] > 1.01 * mean[-1]
    np.testing.assert_allclose(alone.value_error[0], mean, rtol=1e-12)
    np.testing.assert_allclose(noisy.mean_error[0], mean, rtol=1e-12)
    np.testing.assert_allclose(noisy.value_error[0], exact, rtol=1e-12)


@pytest.mark.parametrize("model", NOISES)
@pytest.mark.parametrize("form", ["table", "factored"])
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_features_and_chains(case, form, model, monkeypatch):
    monkeypatch.setattr(noise, "prefers_moves", lambda *_: form == "factored")
    if form == "factored":
        monkeypatch.setattr(noise, "MAX_TABLE_FEATURES", 0)
        monkeypatch.setattr(chain_moments, "WIDTH", 3)
        for module in (chain_moments, episode_moments):
            monkeypatch.setattr(module, "MOVE_BLOCK", 3)
    process, features = AWKWARD[case]
    dynamics, oracle = Dynamics(process, features, 0.7), Enumeration(process, features, 0.7)
    settings = [(0.3, 0, 1), (0.6, 0.5, 3)]
    rates, decays, batches = zip(*settings, strict=True)
    curves = predict_curves(dynamics, rates, range(41), decays, batches, NOISES[model](dynamics))
    expected = [oracle.curve(*setting, 40, model) for setting in settings]
    np.testing.assert_allclose(curves.value_error, expected, rtol=1e-10)


@given(st.integers(0, 1000), st.integers(1, 6), st.integers(1, 4), st.booleans())
def test_random_chains(seed, count, length, sparse_in_slices):
    process = random_chain(seed).process(length)
    features = np.random.default_rng(seed).normal(size=(4, count))
    dynamics, oracle = Dynamics(process, features, 0.9), Enumeration(process, features, 0.9)
    with pytest.MonkeyPatch.context() as patch:
        if sparse_in_slices:
            patch.setattr("tdray.theory.mean_update.DENSE_SHARE", 1)
            patch.setattr(chain_moments, "WIDTH", 2)
        for model, build in NOISES.items():
            curves = predict_curves(dynamics, 0.05, range(11), noise=build(dynamics))
            expected = oracle.curve(0.05, 0, 1, 10, model)
            np.testing.assert_allclose(curves.value_error[0], expected, rtol=1e-8)


@pytest.mark.parametrize("case", ["twin cells", "complex eigenvalues", "termination, sparse"])
def test_strides_follow_ten_million_updates(case):
    process, features = AWKWARD[case]
    dynamics, oracle = Dynamics(process, features, 0.95), Enumeration(process, features, 0.95)
    rates, record = [1e-5, 1e-3, 0.3], np.geomspace(1, 1e7, 40).astype(int)
    curves = predict_curves(dynamics, rates, record, noise=exact_noise(dynamics))
    expected = [[oracle.after(rate, 1, update) for update in record] for rate in rates]
    np.testing.assert_allclose(curves.value_error, expected, rtol=1e-4)


@pytest.mark.slow
def test_strides_follow_decay_and_a_slowly_damped_oscillation(monkeypatch):
    dynamics = Dynamics(loop(12, slip=0.02).process(12), np.eye(12), 0.995)
    arguments = dynamics, [0.05, 1.0, 2.0], range(0, 12_001, 500), [0, 0.4, 1], 1
    strided = predict_curves(*arguments, exact_noise(dynamics))
    monkeypatch.setattr(strides, "SINGLE_STEPS", np.inf)
    stepped = predict_curves(*arguments, exact_noise(dynamics))
    assert (strided.value_error != stepped.value_error).any()
    np.testing.assert_allclose(strided, stepped, rtol=1e-4)


def test_a_diverging_learner_becomes_infinite_and_leaves_the_others_alone():
    dynamics = Dynamics(*AWKWARD["sparse tabular"], 0.9)
    record, shake = [0, 1, 100, 100_000], exact_noise(dynamics)
    together = predict_curves(dynamics, [0.1, 4.0, 1e30], record, noise=shake).value_error
    alone = predict_curves(dynamics, 0.1, record, noise=shake).value_error
    np.testing.assert_allclose(together[0], alone[0], rtol=1e-5)
    assert np.isfinite(together[:, 0]).all()
    assert np.isposinf(together[1:, -1]).all()
    assert np.isposinf(predict_curves(dynamics, 1e3, [10**9], noise=shake).value_error).all()


def test_strides_stay_few_with_weak_modes_at_the_edge_of_stability():
    process = Gridworld(rewards=[(2, 2)], policy="goal_seeking").build(ARENA).process(10)
    dynamics = Dynamics(process, Place(count=14, width=20).matrix(process.states), 0.9)
    shake, calls = exact_noise(dynamics), []
    rate = 0.97 * stable_rate(dynamics, shake, 1)
    curves = predict_curves(dynamics, rate, [10**7], noise=lambda w: calls.append(1) or shake(w))
    assert np.isfinite(curves.value_error).all()
    assert len(calls) < 4000


def test_features_that_are_all_silent_learn_nothing():
    dynamics = Dynamics(random_chain(0).process(5), np.zeros((4, 3)), 0.9)
    curves = predict_curves(dynamics, [1, 2], [0, 10])
    assert (curves.value_error == dynamics.initial_error).all()
    assert dynamics.floor_error == dynamics.best_fit_error == dynamics.initial_error


def test_without_rewards_the_error_stays_zero():
    dynamics = Dynamics(chain(np.eye(2), [0, 0]).process(3), np.eye(2), 0.9)
    curves = predict_curves(dynamics, 0.1, [0, 10**6], noise=exact_noise(dynamics))
    assert (curves.value_error == 0).all()
