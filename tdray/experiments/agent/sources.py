"""Agents that start from the fields that an evolution found, or from recorded cells' fields."""

import math
from functools import cached_property
from typing import Literal

import numpy as np

from tdray.agents.frame import Frame, Population
from tdray.agents.place import FirstFields
from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.experiments.agent.stored import ResultsFolder, Where, check_same_arena, one_condition
from tdray.experiments.evolve.tables import CONDITION
from tdray.geometry.track.graph import Track
from tdray.report.queries import arrays, records
from tdray.results.reader import Results
from tdray.tasks.arena import Arena

LENGTH_SLACK = 0.02  # of a track's length: how far its edges' sum may differ from it


class _FromResults(FirstFields):
    results: ResultsFolder
    where: Where = {}

    def _placed(self, arena: Arena, source: Results, points: Floats) -> Floats:
        """The `points` [field, xy] of the `source`'s arena, as [field, axis] of the agent's."""
        if not source.job.get("arena"):
            raise InputError(f"{self.results.name}: its fields lie in no [arena]")
        theirs = Arena.model_validate(source.job["arena"])
        track = theirs.geometry
        if not (arena.length and theirs.nodes and isinstance(track, Track)):
            check_same_arena(arena, theirs, self.results.name)
            return points[:, : len(Frame.of(arena).sides)]
        if (track.ends[1:, 0] != track.ends[:-1, 1]).any():
            raise InputError(f"{self.results.name}: the edges of its track do not form one line")
        length, loop = track.edges.length.sum(), bool(track.ends[0, 0] == track.ends[-1, 1])
        if abs(length / arena.length - 1) > LENGTH_SLACK or loop != bool(arena.loop):
            raise InputError(
                f"arena: the track of {self.results.name} has length = {length:.4g} and "
                f"loop = {str(loop).lower()}"
            )
        return np.asarray(track.unrolled(points)[:, None] * arena.length / length)


class EvolvedFields(_FromResults):
    """An agent takes the evolution of its own seed, or else the only one that `where` leaves."""

    type: Literal["evolved"] = "evolved"
    stage: Literal["initial", "final"] = "final"

    @cached_property
    def _found(self) -> tuple[Results, dict[int, dict[str, Floats]]]:
        """The source, and by seed the columns of its fields."""
        source, name = self.results.open("evolve"), self.results.name
        rows = records(source, "from evolutions where status = 'ok' order by seed")
        keys, where = (
            sorted(CONDITION, key="condition_id".__eq__),
            {"control": "none", **self.where},
        )
        rows = one_condition(rows, where, keys, f"{name}: its evolutions")
        section = source.manifest.conditions[f"features.{rows[0]['feature_set']}"]
        plain = not (section.get("directional") or section.get("stretch"))
        if not (plain and section["type"] == "place" and section["profile"] == "gaussian"):
            raise InputError(
                f"{name}: an agent's fields are Gaussian place fields without `stretch` or a "
                f"direction, and those of {rows[0]['feature_set']!r} are not"
            )
        query = """
            select seed, x, y, width, amplitude from fields
            where stage = $stage and list_contains($ids, evolution_id) order by seed, field
        """
        found = arrays(source, query, stage=self.stage, ids=[row["evolution_id"] for row in rows])
        return source, {
            row["seed"]: {key: own[found["seed"] == row["seed"]] for key, own in found.items()}
            for row in rows
        }

    def population(self, arena: Arena, seed: int) -> Population:
        source, by_seed = self._found
        if seed not in by_seed and len(by_seed) > 1:
            raise InputError(
                f"{self.results.name} has no finished evolution of seed {seed}; run that seed, or "
                f"give every agent the same fields with where = {{ seed = {min(by_seed)} }}"
            )
        own = by_seed.get(seed) or next(iter(by_seed.values()))
        centres = self._placed(arena, source, np.column_stack([own["x"], own["y"]]))
        return Population(centres, own["width"], own["amplitude"])


class RecordedFields(_FromResults):
    """A Gaussian for each firing field that a job of maps found in one epoch."""

    type: Literal["recorded"] = "recorded"

    @cached_property
    def _found(self) -> tuple[Results, dict[str, Floats]]:
        source, name = self.results.open("maps", "compare"), self.results.name
        keys = ["recording", "epoch"]
        rows = records(source, "select recording, epoch from epochs order by all")
        [row, *_] = one_condition(rows, self.where, keys, f"{name}: its epochs")
        query = """
            select x, y, size, peak_rate from cell_fields
            where recording = $recording and epoch = $epoch order by cell, field
        """
        found = arrays(source, query, **row)
        if not len(found["x"]):
            raise InputError(f"{name}: no cell has a field in {row['recording']}, {row['epoch']}")
        return source, found

    def population(self, arena: Arena, seed: int) -> Population:
        source, found = self._found
        centres = self._placed(arena, source, np.column_stack([found["x"], found["y"]]))
        radii = found["size"] / 2 if centres.shape[1] == 1 else np.sqrt(found["size"] / np.pi)
        # A field's border is where a Gaussian has fallen to the threshold.
        widths = radii / math.sqrt(-2 * math.log(source.job["measures"]["field_threshold"]))
        return Population(centres, widths, found["peak_rate"] / found["peak_rate"].mean())
