"""Sampling Gymnasium episodes, against a plain loop over `env.step` that only keeps them."""

from common import print_ratio, timed  # isort: skip

import gymnasium
import numpy as np

from tdray.tasks.gymnasium.task import Gymnasium

TASKS = [
    {"id": "FrozenLake-v1"},
    {"id": "Taxi-v4"},
    {"id": "Acrobot-v1", "bins": 4},
    {"id": "CartPole-v1", "bins": 6, "low": -3, "high": 3},
]
EPISODES, PLAIN_STEPS = 2000, 20_000


def plain_loop(name: str) -> list[tuple[object, object]]:
    env = gymnasium.make(name, disable_env_checker=True)
    env.reset(seed=0)
    kept = []
    for action in np.random.default_rng(0).integers(env.action_space.n, size=PLAIN_STEPS).tolist():
        observation, reward, terminated, truncated, _ = env.step(action)
        kept.append((observation, reward))
        if terminated or truncated:
            env.reset()
    return kept


def compare(task: dict[str, object]) -> None:
    settings = Gymnasium.model_validate(task | {"reference_episodes": 2})
    process = settings.build(None).process(settings.default_episode_length)
    steps = process.sample(0, 0, EPISODES).live.sum()
    ours = steps / timed(lambda: process.sample(0, 0, EPISODES), repeats=2)
    theirs = PLAIN_STEPS / timed(lambda: len(plain_loop(settings.id)), repeats=2)
    print_ratio(settings.id, ours, theirs, "steps/s", "env.step")


if __name__ == "__main__":
    for each in TASKS:
        compare(each)
