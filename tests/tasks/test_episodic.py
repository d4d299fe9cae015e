"""Chains whose episodes end, with rewards on moves and noisy rewards."""

import numpy as np
import pytest
from scipy import sparse

import tdray
from tdray.tasks.random_walk import RandomWalk
from tests.theory.oracles import episodic, every_episode

WALK = (
    np.diag([1.0, 0, 0, 0, 0, 0, 1]) + np.pad(np.eye(5, 7) + np.eye(5, 7, 2), ((1, 1), (0, 0))) / 2
)
ON_LEAVING = np.eye(7)[5] / 2
ON_MOVES = np.outer(np.eye(7)[5], np.eye(7)[6])
ENDS, MIDDLE = np.isin(range(7), [0, 6]), np.eye(7)[3]
KEYS = {"learning_rate": 1, "updates": 1, "discount": 1, "record": 0}


@pytest.mark.parametrize("length", [100, 1000])
@pytest.mark.parametrize(
    "chain",
    [
        tdray.Chain(WALK, ON_LEAVING, MIDDLE),  # absorbing, and so terminal
        tdray.Chain(WALK * ~ENDS[:, None], sparse.csr_array(ON_MOVES), MIDDLE, ENDS),
        {"type": "random_walk", "states": 5, "rewards": [0, 1]},
    ],
)
def test_the_five_state_walk_has_the_values_of_the_textbook(chain, length):
    learned = tdray.learn(chain, np.eye(7), episode_length=length, **KEYS)
    np.testing.assert_allclose(learned.true_values[0], [np.nan, *np.arange(1, 6) / 6, np.nan])
    visits = np.array([1, 2, 3, 2, 1]) / 9
    assert learned.value_error.item() == pytest.approx(visits @ (np.arange(1, 6) / 6) ** 2, 1e-5)


def test_sampled_episodes_have_the_moments_of_all_episodes():
    process = episodic(length=4)
    (listed, chances), drawn = every_episode(process), process.sample(1, 0, 40_000)
    for part in (lambda e: e.live, lambda e: e.states, lambda e: e.rewards, lambda e: e.rewards**2):
        error = part(drawn).std(axis=0) / 200 + 1e-12
        assert (np.abs(part(drawn).mean(axis=0) - chances @ part(listed)) < 4 * error).all()
    assert not drawn.rewards[~drawn.live].any()


def test_an_episode_does_not_depend_on_those_drawn_with_it_or_on_the_time_limit():
    task = RandomWalk(states=9, jump=2, reward_sd=1).build(None)
    many, few = task.process(200).sample(0, 0, 50), task.process(37).sample(0, 20, 2)
    for whole, part in zip(many, few, strict=True):
        np.testing.assert_array_equal(whole[20:22, : part.shape[1]], part)


def test_shaping_by_a_potential_is_the_same_as_starting_from_it():
    potential = np.random.default_rng(0).normal(size=7) * ~ENDS
    shaped = tdray.Chain(WALK, ON_MOVES + 0.9 * potential - potential[:, None], MIDDLE)
    keys = {"learning_rate": 0.2, "updates": 20, "online": True, "trace_decay": 0.5}
    plain = tdray.learn(tdray.Chain(WALK, ON_MOVES, MIDDLE), np.eye(7), weights=potential, **keys)
    np.testing.assert_allclose(
        tdray.learn(shaped, np.eye(7), **keys).values + potential, plain.values, atol=1e-5
    )


def test_episodes_that_are_cut_off_are_remarked_on():
    task = RandomWalk().build(None)
    assert task.process(50).remark.startswith("68% of the episodes are cut off")
    assert task.process(1000).remark is None
    with pytest.warns(UserWarning, match="cut off"):
        learned = tdray.learn(task, np.eye(21), episode_length=50, weights=1, **KEYS)
    assert learned.values[0, 0, [0, 20]].tolist() == [0, 0]


def test_a_closed_class_that_no_episode_reaches_does_not_forbid_a_discount_of_1():
    chain = tdray.Chain(np.eye(3)[[1, 1, 2]], [3, 0, 1], start=[1, 0, 0])
    np.testing.assert_allclose(
        tdray.learn(chain, np.eye(3), **KEYS).true_values, [[3, np.nan, np.nan]]
    )
    with pytest.raises(tdray.InputError, match="from state 2 no terminal state can be reached"):
        tdray.learn(tdray.Chain(np.eye(3)[[1, 1, 2]], [3, 0, 1]), np.eye(3), **KEYS)
    with pytest.raises(tdray.InputError, match="1 needs a chain with terminal states"):
        tdray.learn({"type": "mountain_car"}, {"type": "tabular"}, **KEYS)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": np.eye(7)[6], "terminal": ENDS}, "state 6 is terminal.*states x states"),
        ({"terminal": [0, 6]}, "terminal should have one entry for each of 7"),
        ({"terminal": 2 * ENDS}, "true or false"),
        ({"terminal": np.ones(7, bool), "rewards": ON_MOVES}, "every state is terminal"),
        ({"start": np.eye(7)[0]}, "would start in a terminal state"),
        ({"rewards": np.ones((7, 6))}, "or for each pair"),
        ({"reward_sd": -1}, "should not be negative"),
        ({"reward_sd": np.nan}, "reward_sd"),
    ],
)
def test_a_wrong_array_is_named(changes, message):
    with pytest.raises(tdray.InputError, match=message):
        tdray.Chain(**{"transitions": WALK, "rewards": ON_LEAVING} | changes)
