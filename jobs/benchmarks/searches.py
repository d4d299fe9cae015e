"""The search methods and `cmaes.SepCMA`: error on fresh episodes, and processor time.

    pip install cmaes
    python jobs/benchmarks/searches.py DATA [--seeds 5] [--only NAME]

DATA holds stensola2012-mec/. All methods start from the same fields and use the same evaluator.
Each one's time includes its compilation. The gradient method's defaults were chosen on the
setting "arena", with seeds 100 to 102.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
from cmaes import SepCMA

import tdray
from tdray.cluster.environment import one_thread
from tdray.experiments.evolve.assessment import assess
from tdray.experiments.evolve.evolution import Evolution
from tdray.experiments.evolve.generations import Scorer, method_of, run_generations
from tdray.experiments.evolve.search import NO_CONTROL
from tdray.experiments.evolve.space import Space

JOB = Path(__file__).parents[1] / "evolve.toml"


def settings(data: Path) -> dict[str, dict[str, object]]:
    """Changes to jobs/evolve.toml."""
    return {
        "arena": {},
        "stensola": {
            "arena": {"x": [-75, 75], "y": [-75, 75], "bin": 3},
            "task": {
                "type": "recording",
                "position": str(data.absolute() / "stensola2012-mec" / "BEN_pos.mat"),
                "position_scale": 0.45,
                "rewards": [[-29, -20], [25, -14], [-2, 34]],
            },
        },
        "wide": {
            "arena": {"x": [0, 120], "y": [0, 200], "bin": 4},
            "task": {"type": "gridworld", "rewards": [[30, 50], [90, 160]], "policy": "random"},
            "features": {"type": "place", "count": 30, "width": 15},
            "td": {"learning_rate": 0.05, "discount": 0.95, "episode_length": 200, "updates": 300},
        },
        "narrow": {
            "arena": {"x": [0, 100], "y": [0, 100], "bin": 2.5, "shape": "circle"},
            "task.rewards": [[26, 36], [71, 31], [66, 74], [36, 69]],
            "features": {"type": "place", "count": 100, "width": 6},
            "td": {"learning_rate": 0.02, "discount": 0.8, "episode_length": 150, "updates": 400},
        },
    }


def own_method(process, evolution):
    generations = range(evolution.search.generations)
    state, _ = run_generations(process, evolution, method_of(evolution).start(), generations)
    return state["solution"]


def separable_cma(process, evolution):
    """Candidates are clipped to the walls for scoring, as ours are: resampling them is slower."""
    box, search, scorer = evolution.space.box, evolution.search, Scorer(process, evolution)
    optimiser = SepCMA(
        np.zeros(len(box.start)), 1.0, seed=evolution.seed, population_size=search.population
    )

    def placed(offsets):
        return np.clip(box.start + box.spread * offsets, box.low, box.high)

    for generation in range(search.generations):
        offsets = np.array([optimiser.ask() for _ in range(search.population)])
        scores = np.nan_to_num(scorer.scores(generation, placed(offsets)), nan=1e30)
        optimiser.tell(list(zip(offsets, scores, strict=True)))
    return placed(optimiser.mean)


METHODS = {
    "eq. 2.4": ({"search.smoothing": 1}, own_method),
    "smoothed": ({}, own_method),
    "SepCMA": ({}, separable_cma),
    "gradient": ({"search.method": "gradient"}, own_method),
}


def measure(overrides, search, seeds):
    """The mean error of the first and the last fields, and the seconds of all the searches."""
    import jax

    job = tdray.load_job(JOB, overrides)
    experiment = job.plan()
    (condition,) = experiment.grid
    process = experiment.task.process(condition.td.episode_length)
    code_of = partial(condition.features.parametric, process.states)
    evolutions = [
        Evolution(seed, NO_CONTROL, condition.td, job.search, Space.of(code_of(seed), job.search))
        for seed in range(seeds)
    ]
    jax.clear_caches()
    began = time.process_time()
    solutions = [search(process, evolution) for evolution in evolutions]
    seconds = time.process_time() - began
    rates = np.full(2, condition.td.learning_rate)
    errors = [
        assess(process, evolution, np.array([evolution.space.box.start, found]), rates).scores[:, 0]
        for evolution, found in zip(evolutions, solutions, strict=True)
    ]
    return *np.mean(errors, axis=0), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", choices=settings(Path()))
    arguments = parser.parse_args()
    for name, overrides in settings(arguments.data).items():
        if arguments.only not in (None, name):
            continue
        found = {
            method: measure(overrides | changes, search, arguments.seeds)
            for method, (changes, search) in METHODS.items()
        }
        start, least, quickest = found["gradient"]
        print(f"{name}: error {start:.4g} at the start")
        for method, (_, error, seconds) in found.items():
            print(
                f"  {method:9} error {error:8.4g} in {seconds:5.1f} s; the gradient method's "
                f"error is {least / error:.2f}x that, in {quickest / seconds:.2f}x the time",
                flush=True,
            )


if __name__ == "__main__":
    with one_thread():
        main()
