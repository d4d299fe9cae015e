"""A warm `tdray.learn` of four small learners, against the NumPy loop that its user would write.

python jobs/benchmarks/learn.py
"""

from functools import partial

import common
import numpy as np

import tdray

RATES, DISCOUNT = np.array([0.05, 0.1, 0.2, 0.4]), 0.9
SHAPES = [
    (20, 5, 10, 1000),
    (100, 20, 50, 1000),
    (50, 10, 20, 200),
]  # states, features, steps, updates


def plain(cumulative, rewards, truth, features, steps, updates):
    """All episodes are sampled at once, and the four learners share each update's products."""
    random = np.random.default_rng(0)
    states = [random.integers(len(rewards), size=updates)]
    for draws in random.random((steps, updates, 1)):
        states.append((draws < cumulative[states[-1]]).argmax(axis=1))
    weights, errors = np.zeros((features.shape[1], len(RATES))), []
    for number, path in enumerate(np.transpose(states)):
        seen = features[path]
        values = seen @ weights
        td_errors = rewards[path[:-1], None] + DISCOUNT * values[1:] - values[:-1]
        weights += RATES / steps * (seen[:-1].T @ td_errors)
        if number % 32 == 0:
            errors.append(np.square(features @ weights - truth[:, None]).mean(axis=0))
    return errors


def ours(chain, features, steps, updates):
    keys = {"learning_rate": RATES, "updates": updates, "episode_length": steps}
    return tdray.learn(chain, features, **keys).value_error


if __name__ == "__main__":
    for count, width, steps, updates in SHAPES:
        random = np.random.default_rng(count)
        transitions, rewards = random.dirichlet(np.ones(count), count), random.random(count)
        learning = random.random((count, width)) / np.sqrt(width), steps, updates
        # Both sides prepare the chain once, outside the timing.
        truth = np.linalg.solve(np.eye(count) - DISCOUNT * transitions, rewards)
        calls = (
            partial(ours, tdray.Chain(transitions, rewards), *learning),
            partial(plain, transitions.cumsum(axis=1), rewards, truth, *learning),
        )
        label = f"{count} states, {width} features, {updates} episodes of {steps} steps"
        common.print_ratio(
            label, *(1 / common.timed(each, 20) for each in calls), "calls/s", "NumPy"
        )
