"""How often does a job whose scores are random report a shift beyond its drift control?

    python jobs/studies/drift.py [--jobs 200]

An evolution depends on its own seed alone, so jobs of five seeds each are run as one.
"""

import argparse
import tempfile

import numpy as np

import tdray
from tdray.analysis.samples import t_test
from tdray.experiments.evolve.shifts import paired_differences

SEEDS = 5


def false_alarms(jobs: int, method: str, workers: int | None = None) -> int:
    job = {
        "kind": "evolve",
        "seeds": jobs * SEEDS,
        "arena": {"x": [0, 150], "y": [0, 150], "bin": 15, "shape": "circle"},
        "task": {"type": "gridworld", "rewards": [[46, 55], [100, 61], [73, 109]]},
        "features": {"type": "place", "count": 10},
        "td": {"learning_rate": 0.01, "episode_length": 10, "updates": 5},
        "search": {
            "method": method,
            "generations": 10,
            "score": "random",
            "controls": ["random_scores"],
        },
    }
    with tempfile.TemporaryDirectory() as out:
        pairs = paired_differences(tdray.run(job, out, workers=workers, quiet=True))
    (differences,) = (row["differences"] for row in pairs if row["baseline"] == "random_scores")
    return sum(t_test(one).sign != 0 for one in np.reshape(differences, (jobs, SEEDS)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    for method in ("cross_entropy", "gradient"):
        alarms = false_alarms(arguments.jobs, method, arguments.workers)
        print(f"{method}: {alarms} of {arguments.jobs} jobs report a shift", flush=True)
