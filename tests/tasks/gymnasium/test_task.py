import pickle
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.envs.toy_text import FrozenLakeEnv
from hypothesis import given
from hypothesis import strategies as st

import tdray
from tdray.core.errors import InputError
from tdray.tasks.base import flow_of
from tdray.tasks.gymnasium.bins import Binning
from tdray.tasks.gymnasium.episodes import episode_draws, reset_seeds
from tdray.tasks.gymnasium.stepping import SteppedProcess
from tdray.tasks.gymnasium.table import TableProcess
from tdray.tasks.gymnasium.task import Gymnasium

CART_POLE = {"id": "CartPole-v1", "bins": 3, "low": -1, "high": 1}
BARTO_POLE = CART_POLE | {"bins": 20, "options": {"sutton_barto_reward": True}}


def build(**settings):
    return Gymnasium(**{"reference_episodes": 10} | settings).build(None)


class Corridor(gymnasium.Env):
    """Walks 10, 11, 12, 13 for rewards of 1, 2 and 3, and ends. Nothing starts at 0."""

    observation_space = spaces.Discrete(4, start=10)
    action_space = spaces.Discrete(2, start=5)

    def __init__(self, remember=False, reward=1.0):
        self.remember, self.reward, self.resets = remember, reward, 0

    def reset(self, *, seed=None, options=None):
        self.resets += 1
        self.place = self.resets % 3 if self.remember else 0
        return 10 + self.place, {}

    def step(self, action):
        assert action in (5, 6)
        self.place += 1
        return 10 + self.place, self.reward * self.place, self.place == 3, False, {}


def lake_without_start():
    class Lake(FrozenLakeEnv):
        def reset(self, *, seed=None, options=None):
            gymnasium.Env.reset(self, seed=seed)
            self.s = 0
            return 0, {}

    env = Lake()
    del env.initial_state_distrib
    return env


def observing(space):
    env = Corridor()
    env.observation_space = space
    return env


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    for name, creator in {
        "Corridor-v0": Corridor,
        "NoStart-v0": lake_without_start,
        "Camera-v0": lambda: observing(spaces.Box(0, 255, (96, 96, 3), np.uint8)),
        "Words-v0": lambda: observing(spaces.Text(5)),
    }.items():
        monkeypatch.setitem(gymnasium.registry, name, EnvSpec(name, creator))


def solved_from_table(name, chances, discount, **options):
    table = gymnasium.make(name, **options).unwrapped.P
    transitions, rewards = np.zeros((len(table), len(table))), np.zeros(len(table))
    for state, actions in table.items():
        for action, outcomes in actions.items():
            for chance, target, reward, terminated in outcomes:
                rewards[state] += chances[state, action] * chance * reward
                transitions[state, target] += chances[state, action] * chance * (not terminated)
    return np.linalg.solve(np.eye(len(table)) - discount * transitions, rewards)


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("FrozenLake-v1", (16, 4), {}),
        ("FrozenLake-v1", (64, 4), {"map_name": "8x8", "is_slippery": False}),
        ("Taxi-v4", (500, 6), {}),
        ("CliffWalkingSlippery-v1", (48, 4), {}),
    ],
)
def test_the_true_value_is_the_solution_from_the_transition_table(name, shape, options):
    q_table = np.random.default_rng(0).random(shape)
    greedy = np.eye(shape[1])[q_table.argmax(axis=1)]
    shares = q_table / q_table.sum(axis=1, keepdims=True)
    for settings, chances in [
        ({"policy": shares}, shares),
        ({"policy": shares, "epsilon": 0.3}, 0.7 * shares + 0.3 / shape[1]),
        ({"policy": shares, "policy_table": "q_values"}, greedy),
        ({}, np.full(shape, 1 / shape[1])),
        ({"policy": q_table, "epsilon": 0.3}, 0.7 * greedy + 0.3 / shape[1]),
        ({"policy": q_table}, greedy),
    ]:
        process = build(id=name, options=options, **settings).process(30)
        expected = solved_from_table(name, chances, 0.95, **options)
        np.testing.assert_allclose(process.true_value(0.95), expected, rtol=1e-10, atol=1e-12)
        assert process.value_uncertainty(0.95) is None


@pytest.mark.parametrize(("limit", "length"), [(4, 9), (100, 4)])
def test_the_table_gives_the_flow_and_episodes_of_the_real_environment(limit, length):
    options = {"desc": ["SFF", "FHG"], "max_episode_steps": limit}
    policy = np.eye(4)[[2, 2, 1, 3, 0, 0]]
    task = build(id="FrozenLake-v1", options=options, policy=policy, epsilon=0.5)
    process = task.process(length)
    assert isinstance(process, TableProcess)
    stepped = SteppedProcess(task.environment, task.policy, None, length, 3000)
    sample = process.sample(1, 0, 50_000)
    assert sample.live.sum(axis=1).max() == 4
    for flow, slack in ((stepped.flow, 0.06), (flow_of(sample, np.full(50_000, 2e-5), 6), 0.015)):
        for found, exact in zip(flow, process.flow, strict=True):
            assert abs(found - exact).max() < slack * max(exact.max(), 0.2 / length)


def stepped_by_hand(task, seed, episode, length):
    """One episode through Gymnasium's public interface, with all its wrappers."""
    binning, terminal = task.environment.binning, len(task.states)
    edges = map(np.linspace, binning.low, binning.high, np.add(binning.shape, 1))
    inner = [each[1:-1] for each in edges]

    def state_of(seen):
        return np.ravel_multi_index(list(map(np.digitize, np.ravel(seen), inner)), binning.shape)

    env, policy = gymnasium.make(task.settings.id, **task.settings.options), task.policy
    draws = episode_draws(seed, 0, episode, 1, length)
    states, rewards = [state_of(env.reset(seed=reset_seeds(draws)[0])[0])], []
    for draw in draws[0, 1:]:
        action = policy.greedy[states[-1]]
        if policy.chances is not None:
            action = np.searchsorted(policy.chances[states[-1]].cumsum(), draw, "right")
        elif draw < policy.epsilon:
            action = int(draw / policy.epsilon * policy.actions)
        seen, reward, terminated, _, _ = env.step(action)
        states.append(terminal if terminated else state_of(seen))
        rewards.append(reward)
        if terminated:
            break
    return states, rewards


def swinging_car():
    table = np.eye(3)[np.tile([0, 0, 2, 2], (5, 1))]
    return {"id": "MountainCar-v0", "bins": [5, 4], "policy": table, "epsilon": 0.05}


def pumping():
    """An Acrobot policy that swings up: torque along the second joint's velocity."""
    table = np.zeros((2, 2, 2, 2, 4, 4, 3))
    table[..., :2, 0] = table[..., 2:, 2] = 1
    return {"id": "Acrobot-v1", "bins": [2, 2, 2, 2, 4, 4], "policy": table, "epsilon": 0.2}


def by_chance(settings, *shape):
    return settings | {"policy": np.random.default_rng(0).dirichlet([1, 1], shape), "epsilon": 0.1}


@pytest.mark.parametrize(
    "settings",
    [
        pumping(),
        CART_POLE,
        BARTO_POLE,
        {"id": "Blackjack-v1"},
        swinging_car(),
        by_chance(CART_POLE, 81),
        by_chance({"id": "Blackjack-v1"}, 32, 11, 2),
    ],
)
def test_episodes_are_the_environments_step_by_step(settings):
    task = build(**settings)
    episodes = task.process(150).sample(3, 20, 12)
    assert not episodes.live[:, -1].all()
    for row in range(12):
        states, rewards = stepped_by_hand(task, 3, 20 + row, 150)
        assert episodes.states[row, : len(states)].tolist() == states
        assert episodes.rewards[row].tolist() == rewards + [0] * (150 - len(rewards))
        assert episodes.live[row].tolist() == [step < len(rewards) for step in range(150)]


@pytest.mark.parametrize(
    "settings", [pumping(), CART_POLE, {"id": "Taxi-v4"}, {"id": "Blackjack-v1"}]
)
def test_an_episode_depends_on_its_seed_stream_and_number_alone(settings):
    process = build(**settings).process(60)
    whole = process.sample(7, 0, 20, stream=2)
    part = pickle.loads(pickle.dumps(process)).sample(7, 13, 3, stream=2)
    assert all(np.array_equal(a[13:16], b) for a, b in zip(whole, part, strict=True))
    for other in (process.sample(8, 0, 20, stream=2), process.sample(7, 0, 20)):
        assert not np.array_equal(other.states, whole.states)


def test_termination_enters_a_state_of_value_zero():
    process = build(id="Corridor-v0").process(5)
    states, rewards, live = (part[0].tolist() for part in process.sample(0, 0, 1))
    assert (states, rewards) == ([0, 1, 2, 4, 4, 4], [1, 2, 3, 0, 0])
    assert live == [True, True, True, False, False]
    np.testing.assert_allclose(process.true_value(0.5), [1 + 0.5 * 3.5, 3.5, 3, 0])
    np.testing.assert_allclose(process.flow.occupancy, [0.2, 0.2, 0.2, 0])
    assert process.valid.tolist() == [True, True, True, False]


def test_truncation_bootstraps_and_masks_the_later_steps():
    process = build(id="Corridor-v0", options={"max_episode_steps": 2}).process(4)
    states, _, live = (part[0].tolist() for part in process.sample(0, 0, 1))
    assert states[:3] == [0, 1, 2]
    assert live == [True, True, False, False]
    assert process.flow.moves[1, 2] == pytest.approx(1 / 4)


def solved_from_counts(episodes, rows, count, discount):
    moves, rewards = np.zeros((count, count + 1)), np.zeros(count)
    for states, paid, live in zip(*(part[rows] for part in episodes), strict=True):
        for step in np.flatnonzero(live):
            moves[states[step], states[step + 1]] += 1
            rewards[states[step]] += paid[step]
    visits = np.maximum(moves.sum(axis=1), 1)
    return np.linalg.solve(np.diag(visits) - discount * moves[:, :count], rewards)


def test_without_a_table_the_value_and_its_split_half_error_come_from_counts():
    process = build(**CART_POLE, reference_episodes=60).process(25)
    whole, one, other = (
        solved_from_counts(process.reference()[0], rows, 81, 0.9)
        for rows in (slice(60), slice(30), slice(30, 60))
    )
    np.testing.assert_allclose(process.true_value(0.9), whole, atol=1e-10)
    assert process.value_uncertainty(0.9) == pytest.approx(process.visits @ (one - other) ** 2)


def test_the_reference_episodes_are_those_that_were_counted(monkeypatch):
    monkeypatch.setattr("tdray.tasks.gymnasium.stepping.CHUNK_STEPS", 100)
    process = build(**CART_POLE, reference_episodes=21).process(25)
    episodes, probability = process.reference()
    assert len(probability) == 21
    assert not np.array_equal(episodes.states, process.sample(0, 0, 21).states)
    for found, counted in zip(flow_of(episodes, probability, 81), process.flow, strict=True):
        assert abs(found - counted).max() < 1e-12


def test_a_table_of_probabilities_is_followed(tmp_path, monkeypatch):
    monkeypatch.setattr("tdray.app.driver._report", lambda *_: None)
    job = sweep(id="FrozenLake-v1", policy=np.tile([0.1, 0.4, 0.4, 0.1], (16, 1)))
    results = tdray.run(job, tmp_path, workers=0, quiet=True)
    [value] = results.sql("select true_value from true_values where state = 0")[0].to_pylist()
    assert value == pytest.approx(0.02504, abs=1e-5)


def test_a_fickle_taxi_is_counted():
    process = build(id="Taxi-v4", options={"fickle_passenger": True}).process(20)
    assert process.value_uncertainty(0.9) is not None


def test_a_table_without_a_start_distribution_still_gives_the_true_value():
    expected = solved_from_table("FrozenLake-v1", np.full((16, 4), 0.25), 0.9)
    np.testing.assert_allclose(
        build(id="NoStart-v0").process(20).true_value(0.9), expected, 1e-9, 1e-12
    )


def test_q_learning_finds_the_shortest_way_across_the_lake():
    settings = {"options": {"is_slippery": False}, "q_learning": {"epsilon": 0.5, "discount": 0.9}}
    process = build(id="FrozenLake-v1", policy="q_learning", **settings).process(20)
    assert process.true_value(0.9)[0] == pytest.approx(0.9**5)


@given(st.lists(st.floats(-5, 5, width=32), min_size=3, max_size=3))
def test_one_observation_is_numbered_as_many_are(observation):
    binning = Binning(np.array([-1.0, 0, -4]), np.array([1.0, 3, 2]), (4, 1, 7))
    seen = np.array(observation, np.float32)
    assert binning.numberer()(seen) == binning.states_of(seen[None])[0]


def test_the_default_episode_length_is_the_time_limit():
    assert Gymnasium(id="Taxi-v4").default_episode_length == 200
    assert Gymnasium(id="Taxi-v4", options={"max_episode_steps": 7}).default_episode_length == 7
    assert Gymnasium(id="CliffWalking-v1").default_episode_length == 350


def sweep(**task):
    return {
        "kind": "sweep",
        "seeds": 1,
        "task": {"type": "gymnasium", **task},
        "features": {"type": "tabular"},
        "td": {"learning_rate": 0.1, "updates": 10},
    }


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"id": "FrozenLake"}, "named 'FrozenLake'; did you mean 'FrozenLake-v1'"),
        ({"id": "Taxi"}, "did you mean 'Taxi-v4'"),
        ({"id": "Pendulum-v1", "bins": 4}, "Pendulum-v1: its actions are Box.* not discrete"),
        ({"id": "Camera-v0", "bins": 2}, "Camera-v0: its observations have 27,648 numbers"),
        ({"id": "Words-v0"}, "Words-v0: its observations are Text"),
        ({"id": "Acrobot-v1"}, "Acrobot-v1: .* set task.bins"),
        ({"id": "Acrobot-v1", "bins": [3, 3]}, "task.bins should have 1 or 6 entries, not 2"),
        ({"id": "Acrobot-v1", "bins": 11}, "more than the limit of 1,000,000 states"),
        ({"id": "Acrobot-v1", "bins": 2, "low": 2}, "observation 0: task.low 2 is not below"),
        ({"id": "Acrobot-v1", "bins": 2, "reference_episodes": 10**6}, "limit of 50,000,000"),
        ({"id": "CartPole-v1", "bins": 3}, "CartPole-v1: observation 1 has no bounds"),
        ({"id": "Taxi-v4", "bins": 10}, "Taxi-v4: it has 500 discrete observations"),
        ({"id": "Taxi-v4", "low": 0}, "Taxi-v4: its observations are discrete"),
        ({"id": "Taxi-v4", "axes": ["a", "b"]}, "task.axes should have 1 names"),
        ({"id": "Taxi-v4", "options": {"rainy": True}}, "Taxi-v4 cannot run .* argument 'rainy'"),
        ({"id": "Taxi-v4", "options": {"render_mode": "human"}}, "leave out render_mode"),
        ({"id": "Taxi-v4", "policy": "greedy"}, "or a Q table's file, not 'greedy'"),
        ({"id": "Taxi-v4", "policy": np.ones((500, 4))}, r"shape \(500, 6\)"),
        ({"id": "Taxi-v4", "q_learning": {}}, 'needs policy = "q_learning"'),
        ({"id": "Taxi-v4", "policy_table": "q_values"}, "policy_table needs a policy"),
        ({"id": "Taxi-v4", "module": "lab envs"}, "should be the name of a module"),
        ({"id": "Taxi-v4", "module": "nowhere/lab_envs"}, "no module 'lab_envs' lies in"),
        ({"id": "Taxi-v4", "epsilon": 0.1}, "epsilon needs"),
        ({"id": "Taxi-v4", "module": "no_such_envs"}, "cannot import 'no_such_envs'"),
        ({"id": "Corridor-v0", "options": {"remember": True}}, "depend on more than the seed"),
        ({"id": "FrozenLake-v1", "options": {"map_name": None}}, "depend on more than the seed"),
    ],
)
def test_an_unsuitable_task_is_refused_by_name(tmp_path, task, message):
    with pytest.raises(InputError, match=message):
        tdray.run(sweep(**task), tmp_path / "out", workers=0, quiet=True)


def test_a_module_is_imported_only_where_the_job_says_so(tmp_path, monkeypatch):
    (tmp_path / "lab_envs.py").write_text(
        "import gymnasium\ngymnasium.register('Lab-v0', 'gymnasium.envs.toy_text:FrozenLakeEnv')\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="write id = 'Lab-v0' and module = 'lab_envs'"):
        tdray.load_job(sweep(id="lab_envs:Lab-v0"))
    assert "lab_envs" not in sys.modules
    assert len(build(id="Lab-v0", module="lab_envs").states) == 16
    del gymnasium.registry["Lab-v0"], sys.modules["lab_envs"]


@pytest.mark.parametrize("name", ["frozen-lake", "taxi", "acrobot"])
@pytest.mark.slow
def test_the_shipped_jobs_run_and_learn(name, repository, tmp_path, monkeypatch):
    small = {
        "seeds": 1,
        "td.updates": 300,
        "td.batch_size": 1,
        "td.episode_length": 100,
        "task.reference_episodes": 300,
        "task.q_learning.episodes": 30 if name == "acrobot" else 500,
    }
    job = repository / "jobs" / f"{name}.toml"
    results = tdray.run(job, tmp_path / "out", workers=0, overrides=small, quiet=True)
    errors = results.sql("select update, min(value_error) from curves group by 1 order by 1")[1]
    assert errors[-1].as_py() < 0.7 * errors[0].as_py()
    estimated = results.table("reference_errors")["split_half_error"].drop_null()
    assert len(estimated) == (name == "acrobot")
