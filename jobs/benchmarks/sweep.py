"""A five-rate MountainCar sweep through `tdray run`, against the thesis's method, on one core.

tdray's time is the whole command's wall time: Python, Ray, compilation, theory and report too.
The baseline's is its steady state alone.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import common
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import plain
import psutil

from tdray.features.fourier import Fourier
from tdray.tasks.mountain_car import greedy as mountain_car
from tdray.tasks.mountain_car.q_learning import QLearning

RATES = [0.01, 0.02, 0.05, 0.1, 0.2]
LENGTH, DISCOUNT = 350, 0.99


@jax.jit
def dense_update(basis, weights, states, rewards):
    def one(weights, rate):
        return plain.td_step(basis, weights, states[None], rewards[None], rate, DISCOUNT)

    return jax.vmap(one)(weights, jnp.array(RATES))


def thesis_rate(table, episodes=500):
    """Gymnasium, without wrappers, stepped once for all rates; then one jitted dense update."""
    environment = gymnasium.make("MountainCar-v0").unwrapped
    environment.reset(seed=0)
    policy = table.reshape(-1, 3).argmax(axis=1).tolist()
    basis = jnp.asarray(Fourier().matrix(mountain_car.STATES), jnp.float32)

    def state_of(observation):
        position, velocity = observation.tolist()
        column, row = int((position + 1.2) * (42 / 1.8)), int((velocity + 0.07) * 200)
        return min(column, 41) * 28 + min(row, 27)

    def learn():
        weights = jnp.zeros((len(RATES), basis.shape[1]))
        for _ in range(episodes):
            states, arrived = [state_of(environment.reset()[0])], False
            while not arrived and len(states) <= LENGTH:
                observation, _, arrived, _, _ = environment.step(policy[states[-1]])
                states.append(state_of(observation))
            rewards = -(np.arange(LENGTH) < len(states) - 1).astype(np.float32)
            padded = np.array(states + states[-1:] * (LENGTH + 1 - len(states)), np.int32)
            weights = dense_update(basis, weights, padded, rewards)
        return weights

    return episodes * len(RATES) / common.timed(learn)


def command_seconds(table, seeds, updates):
    """The wall time, and the most memory that an actor held."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "q_table.npy", table)
        job = {
            "kind": "sweep",
            "seeds": seeds,
            "task": {"type": "mountain_car", "policy": "q_table.npy"},
            "features": {"type": "fourier"},
            "td": {"learning_rate": RATES, "updates": updates},
        }
        (folder / "job.json").write_text(json.dumps(job))
        command = [sys.executable, "-m", "tdray", "run", "job.json", "--workers", "1"]
        start, most = time.perf_counter(), 0
        running = psutil.Popen(command, cwd=folder)
        while True:
            with suppress(subprocess.TimeoutExpired):
                running.communicate(timeout=2)
                break
            with suppress(psutil.Error):
                actors = [p for p in running.children(True) if p.name().startswith("ray::")]
                most = max([most, *(actor.memory_info().rss for actor in actors)])
        if running.returncode:
            sys.exit("the sweep failed")
        return time.perf_counter() - start, most


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds mountain-car/q_table.npy; else trained")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--updates", type=int, default=10_000_000)
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):  # Ray's own processes and the driver share this core
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    if options.data:
        table = np.load(options.data / "mountain-car" / "q_table.npy")
    else:
        table = mountain_car.train(QLearning())
    theirs = thesis_rate(table)
    seconds, memory = command_seconds(table, options.seeds, options.updates)
    ours = options.seeds * options.updates * len(RATES) / seconds
    label = f"{options.seeds} seeds x 5 rates x {options.updates:,} updates in {seconds:.0f} s"
    common.print_ratio(label, ours, theirs, "learner-updates/s", "the thesis's method")
    print(f"The actor held at most {memory / 1e6:,.0f} MB.")


if __name__ == "__main__":
    main()
