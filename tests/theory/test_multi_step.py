"""The theory of TD(lambda) and n-step TD, of other starts and of phases, against enumeration."""

import numpy as np
import pytest

import tdray
from tdray.td.grid import TDSetting
from tdray.theory import noise
from tdray.theory.solver import Solver
from tests.theory.oracles import AWKWARD, Enumeration, episodic, random_chain

pytestmark = pytest.mark.filterwarnings("ignore:.*cut off")
RULES = [{"trace_decay": 0.5}, {"trace_decay": 1.0}, {"n_step": 2}, {"n_step": 3}]
MATRIX = np.random.default_rng(0).random((4, 2))
CASES = AWKWARD | {
    "longer": (random_chain(3).process(5), MATRIX),
    "longer, ending": (episodic(length=4), MATRIX),
}


@pytest.mark.parametrize("rule", RULES, ids=str)
@pytest.mark.parametrize("case", CASES)
def test_every_model_is_the_enumeration(case, rule):
    process, features = CASES[case]
    point = TDSetting(0.3, 0.1, 2, 0.8, process.episode_length, 20, **rule)
    solver, oracle = Solver(process, features, point), Enumeration(process, features, 0.8, **rule)
    for model in noise.MODELS:
        expected = oracle.curve(0.3, 0.1, np.inf if model == "mean" else 2, 20, model)
        found = solver.curves(model, [point], np.arange(21)).value_error[0]
        np.testing.assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_the_curve_is_the_mean_over_every_sequence_of_episodes(rule):
    process = random_chain(0, count=2).process(4)
    features, point = MATRIX[:2], TDSetting(0.7, 0, 1, 0.9, 4, 3, **rule)
    expected = Enumeration(process, features, 0.9, **rule).histories(0.7, 0, 1, 3)[1]
    found = Solver(process, features, point).curves("exact", [point], np.arange(4))
    np.testing.assert_allclose(found.value_error[0], expected, rtol=1e-10)


@pytest.mark.parametrize("rule", [{}, *RULES[::3]], ids=str)
@pytest.mark.parametrize("case", ["longer", "longer, ending", "termination and truncation"])
def test_the_plateau_and_the_stable_rate_are_the_enumerations(case, rule):
    process, features = CASES[case]
    point = TDSetting(0.2, 0, 2, 0.8, process.episode_length, 1, **rule)
    found = Solver(process, features, point).plateaus("exact", [point])
    oracle = Enumeration(process, features, 0.8, **rule)
    assert found.predicted_error[0] == pytest.approx(oracle.after(0.2, 2, 2**20), rel=1e-6)
    fixed = np.linalg.solve(oracle.mean[:, :-1], -oracle.mean[:, -1])
    assert found.floor_error == pytest.approx(oracle.error(fixed))
    for factor in (0.99, 1.01):
        operator = oracle.operator(factor * found.stable_rate, 2, oracle.noise("exact"))
        assert (np.abs(np.linalg.eigvals(operator)).max() > 1 + 1e-9) == (factor > 1)


@pytest.mark.parametrize("rule", [{}, {"n_step": 2}], ids=str)
def test_the_gaussian_noise_of_many_features_is_that_of_few(rule, monkeypatch):
    monkeypatch.setattr(noise, "MAX_TABLE_FEATURES", 0)
    monkeypatch.setattr(noise, "FEW_FEATURES", 0)
    process, point = episodic(length=4), TDSetting(0.3, 0, 1, 0.8, 4, 20, **rule)
    found = Solver(process, MATRIX, point).curves("gaussian", [point], np.arange(21))
    expected = Enumeration(process, MATRIX, 0.8, **rule).curve(0.3, 0, 1, 20, "gaussian")
    np.testing.assert_allclose(found.value_error[0], expected, rtol=1e-10)


@pytest.mark.parametrize(("rule", "updates"), [({}, 5), (RULES[0], 5), (RULES[3], 3000)], ids=str)
def test_a_start_and_phases_carry_the_moments_along(rule, updates):
    """The first task never comes to the last state, and the third pays nothing."""
    rng = np.random.default_rng(1)
    closed = np.pad(rng.dirichlet(np.ones(3), 4), ((0, 0), (0, 1)))
    chains = [
        tdray.Chain(closed, rng.normal(size=4), start=[0.5, 0.5, 0, 0]),
        tdray.Chain(rng.dirichlet(np.ones(4), 4), rng.normal(size=(4, 4)), terminal=[1, 0, 0, 0]),
        tdray.Chain(closed, np.zeros(4)),
    ]
    features, start = rng.random((4, 5)) / 2, rng.normal(size=5)
    keys = {"learning_rate": 0.4, "decay": 0.3, "discount": 0.8, "episode_length": 4} | rule
    phases = [{"updates": updates, "task": chain} for chain in chains[1:]]
    found = tdray.predict(
        chains[0], features, weights=start, updates=updates, phases=phases, **keys
    )
    moment, expected = np.outer([*start, 1], [*start, 1]).ravel(), []
    for phase, chain in enumerate(chains):
        oracle = Enumeration(chain.process(4), features, 0.8, **rule)
        shaken = oracle.noise("exact")
        expected += [oracle.expected_error(moment)] * (phase == 0)
        for update in range(phase * updates + 1, (phase + 1) * updates + 1):
            moment = oracle.operator(0.4 * update**-0.3, 1, shaken) @ moment
            expected.append(oracle.expected_error(moment))
    assert {updates, updates + 1, 3 * updates} <= set(found.updates)
    tolerance = 1e-9 if updates < 1000 else 1e-4
    np.testing.assert_allclose(found.value_error[0], np.take(expected, found.updates), tolerance)


@pytest.mark.parametrize("rule", [RULES[0], RULES[1], RULES[3]], ids=str)
def test_on_a_gridworld_many_seeds_average_to_the_exact_curve(rule):
    keys = rule | {
        "task": {"type": "gridworld", "rewards": [[10, 20]], "policy": "goal_seeking"},
        "arena": {"x": [0, 30], "y": [0, 30], "bin": 5},
        "features": {"type": "place", "count": 6, "width": 8},
        "phases": [{"updates": 50, "rewards": [[25, 5]]}],
        "learning_rate": 0.4,
        "episode_length": 15,
        "updates": 50,
        "record": [3, 20, 50, 51, 70, 100],
    }
    errors, predicted = tdray.learn(seeds=1000, **keys).value_error, tdray.predict(**keys)
    misses = (errors.mean(axis=0) - predicted.value_error) / (errors.std(axis=0) / 1000**0.5)
    assert np.abs(misses).max() < 3.5
    assert (predicted.noise_error / (errors.std(axis=0) / 1000**0.5)).max() > 5  # it would show


def test_no_curve_is_predicted_for_online_updates():
    with pytest.raises(tdray.InputError, match="does not hold for online updates"):
        tdray.predict(
            random_chain(0), MATRIX, learning_rate=0.1, updates=5, online=True, model="mean"
        )


@pytest.mark.slow
def test_the_gaussian_theory_runs_on_289_features_of_a_17_by_17_arena():
    keys = {
        "task": {"type": "gridworld", "rewards": [[8.5, 8.5]]},
        "arena": {"x": [0, 17], "y": [0, 17], "bin": 1},
        "features": {
            "type": "place",
            "width": 1,
            "centres": np.indices((17, 17)).reshape(2, -1).T + 0.5,
        },
    }
    found = tdray.predict(**keys, learning_rate=1, episode_length=50, updates=30, model="gaussian")
    assert (found.noise_error[0, 1:] > 0).all()
    assert found.value_error[0, -1] < found.value_error[0, 0]
