"""Every job kind, small and large, through the command line, Python and a submitted job.

tdray has one worker, and its time is all that a user waits for: start-up, compilation, theory,
tables and report. A baseline only computes, on one thread. It is timed on a slice of the job, with
its compilation, and scaled up. Sizes are drawn from --seed, and the recordings are synthetic.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common
import jax
import numpy as np
import plain
import pyarrow.csv
from scipy.ndimage import gaussian_filter

import tdray
from tdray.experiments.maps.cohort import write_cohort
from tdray.features.place import Place
from tdray.tasks.arena import Arena
from tdray.tasks.gridworld import Gridworld
from tdray.td.error_measure import ErrorMeasure
from tdray.td.schedule import measured_updates

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.cluster.rig import start_job_server

CHAIN = Gridworld(**common.GRIDWORLD).build(Arena(**common.ARENA))
LENGTH, DISCOUNT = 350, 0.9
CURVE_SEEDS = 20  # what a simulated expected curve of a comparison is given


def scaled_up(work, repeats):
    """The seconds of a first call, which compiles, and of as many more as make `repeats`."""
    start = time.process_time()
    jax.block_until_ready(work())
    return time.process_time() - start + (repeats - 1) * common.timed(work, repeats=1)


def problem(stops):
    process = CHAIN.process(LENGTH)
    return stops, process.true_value(DISCOUNT), ErrorMeasure.of(process, {}).weights, DISCOUNT


def plain_sweep(fields, rates, updates, repeats):
    features = Place(count=fields).matrix(CHAIN.states)
    fixed = features, plain.chain_tables(CHAIN), problem(measured_updates(updates))
    arguments = jax.device_put((np.zeros(1, int), np.array(rates), *fixed))
    return scaled_up(lambda: plain.sweep(*arguments, (updates, 1, LENGTH), False), repeats)


def in_arena(kind, seeds, fields, **td):
    job = {"kind": kind, "seeds": seeds, "arena": common.ARENA, "task": common.GRIDWORLD}
    return job | {"features": {"type": "place", "count": fields}, "td": td}


def sweep(size, large, _folder):
    seeds, updates, fields = size(30 if large else 3), size(50_000 if large else 2000), size(120)
    rates = np.geomspace(0.01, 0.2, size(12 if large else 3)).tolist()
    job = in_arena("sweep", seeds, fields, learning_rate=rates, updates=updates)
    return job, plain_sweep(fields, rates, updates, seeds), "plain vmap"


def evolve(size, large, _folder):
    seeds, fields, updates = 4 if large else 1, size(60), size(500)
    search = {"population": size(30 if large else 12), "generations": size(150 if large else 15)}
    job = in_arena("evolve", seeds, fields, learning_rate=0.01, updates=updates)
    centres = np.random.default_rng(0).uniform(0, 150, (search["population"], fields, 2))
    fixed = CHAIN.states.coordinates, 0.01, plain.chain_tables(CHAIN), problem(np.array([updates]))
    arguments = jax.device_put((0, centres, 10.0, *fixed))
    seconds = min(
        scaled_up(
            lambda way=way: plain.generation(*arguments, (updates, 1, LENGTH), way),
            seeds * search["generations"],
        )
        for way in (False, True)
    )
    return job | {"search": search}, seconds, "plain vmap or map"


def cohort(kind, recordings, cells, folder):
    file = write_cohort(folder / "cohort", recordings=recordings, cells=cells)
    return tdray.load_job(file, {"kind": kind}).model_dump(mode="json")


def plain_maps(epoch):
    """Histograms and a Gaussian filter. maps.py has pynapple and opexebo, on arrays."""
    path, spikes = (pyarrow.csv.read_csv(epoch[name]) for name in ("position", "spikes"))
    when, x, y = (path[name].to_numpy() for name in ("time", "x", "y"))
    running = np.hypot(np.gradient(x, when), np.gradient(y, when)) > 3
    frame = np.searchsorted((when[1:] + when[:-1]) / 2, spikes["time"].to_numpy())
    cell, frame = spikes["cell"].to_numpy()[running[frame]], frame[running[frame]]
    edges = np.arange(0, 151, 3)
    counts = np.histogramdd((cell, x[frame], y[frame]), (np.arange(cell.max() + 2), edges, edges))[
        0
    ]
    seconds = np.histogram2d(x[running], y[running], edges)[0] * np.median(np.diff(when))
    return gaussian_filter(counts, 1, axes=(1, 2)) / (gaussian_filter(seconds, 1) + 1e-12)


def maps(size, large, folder):
    job = cohort("maps", 4 if large else 1, size(200 if large else 15), folder)
    epochs = [each[name] for each in job["recording"] for name in ("pre", "post")]
    return job, common.timed(lambda: list(map(plain_maps, epochs)), 1), "NumPy maps alone"


def compare(size, large, folder):
    cells = size(60 if large else 10)
    job = cohort("compare", 3 if large else 1, cells, folder)
    versions = (  # null draws and exchanges
        2 * (job["compare"]["draws"] + 2 * job["compare"]["secondary_draws"])
        + job["compare"]["shams"]
    )
    curves = len(job["recording"]) * versions * 2 * 2 * CURVE_SEEDS  # two folds, two epochs
    rates = np.geomspace(0.01, 1, 8)
    return job, plain_sweep(cells, rates, job["td"]["updates"], curves), "plain vmap of each draw"


def commands(file, server):
    """For each interface, what to run with a results folder appended."""
    script = "import sys, tdray; tdray.run(*sys.argv[1:], workers=1)"
    module = [sys.executable, "-m", "tdray"]
    return {
        "command": [*module, "run", file, "--workers=1", "--out"],
        "Python": [sys.executable, "-c", script, file],
        "submitted": [*module, "submit", file, "--workers=1", "--address", server.url, "--out"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", help="one job kind")
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)

    def size(typical):
        return round(typical * random.uniform(0.75, 1.33))

    kinds = [
        kind for kind in (sweep, evolve, maps, compare) if options.only in (None, kind.__name__)
    ]
    with start_job_server() as server:
        for kind, large in ((kind, large) for kind in kinds for large in (False, True)):
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                job, theirs, baseline = kind(size, large, folder)
                (folder / "job.json").write_text(json.dumps(job))
                line = (
                    f"{kind.__name__}, {'large' if large else 'small'}: {baseline} {theirs:.1f} s"
                )
                for interface, command in commands(folder / "job.json", server).items():
                    start = time.perf_counter()
                    ran = subprocess.run(
                        [*command, folder / interface],
                        env=server.client,
                        capture_output=True,
                        text=True,
                    )
                    if ran.returncode:
                        sys.exit(ran.stdout + ran.stderr)
                    ours = time.perf_counter() - start
                    line += f"; {interface} {ours:.1f} s, {theirs / ours:.2f}x"
                print(line, flush=True)


if __name__ == "__main__":
    main()
