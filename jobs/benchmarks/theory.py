"""The exact model against simulating enough seeds to know the noise to 2%.

    python jobs/benchmarks/theory.py [--updates 500] [--estimate]

50 place fields on the arena, and 5 learning rates by 4 batch sizes. Simulation gets every
advantage: tdray's own sweep, timed without its driver or compilation; the noise at the last update
only, from the variance of the learned values; 2% as one standard error, at the median grid point.
"""

import argparse
import itertools
import math
import resource
import tempfile
import time

import common
import numpy as np

import tdray
from tdray.features.place import Place
from tdray.tasks.arena import Arena
from tdray.tasks.gridworld import Gridworld
from tdray.td.schedule import recorded_updates
from tdray.theory.curves import predict_curves
from tdray.theory.dynamics import Dynamics
from tdray.theory.noise import exact_noise

RATES, BATCH_SIZES = [0.1, 0.2, 0.5, 1.0, 2.0], [1, 2, 4, 8]
FEATURES = {"type": "place", "count": 50, "width": 10}
PILOT_SEEDS = 128
PRECISION = 0.02


def exact(updates):
    """The noise at the last update, and the seconds for all curves, set-up included."""
    start = time.process_time()
    process = Gridworld(**common.GRIDWORLD).build(Arena(**common.ARENA)).process(350)
    dynamics = Dynamics(process, Place(**FEATURES).matrix(process.states), 0.9)
    rates, batches = zip(*itertools.product(RATES, BATCH_SIZES), strict=True)
    record = recorded_updates(updates)
    curves = predict_curves(dynamics, rates, record, 0, batches, exact_noise(dynamics))
    return curves.noise_error[:, -1], time.process_time() - start


def simulate(updates, seeds, values):
    """The seconds, and if `values` are kept each seed's part in the noise, [point, seed]."""
    job = {
        "kind": "sweep",
        "seeds": seeds,
        "values": values,
        "arena": common.ARENA,
        "task": common.GRIDWORLD,
        "features": FEATURES,
        "td": {"learning_rate": RATES, "batch_size": BATCH_SIZES, "updates": updates},
        "theory": {"models": [], "plateau": "floor", "spectrum": False},
    }
    with tempfile.TemporaryDirectory() as folder:
        start, wall = time.process_time(), time.perf_counter()
        results = tdray.run(job, out=folder, workers=0, quiet=True)
        on_cpu = min(1, (time.process_time() - start) / (time.perf_counter() - wall))
        seconds = on_cpu * np.sum(results.table("learners")["seconds"])
        if not values:
            return seconds, None
        parts = results.sql("""
            select sum(visit_share * (learned - mean) ** 2) from (
                select *, avg(learned) over (partition by learning_rate, batch_size, state) as mean
                from learners join "values" using (learner_id) join states using (state)
            ) group by learning_rate, batch_size, seed order by learning_rate, batch_size, seed
        """)
        return seconds, np.reshape(parts[0], (-1, seeds)) * seeds / (seeds - 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--updates", type=int, default=500)
    parser.add_argument("--estimate", action="store_true", help="scale up a pilot's time")
    options = parser.parse_args()

    noise, ours = exact(options.updates)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"exact: {ours:.1f} s, {megabytes:,.0f} MB at most", flush=True)

    _, parts = simulate(options.updates, PILOT_SEEDS, values=True)
    needed = (parts.std(axis=1, ddof=1) / parts.mean(axis=1) / PRECISION) ** 2
    seeds, ratios = math.ceil(np.median(needed)), parts.mean(axis=1) / noise
    print(f"pilot: simulated over exact noise {ratios.min():.2f} to {ratios.max():.2f}")
    print(f"seeds for 2%: {needed.min():,.0f} to {needed.max():,.0f}, median {seeds:,}")
    run = PILOT_SEEDS if options.estimate else seeds
    theirs = simulate(options.updates, run, values=False)[0] * seeds / run
    how = f"scaled up from {run} seeds" if options.estimate else "measured"
    print(f"simulation: {theirs:.1f} s ({how}); exact is {theirs / ours:.1f}x as fast")
