"""A table or a lockstep sampler is used only where it gives what `env.step` gives."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv
from gymnasium.envs.registration import EnvSpec
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

import tdray
from tdray.tasks.gymnasium.stepping import SteppedProcess
from tdray.tasks.gymnasium.table import TableProcess
from tdray.tasks.gymnasium.task import Gymnasium


@pytest.fixture
def build(monkeypatch):
    def built(creator, **settings):
        monkeypatch.setitem(
            gymnasium.registry, "Own-v0", EnvSpec("Own-v0", creator, max_episode_steps=100)
        )
        return Gymnasium(**{"id": "Own-v0", "reference_episodes": 10} | settings).build(None)

    return built


def paying(kind, change):
    class Paying(kind):
        def step(self, action):
            state, reward, *rest = super().step(action)
            return state, change(reward), *rest

    return Paying


def test_a_subclass_that_pays_more_at_the_goal_gets_its_own_exact_value(build):
    process = build(paying(FrozenLakeEnv, lambda reward: 10.0 * reward)).process(100)
    np.testing.assert_allclose(process.true_value(0.99)[[0, 14]], [0.123561, 4.335794], atol=1e-6)
    assert process.value_uncertainty(0.99) is None
    assert process.sample(0, 0, 2000).rewards.max() == 10


@pytest.mark.parametrize(
    ("kind", "options"),
    [(FrozenLakeEnv, {"map_name": "8x8"}), (CliffWalkingEnv, {"is_slippery": True}), (TaxiEnv, {})],
)
def test_a_measured_table_equals_the_listed_one_but_for_the_change(build, kind, options):
    listed, measured = (
        build(each, options=options) for each in (kind, paying(kind, lambda reward: 3 * reward))
    )
    count = len(listed.states)
    (moves, rewards), (found_moves, found_rewards) = (
        task.table.under(task.policy).chain(count) for task in (listed, measured)
    )
    assert abs(found_moves - moves).max() < 1e-12
    np.testing.assert_allclose(found_rewards, 3 * rewards, atol=1e-12)


def test_a_subclass_that_swaps_actions_is_measured_though_every_step_is_in_the_table(build):
    class Mirrored(FrozenLakeEnv):
        def step(self, action):
            return super().step(3 - action)

    policy = np.random.default_rng(0).dirichlet(np.ones(4), 16)
    expected = build(FrozenLakeEnv, policy=policy[:, ::-1]).process(20).true_value(0.9)
    found = build(Mirrored, policy=policy).process(20).true_value(0.9)
    np.testing.assert_allclose(found, expected, atol=1e-12)


class Tiring(FrozenLakeEnv):
    """The prize falls with time."""

    time = 0

    def step(self, action):
        state, reward, terminated, *rest = super().step(action)
        prize, self.time = reward / (1 + self.time), 0 if terminated else self.time + 1
        return state, prize, terminated, *rest


class Sticky(FrozenLakeEnv):
    def step(self, action):
        stuck = self.np_random.random() < 0.001
        return super().step(0 if stuck else action)


class Habit(FrozenLakeEnv):
    """The goal pays double after a repeated action."""

    def step(self, action):
        repeated = action == self.lastaction
        state, reward, *rest = super().step(action)
        return state, reward * (1 + repeated), *rest


class Lottery(FrozenLakeEnv):
    """Each episode has its own prize, which is written into the table."""

    def reset(self, **given):
        start = super().reset(**given)
        self.P[62][2] = [(1.0, 63, self.np_random.random(), True)]
        return start


class PayingLimit(wrappers.TimeLimit):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 10 * reward, *rest


def patched_instance(**options):
    env = FrozenLakeEnv(**options)
    plain = env.step
    env.step = lambda action: (lambda s, r, *rest: (s, 10 * r, *rest))(*plain(action))
    return env


@pytest.mark.parametrize(
    "creator",
    [
        Tiring,
        Sticky,
        Habit,
        Lottery,
        patched_instance,
        lambda **options: PayingLimit(FrozenLakeEnv(**options), 100),
    ],
)
def test_a_change_that_only_the_rare_goal_shows_leaves_no_table(build, creator):
    assert build(creator, options={"map_name": "8x8"}).table is None


def test_a_patched_class_does_not_keep_its_table(build, monkeypatch):
    plain, expected = FrozenLakeEnv.step, build(FrozenLakeEnv).process(20).true_value(0.9)

    def step(self, action):
        state, reward, *rest = plain(self, action)
        return state, 10 * reward, *rest

    monkeypatch.setattr(FrozenLakeEnv, "step", step)
    found = build(FrozenLakeEnv).process(20).true_value(0.9)
    np.testing.assert_allclose(found, 10 * expected, atol=1e-12)


def test_a_reset_of_its_own_keeps_the_value_but_not_the_inherited_start(build):
    class Midway(FrozenLakeEnv):
        def reset(self, **given):
            super().reset(**given)
            self.s = 14 if self.np_random.random() < 0.002 else 0
            return self.s, {}

    process = build(Midway).process(20)
    assert (process.sample(0, 0, 3000).states[:, 0] == 14).any()
    expected = build(FrozenLakeEnv).process(20).true_value(0.9)
    np.testing.assert_allclose(process.true_value(0.9), expected, atol=1e-12)


class Coin(gymnasium.Env):
    """Lists a fair start and a fair toss for 1, whatever it really does."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(1)

    def __init__(self, luck=0.5, prize=1, second=0.5, give_up=False):
        self.luck, self.prize, self.second, self.give_up = luck, prize, second, give_up
        self.P = [[[(0.5, 0, 1, True), (0.5, 1, 0, False)]]] * 2
        self.initial_state_distrib = [0.5, 0.5]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return int(self.np_random.random() < self.second), {}

    def step(self, action):
        won = self.np_random.random() < self.luck
        return int(not won), self.prize * won, won, self.give_up, {}


@pytest.mark.parametrize(
    ("options", "kind", "exact"),
    [
        ({}, TableProcess, True),
        ({"luck": 0.55}, SteppedProcess, False),
        ({"prize": 2}, SteppedProcess, False),
        ({"second": 0.55}, SteppedProcess, True),
        ({"give_up": True}, SteppedProcess, True),
    ],
)
def test_an_environments_own_table_holds_unless_its_episodes_contradict_it(
    build, options, kind, exact
):
    process = build(Coin, options=options).process(20)
    assert isinstance(process, kind)
    assert (process.value_uncertainty(0.9) is None) == exact


def test_a_subclass_of_the_users_own_class_does_not_inherit_its_table(build):
    assert build(paying(Coin, lambda reward: reward)).table is None


def test_an_entry_point_may_return_a_wrapped_environment(tmp_path, monkeypatch):
    monkeypatch.setattr("tdray.app.driver._report", lambda *_: None)

    def scaled():
        return wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), lambda r: 10 * r)

    monkeypatch.setitem(gymnasium.registry, "Scaled-v0", EnvSpec("Scaled-v0", scaled))
    job = {
        "kind": "sweep",
        "task": {"type": "gymnasium", "id": "Scaled-v0", "reference_episodes": 10_000},
        "features": {"type": "tabular"},
        "td": {"learning_rate": 5, "updates": 10},
    }
    results = tdray.run(job, tmp_path, workers=0, quiet=True)
    rows = results.sql("select true_value from true_values where state in (0, 14) order by state")
    assert rows[0].to_pylist() == pytest.approx([0.1236, 4.336], rel=0.2)
    [reference] = results.table("reference_errors").to_pylist()
    assert reference["split_half_error"] > 0
    assert reference["episode_length"] == 100  # the limit that the entry point put on


def test_a_time_limit_within_the_entry_point_ends_the_tables_episodes(build):
    process = build(lambda: gymnasium.make("Taxi-v4", max_episode_steps=7)).process(20)
    assert isinstance(process, TableProcess)
    assert process.sample(0, 0, 50).live.sum(axis=1).max() == 7


@pytest.mark.parametrize(
    ("name", "kind", "attribute", "value"),
    [
        ("Acrobot-v1", AcrobotEnv, "torque_noise_max", 0.5),
        ("Acrobot-v1", AcrobotEnv, "_terminal", lambda self: True),
        ("CartPole-v1", CartPoleEnv, "step", lambda self, _: (self.state, 5, True, False, {})),
    ],
)
def test_a_changed_classic_task_is_stepped_one_episode_at_a_time(
    name, kind, attribute, value, monkeypatch
):
    settings = Gymnasium(id=name, bins=2, low=-1, high=1)
    assert settings.build(None).environment.in_lockstep
    monkeypatch.setattr(kind, attribute, value)
    assert not settings.build(None).environment.in_lockstep
