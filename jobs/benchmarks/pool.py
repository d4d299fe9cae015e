"""What the pool costs and gains: one sweep on 0, 1 and 2 workers. Wants an idle machine.

Start-up and compilation are left out, by running a small sweep on the same pool first.

    python jobs/benchmarks/pool.py [--seconds 60]
"""

import argparse
import tempfile
import time
from unittest import mock

from common import ARENA, GRIDWORLD

from tdray.app import driver
from tdray.app.progress import show_progress
from tdray.cluster.pool import open_pool
from tdray.experiments.base import Session
from tdray.experiments.catalogue import KINDS
from tdray.experiments.sweep import plan
from tdray.results.store import open_store

SWEEP = {
    "kind": "sweep",
    "arena": ARENA,
    "task": GRIDWORLD,
    "features": {"type": "place", "count": 50, "width": 10},
    "td": {"learning_rate": [0.01, 0.02, 0.05, 0.1, 0.2], "updates": 20_000},
}
ACTORS, ITEM_SECONDS = 1000, 10


def sweep(pool, job):
    """The wall seconds of a job's work and storage, and its learners' own seconds."""
    with tempfile.TemporaryDirectory() as out, show_progress(quiet=True) as progress:
        planned = driver.plan(job, out, ())
        with open_store(out, planned.provenance, KINDS) as store:
            start = time.perf_counter()
            planned.experiment.run(Session(pool, store, progress))
            seconds = time.perf_counter() - start
            return seconds, store.results().sql("select sum(seconds) from learners")[0][0].as_py()


def item_seconds(pool, items=500):
    """The driver's processor time for an item of five learners, with the storing of their rows."""
    job = SWEEP | {"seeds": items, "td": SWEEP["td"] | {"updates": 100}}
    # An item for each seed.
    with mock.patch("tdray.td.plan.CALL_SECONDS", 0), mock.patch.object(plan, "ITEM_SECONDS", 0):
        start = time.process_time()
        sweep(pool, job)
        return (time.process_time() - start) / items


def polling_seconds():
    """The driver's cost of looking once at as many pending answers as there would be actors."""
    import ray

    never = ray.remote(resources={"absent": 1})(lambda: None)
    owed = [never.remote() for _ in range(ACTORS)]
    time.sleep(1)
    start = time.process_time()
    for _ in range(200):
        ray.wait(owed, timeout=0)
    return (time.process_time() - start) / 200


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of work for one core")
    wanted, seconds, job = parser.parse_args().seconds, {}, None
    for workers in (0, 1, 2):
        start = time.perf_counter()
        with open_pool(workers, gpus_per_worker=0) as pool:
            pool.call(abs, 0, label="start")
            started = time.perf_counter() - start
            sweep(pool, SWEEP | {"seeds": 3 * max(workers, 1)})
            if job is None:
                each = sweep(pool, SWEEP | {"seeds": 2})[1] / 2
                job = SWEEP | {"seeds": 2 * max(1, round(wanted / each / 2))}
            seconds[workers] = sweep(pool, job)[0]
            print(f"{workers} workers: {seconds[workers]:.1f} s, after {started:.1f} s of start-up")
            if workers == 2:
                # The pool looks at most twice for each item.
                item, polling = item_seconds(pool), 2 * polling_seconds()
    print(f"Two workers give {seconds[1] / seconds[2]:.2f}x one")
    print(f"One worker takes {seconds[1] / seconds[0] - 1:+.1%} beside --workers 0")
    print(
        f"An item costs the driver {item * 1e3:.1f} ms, with its rows and its share of the job's "
        f"fixed costs, and {polling * 1e3:.1f} ms more among {ACTORS:,} actors. Extrapolated, one "
        f"driver feeds {ITEM_SECONDS / (item + polling):,.0f} actors at {ITEM_SECONDS} s an item"
    )


if __name__ == "__main__":
    main()
