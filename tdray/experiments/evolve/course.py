"""An evolution from its checkpoint to its assessment, as rounds of work for the pool.

How the work is cut depends on the evolution alone, never on the number of workers.
"""

from collections.abc import Callable, Generator
from typing import Any, TypeAlias

import numpy as np

from tdray.experiments.evolve.assessment import (
    TUNING_RUNS,
    Assessment,
    assess,
    best_rates,
    tune,
)
from tdray.experiments.evolve.evolution import Evolution
from tdray.experiments.evolve.generations import method_of, run_generations, score_candidates, tell
from tdray.experiments.evolve.history import Log
from tdray.tasks.base import Process

SEGMENT_SECONDS = 2.0  # of whole generations in one item
SHARE_SECONDS = 0.25  # of one generation's candidates in one item

Call: TypeAlias = tuple[Any, ...]  # a function, and its arguments after process and evolution
Course: TypeAlias = Generator[list[Call], list[Any], Assessment]


def shares(evolution: Evolution, states: int) -> int:
    """The items over which each population is spread. With 1, an item is whole generations."""
    if evolution.blind:
        return 1
    population = evolution.search.method_class.population(evolution.search)
    wanted = population * evolution.candidate_seconds(states) // SHARE_SECONDS
    return int(np.clip(wanted, 1, population))


def course(
    evolution: Evolution, process: Process, log: Log, advance: Callable[[float], None]
) -> Course:
    """Yields calls that may run side by side, and is sent their results in the same order."""
    total, items = evolution.search.generations, shares(evolution, len(process.states))
    segment = max(1, int(SEGMENT_SECONDS / evolution.generation_seconds(process)))
    advance(log.generations)
    while (done := log.generations) < total:
        if items == 1:
            generations = range(done, min(done + segment, total))
            (result,) = yield [(run_generations, log.state, generations)]
        else:
            asked, drawn = method_of(evolution).ask(log.state, evolution.generator(done), None)
            scores = yield [(score_candidates, done, part) for part in np.array_split(drawn, items)]
            result = tell(evolution, asked, drawn, np.concatenate(scores))
        log.extend(*result)
        advance(log.generations - done)

    vectors = np.array([evolution.space.box.start, log.state["solution"]])
    tuned = yield [(tune, vectors, run) for run in range(TUNING_RUNS)]
    assessments: list[Assessment] = yield [(assess, vectors, best_rates(tuned))]
    return assessments[0]
