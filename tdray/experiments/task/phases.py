"""`[[phase]]` sections: the task changes, and learning goes on from the last phase's weights."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field

from tdray.core.errors import InputError
from tdray.core.settings import Settings
from tdray.experiments.sections import AnyTask
from tdray.tasks.arena import Arena
from tdray.tasks.base import Task
from tdray.tasks.phases import PhasedTask
from tdray.td.grid import MAX_UPDATES, TDSetting

MAX_PHASES = 100


class PhaseSettings(Settings):
    """A `[[phase]]` section, with the keys of `[task]` that it inherits filled in."""

    updates: int = Field(ge=1, le=MAX_UPDATES, strict=True)
    task: AnyTask


def filled_in(task: Any, phases: Any) -> Any:
    """Return raw `phases` as `PhaseSettings` takes them. A key holds until a phase sets it."""
    if not isinstance(task, Mapping) or not isinstance(phases, list):
        return phases
    filled = []
    for phase in phases:
        if isinstance(phase, Mapping):
            own = {key: value for key, value in phase.items() if key != "updates"}
            if isinstance(own.get("task"), Mapping):  # as a stored job has it
                own |= own.pop("task")
            task = own if own.get("type", task.get("type")) != task.get("type") else {**task, **own}
            phase = {key: phase[key] for key in phase.keys() & {"updates"}} | {"task": task}
        filled.append(phase)
    return filled


def with_phases(job: Any) -> Any:
    """Return a raw job with its phases filled in. Without `td.updates` the first is `[task]`'s."""
    if not isinstance(job, Mapping) or not job.get("phase"):
        return job
    given = [job["phase"]] if isinstance(job["phase"], Mapping) else job["phase"]
    phases, td = filled_in(job.get("task"), given), job.get("td")
    first = phases[0] if isinstance(phases, list) and isinstance(phases[0], Mapping) else {}
    if isinstance(td, Mapping) and "updates" not in td and first.keys() == {"updates", "task"}:
        td = {**td, "updates": first["updates"]}
        return {**job, "td": td, "task": first["task"], "phase": phases[1:]}
    return {**job, "phase": phases}


def built(phases: Sequence[PhaseSettings], arena: Arena | None) -> list[tuple[Task, int]]:
    """Return each phase's task and updates."""
    return [(phase.task.build(arena), phase.updates) for phase in phases]


def over_phases(
    first: Task, later: Sequence[tuple[Task, int]], points: list[TDSetting]
) -> tuple[Task, list[TDSetting]]:
    """Return the whole task, checked against the grid, and points whose `updates` span it."""
    task, more = PhasedTask(first, later) if later else first, sum(each for _, each in later)
    if len(later) > MAX_PHASES:
        raise InputError(f"phase: there are {len(later):,}, and the limit is {MAX_PHASES}")
    if more:
        points = [point._replace(updates=point.updates + more) for point in points]
    if (most := max(point.updates for point in points)) > MAX_UPDATES:
        raise InputError(f"phase: {most:,} updates in all; the limit is {MAX_UPDATES:,}")
    task.check(max(point.episode_length for point in points))
    task.check_discount(max(point.discount for point in points))
    return task, points
