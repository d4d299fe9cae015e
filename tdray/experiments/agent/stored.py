"""Earlier results as the input of a job, and agents as their tables have them."""

import copy
import hashlib
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from pydantic import model_validator

from tdray.agents.frame import Frame, Population
from tdray.agents.frozen import Frozen
from tdray.agents.navigation import Navigation, NavigationPhase, Setup, setups
from tdray.core.errors import InputError
from tdray.core.inputs import Input
from tdray.core.settings import Settings, suggest
from tdray.experiments.agent.tables import CONDITION
from tdray.experiments.catalogue import KINDS
from tdray.report.parts import plain
from tdray.report.queries import arrays, records
from tdray.results.location import open_folder
from tdray.results.reader import Results
from tdray.tasks.arena import Arena

Where: TypeAlias = dict[str, str | int | float | list[str]]  # values by column
Row: TypeAlias = dict[str, Any]
_READ: tuple[str, ...] = ("agents", "agent_fields", "evolutions", "fields", "solutions", "states")
_READ += ("recordings", "epochs", "cell_fields")


class ResultsFolder(Input):
    """A local results folder. Its tables of fields are shipped with a job."""

    taken: Callable[[], object]  # returns what identifies the part that its section takes

    def __init__(self, given: Any, folder: Path, key: str) -> None:
        given = given.location if isinstance(given, Results) else given
        if not isinstance(given, str | Path) or "://" in str(given):
            raise ValueError("should be the path of a results folder on this machine")
        super().__init__(given, folder, key)

    def files(self) -> list[Path]:
        assert self.path is not None
        if not self.path.is_dir():
            raise InputError(f"{self.name}: no such folder (looked for {self.path})")
        parts = (part for table in _READ for part in self.path.glob(f"tables/{table}/*.parquet"))
        return sorted([*self.path.glob("*.json"), *parts])

    @cached_property
    def digest(self) -> str:
        """Of what is `taken` alone, so that the folder may gain seeds and conditions."""
        return hashlib.sha256(repr(self.taken()).encode()).hexdigest()

    def open(self, *kinds: str) -> Results:
        """Return the results, if they are of one of these `kinds`."""
        self.files()
        results = Results(open_folder(str(self.path)), KINDS)
        if (kind := results.manifest.kind) not in kinds:
            wanted = " or ".join(map(repr, kinds))
            raise InputError(f"{self.name} holds a job of kind {kind!r}, and not {wanted}")
        return results


class FromResults(Settings):
    """A section with the key `results`, of which it takes the part that `where` chooses."""

    where: Where = {}

    @abstractmethod
    def identity_of_part(self) -> object:
        """Return plain values that change whenever the rows that it takes do."""

    @model_validator(mode="after")
    def _own_the_folder(self) -> Self:
        if (given := vars(self)["results"]) is not None:
            vars(self)["results"] = own = copy.copy(given)  # another section may hold it too
            vars(own).pop("digest", None)
            own.taken = self.identity_of_part
        return self


def one_condition(rows: list[Row], where: Where, keys: list[str], what: str) -> list[Row]:
    """Return the `rows` with the values of `where`, if those leave no choice among the `keys`."""
    if not rows:
        raise InputError(f"{what}: none has finished")
    for key, value in where.items():
        if key not in rows[0]:
            raise InputError(f"{what}: where: unknown column {key!r}; {suggest(key, keys)}")
        wanted = (", ".join(value) or "nothing") if isinstance(value, list) else value
        if not any(row[key] == wanted for row in rows):
            raise InputError(f"{what}: none has {key} = {wanted!r}, only {_some(rows, key)}")
        rows = [row for row in rows if row[key] == wanted]
    for key in keys:
        if len({row[key] for row in rows}) > 1:
            raise InputError(
                f"{what} differ in {key}, which is {_some(rows, key)}; choose one with `where`"
            )
    return rows


def _some(rows: list[Row], key: str) -> str:
    values = list(dict.fromkeys(row[key] for row in rows))
    shown = [repr(each) if isinstance(each, str) else plain(each) for each in values[:8]]
    return " or ".join(shown + ["..."] * (len(values) > 8))


def chosen_agents(folder: ResultsFolder, results: Results, where: Where) -> list[Row]:
    """Return the rows of the agents of one condition, in the order of their seeds."""
    rows = records(results, "from agents where status != 'failed' order by seed")
    return one_condition(rows, where, list(CONDITION), f"{folder.name}: its agents")


def stored_setups(results: Results) -> list[Setup]:
    """Return the arena and the task of each phase of an agent job."""
    job = results.job
    arena, task = Arena.model_validate(job["arena"]), Navigation.model_validate(job["task"])
    phases = [NavigationPhase.model_validate(phase) for phase in job["phase"]]
    return setups(arena, task, phases, own=job["agent"]["trials"] is not None)


class Snapshot(NamedTuple):
    """An agent after one of its stored trials."""

    trial: int
    phase: int
    population: Population
    agent: Frozen

    @classmethod
    def of(cls, frame: Frame, rows: Mapping[str, Any]) -> Self:
        """Return the snapshot that these columns of `agent_fields` hold."""
        centres = np.column_stack([rows["x"], rows["y"]])[:, : len(frame.sides)]
        shapes = () if np.isnan(rows["angle"][0]) else (rows["elongation"], rows["angle"])
        population = Population(centres, rows["width"], rows["peak"], *shapes)
        weights = rows["critic_weight"], np.stack(rows["actor_weights"], axis=1).astype(float)
        agent = Frozen(frame, frame.fields(population), *weights)
        return cls(int(rows["trial"][0]), int(rows["phase"][0]), population, agent)


def read_snapshots(
    results: Results, frame: Frame, agent_ids: list[str], trials: list[int]
) -> list[list[Snapshot]]:
    """Return, for each of the agents, its snapshots at those of the `trials` that it has."""
    query = """
        select *, list_position($ids, agent_id) - 1 as member from agent_fields
        where list_contains($ids, agent_id) and list_contains($wanted, trial)
        order by member, trial, feature
    """
    rows = arrays(results, query, ids=agent_ids, wanted=trials)
    found: list[list[Snapshot]] = [[] for _ in agent_ids]
    firsts = np.flatnonzero(rows["feature"] == 0)
    for first, last in zip(firsts, [*firsts[1:], None], strict=False):
        own = {name: column[first:last] for name, column in rows.items()}
        found[own["member"][0]].append(Snapshot.of(frame, own))
    return found


def stored_trials(results: Results, agent_id: str) -> list[int]:
    """Return the trials after which an agent was stored."""
    query = "select distinct trial from agent_fields where agent_id = $id order by trial"
    return list(arrays(results, query, id=agent_id)["trial"].tolist())


def check_stored(results: Results, agent: Row, trial: int | None, key: str) -> int:
    """Return `trial`, by default the agent's last, if it is stored."""
    trial, stored = (
        agent["trials"] if trial is None else trial,
        stored_trials(results, agent["agent_id"]),
    )
    if trial not in stored:
        why = (
            f", since it diverged at trial {agent['diverged_at']:,}" if agent["diverged_at"] else ""
        )
        nearest = sorted(sorted(stored, key=lambda each: abs(each - trial))[:4])
        raise InputError(
            f"{key}: the agent of seed {agent['seed']} was not stored after trial {trial:,}{why}; "
            f"the nearest are {nearest}"
        )
    return int(trial)


def check_same_arena(arena: Arena, theirs: Arena, whose: str) -> None:
    """Refuse an `arena` whose coordinates are not those of `theirs`. Bins and walls may differ."""
    for key in ("shape", "x", "y", "length", "loop"):
        here, there = (getattr(each, key) or None for each in (arena, theirs))
        if here != there:
            raise InputError(f"arena.{key} is {here}, but in {whose} it is {there}")
