"""How many reference episodes are counted, and which of them the theory gets."""

from functools import cache

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from tdray.core.errors import InputError
from tdray.tasks.base import flow_of
from tdray.tasks.gymnasium import stepping as gymnasium_stepping
from tdray.tasks.gymnasium.task import Gymnasium

CARDS = [*range(1, 10), 10, 10, 10, 10]


def sticking_on_20(**settings):
    policy = np.zeros((32, 11, 2, 2))
    policy[:20, ..., 1] = policy[20:, ..., 0] = 1
    return Gymnasium(id="Blackjack-v1", options={"sab": True}, policy=policy, **settings)


def blackjack_value(total, dealer, ace):
    """By recursion over the cards, for a hand that is no natural."""

    def drawn(total, ace, card):
        hard = total - 10 * ace + card
        soft = (ace or card == 1) and hard <= 11
        return hard + 10 * soft, soft

    @cache
    def showdown(mine, total, ace):
        if total >= 17:
            return 1 if total > 21 else np.sign(mine - total)
        return np.mean([showdown(mine, *drawn(total, ace, card)) for card in CARDS])

    @cache
    def value(total, ace):
        if total >= 20:
            return -1 if total > 21 else showdown(total, *drawn(0, False, dealer))
        return np.mean([value(*drawn(total, ace, card)) for card in CARDS])

    return value(total, ace)


@pytest.mark.slow
def test_blackjacks_default_reference_is_accurate():
    process = sticking_on_20().build(None).process(350)
    values, visits = (a.reshape(32, 11, 2) for a in (process.true_value(1), process.visits))
    assert blackjack_value(13, 2, True) == pytest.approx(-0.277, abs=1e-3)
    assert values[13, 2, 1] == pytest.approx(-0.277, abs=0.05)
    hands = [hand for hand in np.argwhere(visits > 0).tolist() if hand[0] < 21]
    assert sum(visits[*h] * (values[*h] - blackjack_value(*h)) ** 2 for h in hands) < 3e-4


def test_short_episodes_count_against_the_limit_by_their_real_length():
    sticking_on_20(reference_episodes=200_000).build(None).check(350)
    with pytest.raises(InputError, match="10,000,000 episodes of about 2 steps"):
        sticking_on_20(reference_episodes=10**7).build(None).check(350)


def test_a_trained_policys_episodes_are_limited_too():
    settings = {"policy": "q_learning", "q_learning": {"episodes": 1}, "bins": 2}
    task = Gymnasium(id="MountainCar-v0", reference_episodes=10**6, **settings).build(None)
    with pytest.raises(InputError, match="limit of 50,000,000"):
        task.process(200)


class Gamble(gymnasium.Env):
    """Two steps, of which the second pays 1 with some luck."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(1)

    def __init__(self, luck):
        self.luck = luck

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place += 1
        over = self.place == 2
        return 1, float(over and self.np_random.random() < self.luck), over, False, {}


@pytest.fixture
def gamble(monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Gamble-v0", EnvSpec("Gamble-v0", Gamble))
    monkeypatch.setattr(gymnasium_stepping, "FIRST_EPISODES", 100)
    monkeypatch.setattr(gymnasium_stepping, "MOST_EPISODES", 3200)

    def process(luck, **settings):
        return Gymnasium(id="Gamble-v0", options={"luck": luck}, **settings).build(None).process(10)

    return process


def test_the_default_doubles_only_while_the_value_is_uncertain_and_within_its_limits(
    gamble, monkeypatch
):
    assert [gamble(luck).counted_episodes for luck in (1, 0.3, 0)] == [100, 3200, 3200]
    assert gamble(0.3, reference_episodes=100).counted_episodes == 100
    monkeypatch.setattr(gymnasium_stepping, "MOST_STEPS", 1000)
    assert gamble(0.3).counted_episodes == 400


def test_a_grown_reference_is_that_of_as_many_episodes_asked_for(gamble):
    grown, asked = gamble(0.3), gamble(0.3, reference_episodes=3200)
    np.testing.assert_allclose(grown.true_value(0.9), asked.true_value(0.9), rtol=1e-12)
    np.testing.assert_allclose(grown.flow.occupancy, [0.1, 0.1], rtol=1e-12)
    assert grown.value_uncertainty(0.9) == pytest.approx(asked.value_uncertainty(0.9))


def test_equal_episodes_are_merged_for_the_theory(gamble, monkeypatch):
    monkeypatch.setattr(gymnasium_stepping, "DEFAULT_THEORY_STEPS", 1000)
    process = gamble(0.3)
    episodes, probability = process.reference()
    assert process.reference_size == len(probability) == 2
    for found, counted in zip(flow_of(episodes, probability, 2), process.flow, strict=True):
        assert abs(found - counted).max() < 1e-12


def test_the_theory_gets_the_first_episodes_where_the_distinct_ones_are_too_many(monkeypatch):
    monkeypatch.setattr(gymnasium_stepping, "FIRST_EPISODES", 10)
    monkeypatch.setattr(gymnasium_stepping, "MOST_EPISODES", 160)
    monkeypatch.setattr(gymnasium_stepping, "DEFAULT_THEORY_STEPS", 30 * 40)
    process = Gymnasium(id="CartPole-v1", bins=10, low=-1, high=1).build(None).process(40)
    episodes, probability = process.reference()
    first = process.sample(0, 0, 30, gymnasium_stepping.REFERENCE_STREAM)
    assert process.counted_episodes == 160
    assert all(map(np.array_equal, episodes, first))
    np.testing.assert_allclose(probability, 1 / 30)
