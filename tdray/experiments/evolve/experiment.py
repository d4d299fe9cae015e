"""Run the evolutions that the store lacks, side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from tdray.cluster.pool import Outcome, Shared, Work
from tdray.core.errors import WorkError
from tdray.core.settings import fingerprint
from tdray.experiments.base import Experiment, Session
from tdray.experiments.evolve.course import course
from tdray.experiments.evolve.evolution import Condition, Evolution, Unit
from tdray.experiments.evolve.generations import method_of
from tdray.experiments.evolve.history import Log
from tdray.experiments.evolve.rows import commit_row, evolution_rows
from tdray.experiments.evolve.search import Search
from tdray.experiments.evolve.shifts import shift_rows
from tdray.experiments.evolve.space import Space
from tdray.experiments.evolve.summary import summary
from tdray.experiments.evolve.tables import LEDGER, SHIFTS
from tdray.experiments.task.prepared import prepare
from tdray.tasks.base import Process, Task

BLIND_COST = 0.1  # of a generation with random scores, for the progress bar


def _weight(unit: Unit) -> float:
    td = unit.condition.td
    return td.updates * td.batch_size * (BLIND_COST if unit.control == "random_scores" else 1)


class _Running:
    """One evolution on the driver: it hands out a round of work, and gathers the results."""

    def __init__(
        self, session: Session, unit: Unit, search: Search, process: Process, shared: Shared
    ) -> None:
        self._session, self._unit, self._shared = session, unit, shared
        self._states = process.states
        space = Space.of(unit.condition.features.parametric(process.states, unit.seed), search)
        self._evolution = evolution = Evolution(
            unit.seed, unit.control, unit.condition.td, search.under(unit.control), space
        )
        self._log = Log(session.store, unit.evolution_id, method_of(evolution).start())
        self._course = course(
            evolution, process, self._log, lambda n: session.progress.advance(n * _weight(unit))
        )
        self._label = f"evolution {unit.evolution_id} (seed {unit.seed})"
        self._results: dict[int, Any] = {}
        self._awaited = 0
        self._seconds = 0.0
        self.failure: str | None = None

    def first_round(self) -> list[Work]:
        return self._work(next(self._course))

    def next_round(self, outcome: Outcome, place: int) -> list[Work]:
        """Nothing until the whole round is in. After the last round, stores the rows."""
        self._seconds += outcome.seconds
        self._results[place] = outcome.value
        if outcome.error is not None:
            self.failure = outcome.error
        if len(self._results) < self._awaited:
            return []
        unit, evolution, store = self._unit, self._evolution, self._session.store
        if self.failure is not None:  # its checkpoints stay, for the next attempt
            row = commit_row(unit, evolution, self._seconds, "failed", self.failure)
            store.add(LEDGER, {"evolutions": row})
            return []
        try:
            return self._work(self._course.send([self._results[i] for i in range(self._awaited)]))
        except StopIteration as end:
            found = self._log.whole(), end.value, self._seconds
        store.add(LEDGER, evolution_rows(unit, evolution, self._states, *found))
        store.drop_checkpoint(unit.evolution_id)
        return []

    def _work(self, calls: Sequence[tuple[Any, ...]]) -> list[Work]:
        self._results, self._awaited = {}, len(calls)
        return [
            Work(function, (self._shared, self._evolution, *args), self._label, (self, place))
            for place, (function, *args) in enumerate(calls)
        ]


@dataclass(frozen=True)
class EvolveExperiment(Experiment):
    task: Task
    search: Search
    grid: Sequence[Condition]
    controls: Sequence[str]
    seeds: Sequence[int]
    binding: Mapping[str, object]

    def conditions(self) -> Mapping[str, object]:
        return self.binding

    def run(self, session: Session) -> str:
        store = session.store
        done = store.resume(LEDGER)
        units = (
            Unit(fingerprint(condition.condition_id, control, seed), condition, control, seed)
            for condition, control, seed in product(self.grid, self.controls, self.seeds)
        )
        missing = [unit for unit in units if unit.evolution_id not in done]
        failures = self._evolve(session, missing) if missing or not store.intact() else []
        store.replace(SHIFTS, shift_rows(store.results()))
        if failures:
            raise WorkError(
                f"{len(failures):,} of {len(missing):,} evolutions failed, and will be tried again "
                f"by the next run. The first: {failures[0]}"
            )
        return summary(store.results())

    def _evolve(self, session: Session, units: list[Unit]) -> list[str]:
        """Returns the reasons of those that failed."""
        pool = session.pool
        ready = prepare(session, self.task, [condition.td for condition in self.grid])
        shared = {length: pool.share(each.process) for length, each in ready.items()}

        def first_rounds() -> Iterator[Work]:
            for unit in units:
                length = unit.condition.td.episode_length
                running = _Running(
                    session, unit, self.search, ready[length].process, shared[length]
                )
                yield from running.first_round()

        session.progress.begin("Evolutions", self.search.generations * sum(map(_weight, units)))
        failures: dict[_Running, str] = {}
        for outcome in pool.run(first_rounds()):
            running, place = outcome.work.tag
            for work in running.next_round(outcome, place):
                pool.add(work)
            if running.failure is not None:
                failures[running] = running.failure
        return list(failures.values())
