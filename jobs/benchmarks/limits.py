"""A job at each stated limit, as a whole `tdray run`: its time, and its peak memory.

python jobs/benchmarks/limits.py [NAME ...] [--share 0.1] [--workers 1]

All inputs are synthetic. The whole list wants 13 GB of memory, and room on disk for 2 billion rows.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import common  # noqa: F401
import numpy as np
import psutil

TABULAR = {"type": "tabular"}


def sweep(task, features=TABULAR, **changes):
    td = {"learning_rate": 0.1, "updates": 10, "episode_length": 20} | changes.pop("td", {})
    return {"kind": "sweep", "task": task, "features": features, "td": td} | changes


def random_chain(folder, states):
    """Five moves from each state to any others: the worst kind for a sparse factorisation."""
    random = np.random.default_rng(0)
    np.savez(
        folder / "chain.npz",
        transitions_data=random.dirichlet(np.ones(5), states).ravel(),
        transitions_indices=random.integers(states, size=5 * states),
        transitions_indptr=5 * np.arange(states + 1),
        transitions_shape=[states, states],
        rewards=random.normal(size=states),
    )
    return {"type": "chain", "file": "chain.npz"}


def in_arena(bins, features=TABULAR, **changes):
    side = math.isqrt(bins)
    arena = {"x": [0, side], "y": [0, side], "bin": 1}
    return sweep({"type": "gridworld", "rewards": [[1, 1]]}, features, arena=arena, **changes)


def matrix(folder, entries):
    shape = math.isqrt(entries // 500) ** 2, 500
    array = np.lib.format.open_memmap(folder / "matrix.npy", "w+", np.float32, shape)
    random = np.random.default_rng(0)
    for rows in np.array_split(array, 100):
        rows[:] = random.standard_normal(rows.shape, np.float32) / 20
    return in_arena(shape[0], {"type": "matrix", "file": "matrix.npy"})


def evolution(bins, count, method):
    search = {"method": method, "generations": 1}
    search |= {"steps": 1} if method == "gradient" else {"population": 2, "elites": 1}
    features = {"type": "place", "count": count, "width": 2}
    return in_arena(bins, features, kind="evolve", search=search, td={"updates": 2})


def rates(count):
    return np.linspace(0.01, 1, count).tolist()


PLACE = {"type": "place", "count": 500, "width": 200}  # so wide that they are not independent
JOBS = {  # name: the size, its unit, and the job
    "sparse": (
        100_000,
        "states",
        lambda f, n: sweep(random_chain(f, n), td={"episode_length": 350}),
    ),
    "chain": (4_000_000, "states", lambda f, n: sweep(random_chain(f, n))),
    "arena": (4_000_000, "bins", lambda f, n: in_arena(n)),
    "matrix": (500_000_000, "entries", matrix),
    "place": (500_000_000, "entries", lambda f, n: in_arena(n // 500, PLACE)),
    "evolve": (500_000_000, "entries", lambda f, n: evolution(n // 500, 500, "cross_entropy")),
    "gradient": (5000, "features", lambda f, n: evolution(2500, n, "gradient")),
    "learners": (
        1_000_000,
        "learners",
        lambda f, n: in_arena(25, seeds=n // 100, td={"learning_rate": rates(100)}),
    ),
    "updates": (
        1_000_000_000,
        "updates",
        lambda f, n: in_arena(25, td={"updates": n, "episode_length": 1}),
    ),
    "batch": (
        65_536,
        "episodes",
        lambda f, n: in_arena(
            2500,
            [TABULAR, {"type": "place"}],
            td={"batch_size": n, "episode_length": 61, "learning_rate": rates(100), "updates": 2},
        ),
    ),
    "length": (
        100_000,
        "steps",
        lambda f, n: in_arena(
            2500, [TABULAR, {"type": "place"}], td={"episode_length": n, "batch_size": 40}
        ),
    ),
    "mountain_car": (
        4000,
        "steps",
        lambda f, n: sweep({"type": "mountain_car"}, td={"episode_length": n}),
    ),
    "values": (
        2_000_000_000,
        "rows",
        lambda f, n: in_arena(10_000, seeds=n // 10**6, td={"learning_rate": rates(100)}),
    ),
}


def measure(folder, job, workers):
    """Wall seconds, core-seconds, and the peak bytes of all processes, shared pages once."""
    (folder / "job.json").write_text(json.dumps(job))
    command = [sys.executable, "-m", "tdray", "run", "job.json", "--quiet", "--workers", workers]
    start, peak, cpu = time.perf_counter(), 0, {}
    running = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    while running.poll() is None:
        with suppress(psutil.Error):
            family = [running, *(running.children(True) if workers != "0" else [])]
            sizes = (p.memory_full_info().pss for p in family)
            peak = max(peak, sum(sizes) if len(family) > 1 else running.memory_info().rss)
            cpu |= {p.pid: sum(p.cpu_times()[:2]) for p in family}
        time.sleep(0.05 if workers == "0" else 0.2)
    if running.returncode:
        sys.exit("the job failed")
    return time.perf_counter() - start, sum(cpu.values()), peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--share", type=float, default=1, help="of each limit")
    parser.add_argument("--workers", default="0")
    options = parser.parse_args()
    for name in options.names:
        limit, unit, make = JOBS[name]
        size = round(options.share * limit)
        with tempfile.TemporaryDirectory() as folder:
            wall, cpu, peak = measure(Path(folder), make(Path(folder), size), options.workers)
        each = f", {peak / size:.1f} bytes an entry" * (unit == "entries")
        print(
            f"{name}, {size:,} {unit}: {wall:.0f} s, {cpu:.0f} core-s, {peak / 1e9:.1f} GB{each}",
            flush=True,
        )


if __name__ == "__main__":
    main()
