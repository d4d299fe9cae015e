import numpy as np
import pytest

from tdray.analysis.remapping import expected
from tdray.analysis.remapping.expected import Forecaster, stable_rate
from tdray.tasks.arena import Arena
from tdray.tasks.gridworld import Gridworld
from tdray.theory.curves import predict_curves
from tdray.theory.dynamics import Dynamics
from tdray.theory.noise import exact_noise

FRACTIONS = np.array([0.05, 0.3, 0.7])


@pytest.fixture(scope="module")
def process():
    task = Gridworld(rewards=[(15, 25), (45, 35)], policy="goal_seeking")
    return task.build(Arena(x=(0, 60), y=(0, 60), bin=6)).process(40)


def fields(process, count):
    """[2 sets, state, feature]"""
    centres = np.random.default_rng(count).uniform(0, 60, (2, 1, count, 2))
    return np.exp(-np.square(process.states.coordinates[:, None] - centres).sum(-1) / 200)


def exact(forecaster, features, rates):
    dynamics = Dynamics(forecaster.process, features, forecaster.discount)
    return predict_curves(dynamics, rates, forecaster.records, noise=exact_noise(dynamics))


@pytest.mark.parametrize("count", [3, 40])
def test_the_mean_part_is_exact_and_the_area_is_close(process, count):
    forecaster, features = Forecaster(process, 0.9, 100, 0), fields(process, count)
    ours = forecaster.curves(features, FRACTIONS[:2])
    for number in range(2):
        true = exact(forecaster, features[number], ours.rates[number])
        np.testing.assert_allclose(ours.mean[number], true.mean_error, rtol=1e-6)
        area = forecaster.area(ours.total[number])
        np.testing.assert_allclose(area, forecaster.area(true.value_error), rtol=0.04)


@pytest.mark.parametrize(("discount", "updates"), [(0.9, 200), (0.999, 30)])
def test_many_cells_in_single_precision_follow_the_exact_mean_weights(discount, updates):
    task = Gridworld(rewards=[(15, 25), (45, 35)], policy="goal_seeking")
    process = task.build(Arena(x=(0, 60), y=(0, 60), bin=3)).process(40)
    features = fields(process, 150) ** 4
    features *= np.random.default_rng(0).lognormal(0, 0.3, features.shape)
    forecaster = Forecaster(process, discount, updates, 0)
    ours = forecaster.curves(features.astype(np.float32), FRACTIONS)
    dynamics = Dynamics(process, features[0], discount)
    true = predict_curves(dynamics, ours.rates[0], forecaster.records).mean_error
    np.testing.assert_allclose(ours.mean[0], true, rtol=1e-4)


@pytest.mark.parametrize("count", [3, 40])
def test_the_floor_is_the_theorys_with_silent_and_twin_features_too(process, count):
    features = fields(process, count) ** 3
    padded = np.concatenate([features, features, 0 * features], axis=2)
    true = [Dynamics(process, each, 0.9).floor_error for each in features]
    np.testing.assert_allclose(Forecaster(process, 0.9, 100, 0).floors(padded), true, rtol=1e-4)


def test_the_noise_part_converges_on_the_exact_one(process, monkeypatch):
    monkeypatch.setattr(expected, "POOL", 3000)
    monkeypatch.setattr(expected, "RUNS", 400)
    forecaster, features = Forecaster(process, 0.9, 100, 0), fields(process, 5)
    ours = forecaster.curves(features, FRACTIONS)
    true = exact(forecaster, features[0], ours.rates[0])
    noise = forecaster.area(ours.noise[0])
    np.testing.assert_allclose(noise, forecaster.area(true.noise_error), rtol=0.08)


def test_the_stable_rate_of_one_weight_solves_its_quadratic():
    slopes = np.array([-1.0, -3.0])
    (rate,) = stable_rate(slopes.reshape(2, 1, 1, 1), updates=50)
    assert np.mean((1 + rate * slopes) ** 2) == pytest.approx(1 + 1 / 50)


def test_the_stable_rate_is_where_the_worst_direction_starts_to_grow():
    slopes = np.random.default_rng(0).normal(size=(30, 1, 6, 6)) - 2 * np.eye(6)
    steps = np.eye(6) + stable_rate(slopes, updates=200) * slopes[:, 0]
    growth = np.linalg.eigvalsh((steps @ steps.swapaxes(1, 2)).mean(axis=0))[-1]
    assert growth == pytest.approx(1 + 1 / 200, abs=1e-6)


def test_silent_and_twin_features_change_nothing(process):
    forecaster, features = Forecaster(process, 0.9, 100, 0), fields(process, 4)
    padded = np.concatenate([features, features, 0 * features], axis=2)
    plain, more = (forecaster.curves(each, FRACTIONS) for each in (features, padded))
    np.testing.assert_allclose(more.total, plain.total, rtol=1e-4)


def test_features_that_are_all_silent_learn_nothing(process):
    forecaster = Forecaster(process, 0.9, 100, 0)
    curves = forecaster.curves(0 * fields(process, 4), FRACTIONS)
    np.testing.assert_allclose(curves.total, process.visits @ process.true_value(0.9) ** 2)
