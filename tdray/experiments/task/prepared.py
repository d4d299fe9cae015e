"""A task made ready on an actor, once for each episode length, and its tables."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tdray.cluster.pool import Work
from tdray.core.arrays import Floats
from tdray.core.errors import WorkError
from tdray.experiments.base import Session
from tdray.experiments.task.tables import (
    AXES,
    PHASE_VALUES,
    Q_VALUES,
    REFERENCE_ERRORS,
    STATES,
    TRUE_VALUES,
)
from tdray.results.schema import Table
from tdray.tasks.base import Process, Task
from tdray.td.grid import TDSetting


class Prepared(NamedTuple):
    """A task at one episode length, with its true values."""

    process: Process
    true_values: dict[float, Floats]  # by discount
    uncertainties: dict[float, float | None]


def _prepare(task: Task, episode_length: int, discounts: list[float]) -> Prepared:
    process = task.process(episode_length)
    values = {discount: process.true_value(discount) for discount in discounts}
    for phase, discount in product(process.phases(0), discounts):
        phase.process.scales(discount)  # here, so that the driver and the other actors need not
    return Prepared(process, values, {each: process.value_uncertainty(each) for each in discounts})


def prepare(session: Session, task: Task, points: Sequence[TDSetting]) -> dict[int, Prepared]:
    """Return the task at each episode length of `points`, shortest first, and store its rows."""
    discounts = sorted({point.discount for point in points})
    lengths = sorted({point.episode_length for point in points})
    session.progress.begin("Preparing the task", len(lengths))
    items = (Work(_prepare, (task, n, discounts), "preparing the task", n) for n in lengths)
    ready: dict[int, Prepared] = {}
    for outcome in session.pool.run(items):
        if outcome.error is not None:
            raise WorkError(f"{outcome.work.label}: {outcome.error}")
        ready[outcome.work.tag] = outcome.value
        if outcome.value.process.remark:
            session.progress.note(outcome.value.process.remark)
        session.progress.advance(1)
    ready = dict(sorted(ready.items()))
    _store(session, task, list(ready.values()))
    return ready


def _store(session: Session, task: Task, ready: list[Prepared]) -> None:
    names = task.states.axes
    units = [None if task.states.reward_sites is None else "cm"] * len(names)
    session.store.replace(AXES, {"axis": range(len(names)), "name": names, "unit": units})
    _merge(session, STATES, ["episode_length"], [_state_rows(each.process) for each in ready])
    if (table := ready[0].process.q_values) is not None:
        state, action = np.indices(table.shape)
        session.store.replace(Q_VALUES, {"state": state, "action": action, "q_value": table})
    values, references, by_phase = [], [], []
    for process, true_values, uncertainties in ready:
        states = np.flatnonzero(process.valid)
        for discount, value in true_values.items():
            condition = {"discount": discount, "episode_length": process.episode_length}
            values.append(condition | {"state": states, "true_value": value[states]})
            references.append(condition | {"split_half_error": uncertainties[discount]})
            for phase, own in enumerate(each.process for each in process.phases(0)):
                valid = np.flatnonzero(own.valid)
                if process.follows is not None:
                    both = {
                        "true_value": own.true_value(discount)[valid],
                        "visit_share": own.visits[valid],
                    }
                    by_phase.append(condition | both | {"phase": phase, "state": valid})
    if by_phase:
        _merge(session, PHASE_VALUES, ["episode_length", "discount"], by_phase)
    _merge(session, TRUE_VALUES, ["episode_length", "discount"], values)
    _merge(session, REFERENCE_ERRORS, ["episode_length", "discount"], references)


def _state_rows(process: Process) -> dict[str, Any]:
    places = process.states.coordinates
    return {
        "episode_length": process.episode_length,
        "state": np.arange(len(places)),
        "x": places[:, 0],
        "y": places[:, 1] if places.shape[1] > 1 else None,
        "coordinates": places,
        "visit_share": process.visits,
        "valid": process.valid,
        "reward": process.states.rewarded,
        "direction": process.states.columns["direction"] if process.states.geometry else None,
    }


def _merge(session: Session, table: Table, keys: list[str], parts: list[dict[str, Any]]) -> None:
    """Write `parts`, and keep what earlier runs stored under other conditions."""
    earlier = table.conform(session.store.results().table(table.name))
    replaced = np.zeros(len(earlier), bool)
    for part in parts:
        replaced |= np.all([earlier[key].to_numpy() == part[key] for key in keys], axis=0)
    rows = pa.concat_tables([table.build(*parts), earlier.filter(~replaced)])
    session.store.replace(table, rows.sort_by([(key, "ascending") for key in keys]))
