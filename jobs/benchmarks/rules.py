"""The rules beyond TD(0): against a NumPy loop, against plain JAX, against TD(0), and in memory.

python jobs/benchmarks/rules.py [--only grid|shapes|memory] [--seed N] [--count N]
"""

import argparse
import resource
import time

import common
import numpy as np
import shapes

import tdray
from tdray.tasks.random_walk import RandomWalk

RULES = {
    "TD(lambda)": {"trace_decay": 0.8},
    "n-step": {"n_step": 4},
    "online TD(0)": {"online": True},
    "online TD(lambda)": {"online": True, "trace_decay": 0.8},
    "online n-step": {"online": True, "n_step": 4},
}
DECAYS, RATES = [0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1], np.linspace(0.02, 1, 13)


def numpy_learner(random, decay, rate, truth):
    """Ten episodes of online TD(lambda) on the 19-state walk, and the error after each."""
    values, errors = np.zeros(21), []
    for _ in range(10):
        state, trace = 10, np.zeros(21)
        while 0 < state < 20:
            after = state + (1 if random.random() < 0.5 else -1)
            trace *= decay
            trace[state] += 1
            values += rate * ((after == 20) - (after == 0) + values[after] - values[state]) * trace
            state = after
        errors.append(np.square(values - truth).mean())
    return errors


def grid(_options):
    """Figure 12.6's grid of 100 seeds. The loop runs three of them."""
    task, random = RandomWalk().build(None), np.random.default_rng(0)
    keys = {"trace_decay": DECAYS, "learning_rate": RATES, "updates": 10, "record": range(11)}
    keys |= {"online": True, "discount": 1, "episode_length": 1000, "seeds": 100}
    ours = common.timed(lambda: tdray.learn(task, np.eye(21), **keys).value_error)
    truth, began = task.values(1), time.process_time()
    with np.errstate(all="ignore"):  # some learners diverge
        for _, decay, rate in np.ndindex(3, len(DECAYS), len(RATES)):
            numpy_learner(random, DECAYS[decay], RATES[rate], truth)
    theirs, count = time.process_time() - began, len(DECAYS) * len(RATES)
    common.print_ratio("Figure 12.6", 100 * count / ours, 3 * count / theirs, "learners/s", "NumPy")


def drawn_shapes(options):
    random, ratios, costs = np.random.default_rng(options.seed), [], []
    for name, rule in RULES.items():
        print(name)
        for _ in range(options.count):
            shape = shapes.random_shape(random)
            shape = shape._replace(batch=1) if "online" in rule else shape
            ratio, seconds = shapes.compare(shape, options.seconds, rule)
            ratios.append(ratio)
            if name == "TD(lambda)":
                costs.append(seconds / shapes.compare(shape, options.seconds, {}, rule)[1])
                print(f"  {costs[-1]:.2f} times the cost of TD(0)")
    print(f"against plain JAX: worst {min(ratios):.2f}x, median {np.median(ratios):.1f}x")
    print(f"TD(lambda) over TD(0): worst {max(costs):.2f}, median {np.median(costs):.2f}")


def memory(_options):
    task = RandomWalk().build(None)
    for updates in (10_000, 100_000, 1_000_000):
        keys = {"online": [False, True], "trace_decay": 0.8, "learning_rate": 0.01}
        tdray.learn(task, np.eye(21), updates=updates, discount=1, **keys)
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{updates:,} episodes: {megabytes:,.0f} MB at most", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["memory", "grid", "shapes"])
    parser.add_argument("--seed", type=int, default=0, help="draws the shapes")
    parser.add_argument("--count", type=int, default=6, help="shapes for each rule")
    parser.add_argument("--seconds", type=float, default=0.2, help="of work in a shape, roughly")
    options = parser.parse_args()
    for name, part in {"memory": memory, "grid": grid, "shapes": drawn_shapes}.items():
        if options.only in (None, name):
            part(options)
