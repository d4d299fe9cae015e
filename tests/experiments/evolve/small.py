"""A small evolution. The tests keep to its shapes where they can, to compile little."""

import tdray
from tdray.experiments.evolve.evolution import Evolution
from tdray.experiments.evolve.space import Space

JOB = {
    "kind": "evolve",
    "seeds": 2,
    "arena": {"x": [0, 150], "y": [0, 150], "bin": 10, "shape": "circle"},
    "task": {"type": "gridworld", "rewards": [[45, 55], [105, 95]], "policy": "goal_seeking"},
    "features": {"type": "place", "count": 8, "width": 15},
    "td": {"learning_rate": 0.1, "episode_length": 30, "updates": 40},
    "search": {"generations": 12},
}


def run(out, changes=(), workers=0):
    return tdray.run(JOB, out, workers=workers, overrides=changes, quiet=True)


def planned(changes=(), control="none", seed=0):
    """The process and one evolution of the job."""
    job = tdray.load_job(JOB, changes)
    experiment = job.plan()
    _, features, td = experiment.grid[0]
    space = Space.of(features.parametric(experiment.task.states, seed), job.search)
    evolution = Evolution(seed, control, td, job.search.under(control), space)
    return experiment.task.process(td.episode_length), evolution


def contents(results):
    """Every table in a fixed order, without timings."""
    return {
        name: results.sql(f"select columns(lambda c: c != 'seconds') from {name} order by all")
        for name in results.tables
    }
