import gymnasium
import numpy as np
import pytest

import tdray
from tdray.core.errors import InputError
from tdray.tasks.gymnasium.episodes import episode_draws
from tdray.tasks.mountain_car.greedy import STATES, MountainCarTask, state_of
from tdray.tasks.mountain_car.stochastic import StochasticCarTask
from tdray.tasks.q_table import PolicyTable

PUMPING = np.eye(3)[np.tile(np.repeat([0, 2], 14), 42)]  # push the way that the car moves
SLOPPY = 0.7 * PUMPING + 0.1


def task(chances, episodes):
    return StochasticCarTask(PolicyTable(chances, stochastic=True), episodes)


def test_episodes_are_gymnasiums_under_the_drawn_actions():
    episodes = task(SLOPPY, 2).process(300).sample(4, 0, 6)
    car = gymnasium.make("MountainCar-v0").unwrapped
    for row, draws in enumerate(episode_draws(4, 0, 0, 6, 300)):
        car.state = (-0.6 + 0.2 * draws[0], 0.0)
        states, rewards, arrived = [state_of(*np.array(car.state))], [], False
        for draw in draws[1:]:
            reward = 0
            if not arrived:
                action = np.searchsorted(SLOPPY[states[-1]].cumsum(), draw, "right")
                _, reward, arrived, _, _ = car.step(action)
            states.append(state_of(*np.array(car.state)))
            rewards.append(reward)
        assert arrived
        assert episodes.states[row].tolist() == states
        assert episodes.rewards[row].tolist() == rewards


def test_certain_actions_give_the_value_of_the_listed_episodes_and_sloppy_ones_a_lower():
    listed = MountainCarTask(PUMPING).process(200)
    start = listed.probability @ listed.true_value(0.99)[listed.episodes.states[:, 0]]

    def value_at_start(chances):
        process = task(chances, 1000).process(200)
        assert len(process.states) == len(STATES)
        return process.true_value(0.99)[process.reference()[0].states[:, 0]].mean()

    assert value_at_start(PUMPING) == pytest.approx(start, abs=0.5)
    assert value_at_start(SLOPPY) < start - 3


def test_a_job_follows_a_table_of_probabilities(tmp_path):
    job = {
        "kind": "sweep",
        "task": {"type": "mountain_car", "policy": SLOPPY, "reference_episodes": 100},
        "features": {"type": "tabular"},
        "td": {"learning_rate": 0.1, "updates": 10},
    }
    results = tdray.run(job, tmp_path, workers=0, quiet=True)
    stored = results.sql("select state, true_value from true_values")
    expected = task(SLOPPY, 100).process(350).true_value(0.99)
    np.testing.assert_allclose(stored["true_value"], expected[stored["state"].to_numpy()])


def test_a_car_that_seldom_arrives_is_pointed_out_and_the_limits_hold():
    assert "100% of episodes" in task(SLOPPY, 10).process(50).remark
    with pytest.raises(InputError, match="reference_episodes"):
        task(SLOPPY, 10**6).check(350)
