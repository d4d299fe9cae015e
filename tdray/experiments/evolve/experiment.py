"""Run the evolutions that the store lacks, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from tdray.cluster.work import Shared
from tdray.core.errors import WorkError
from tdray.experiments.base import Experiment, Session
from tdray.experiments.evolve.evolution import Condition
from tdray.experiments.evolve.search import Search
from tdray.experiments.evolve.shifts import shift_rows
from tdray.experiments.evolve.summary import summary
from tdray.experiments.evolve.tables import LEDGER, SHIFTS
from tdray.experiments.evolve.units import evolution_unit
from tdray.experiments.runner import run_units
from tdray.experiments.task.prepared import prepare
from tdray.tasks.base import Process, Task


@dataclass(frozen=True)
class EvolveExperiment(Experiment):
    """An evolution for each condition of the `grid`, control and seed."""

    task: Task
    search: Search
    grid: Sequence[Condition]
    controls: Sequence[str]
    seeds: Sequence[int]
    binding: Mapping[str, object]

    def conditions(self) -> Mapping[str, object]:
        return self.binding

    def run(self, session: Session) -> str:
        store, processes = session.store, dict[int, tuple[Process, Shared]]()
        every = product(self.grid, self.controls, self.seeds)
        units = [evolution_unit(processes, self.search, *each) for each in every]
        missing = {unit.key for unit in units} - store.resume(LEDGER)
        if missing or not store.intact():
            for length, ready in prepare(session, self.task, [c.td for c in self.grid]).items():
                processes[length] = ready.process, session.pool.share(ready.process)
        failures = run_units(session, "Evolutions", LEDGER, units)
        store.replace(SHIFTS, shift_rows(store.results()))
        if failures:
            raise WorkError(
                f"{len(failures):,} of {len(missing):,} evolutions failed, and will be tried again "
                f"by the next run. The first: {failures[0]}"
            )
        return summary(store.results())
