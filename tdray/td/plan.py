"""Cut a grid of learners into work. The cut depends on the job alone, never on the workers."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from tdray.core.arrays import Bools, Floats, Ints
from tdray.core.settings import fingerprint
from tdray.tasks.base import Process
from tdray.td.cost import GPU_UPDATE_SECONDS, Choice, choose, measuring_seconds
from tdray.td.grid import TDSetting, grouped
from tdray.td.precision import Magnitudes, needs_float64
from tdray.td.schedule import by_phase, measured_updates, with_record
from tdray.td.structure import Structure, UpdateForm

T = TypeVar("T")

CALL_SECONDS = 0.3  # seeds are put side by side until a call has this much to do
SEGMENT_SECONDS = 15.0  # between checkpoints
CALL_ENTRIES = 2**19  # learners x states, which come back as rows
GPU_CALL_ENTRIES = 2**24
UPDATE_ENTRIES = 2**25  # learners x steps of one update, whose TD errors are held at once
MOST_LEARNERS, MOST_GPU_LEARNERS, MOST_SEEDS = 256, 4096, 256


class Group(NamedTuple):
    """Learners that run in step. They share their rule, batch size and number of updates."""

    feature_set: str
    points: list[TDSetting]
    point_ids: list[str]
    form: UpdateForm
    double: bool  # in float64
    stops: Ints  # the updates after which the errors are measured, sorted, from 0 to the last
    seconds: float  # estimated, for one seed
    start: Floats | None = None  # the first weights [seed, learner, feature], if not the set's own


class Bundle(NamedTuple):
    """Groups that read the same episodes of the same seeds."""

    groups: list[Group]
    seeds: list[int]
    call_seeds: int  # at least as many: a short bundle repeats seeds, to reuse a compiled shape
    seconds: float
    segments: int

    @property
    def episode_length(self) -> int:
        """Return T, which all its groups share."""
        return self.groups[0].points[0].episode_length

    @property
    def key(self) -> str:
        """Return the name of its checkpoint."""
        return fingerprint(
            [(g.point_ids, g.form.value, g.double) for g in self.groups],
            self.seeds,
            self.call_seeds,
            self.segments,
        )

    @property
    def learners(self) -> int:
        """Return how many it has, over all seeds."""
        return len(self.seeds) * sum(len(group.points) for group in self.groups)


def learner_id(point_id: str, seed: int) -> str:
    """Return the id of a grid point's learner for one seed."""
    return f"{point_id}-{seed}"


def evenly(things: Sequence[T], most: int) -> list[Sequence[T]]:
    """Return as few pieces of at most `most` as will do, all but the last of one size."""
    size = math.ceil(len(things) / math.ceil(len(things) / max(1, most)))
    return [things[first : first + size] for first in range(0, len(things), size)]


def _in_step(point: TDSetting) -> tuple[object, ...]:
    """What learners must share to run in one call."""
    discount = point.discount if point.online and point.n_step > 1 else None
    traced = point.trace_decay > 0
    return point.batch_size, point.updates, point.learning_rule, point.n_step, traced, discount


class Planner:
    """Cuts the learners on one process into groups, and those into bundles."""

    def __init__(
        self,
        process: Process,
        structures: Mapping[str, Structure],
        for_gpu: bool,
        record: Sequence[int] | Ints | None = None,
        schedule: Callable[[int], Ints] = measured_updates,
    ) -> None:
        """Errors are measured at `record`, and in each phase at the `schedule` of its length."""
        self._process, self._structures, self._for_gpu = process, structures, for_gpu
        self._visits, self._record, self._schedule = process.visits, record, schedule
        self._returned = max(len(self._visits), 0 if record is None else len(record))  # numbers
        self._entries = GPU_CALL_ENTRIES if for_gpu else CALL_ENTRIES

    def groups(self, point_ids: Mapping[tuple[str, TDSetting], str]) -> Iterator[Group]:
        """Yield the groups of the (feature set, point) pairs that have this episode length."""
        in_step = defaultdict(list)
        for name, point in point_ids:
            if point.episode_length == self._process.episode_length:
                in_step[name, _in_step(point)].append(point)
        for (name, _), together in in_step.items():
            for points in self._by_moments(name, together):
                doubles = self._need_float64(name, points)
                for double in sorted(set(doubles.tolist())):
                    alike = list(itertools.compress(points, doubles == double))
                    for some in evenly(alike, self._most_learners(name, alike)):
                        ids = [point_ids[name, point] for point in some]
                        yield self._group(name, list(some), ids, double)

    def _by_moments(self, name: str, points: list[TDSetting]) -> list[list[TDSetting]]:
        """Learners of one discount and trace apart, if they are so many that moments pay."""
        if points[0].trace is None:
            return [points]
        apart = grouped(points, "discount", "trace")
        return apart if self._choose(name, apart[0]).form is UpdateForm.MOMENTS else [points]

    def _need_float64(self, name: str, points: list[TDSetting]) -> Bools:
        processes = [phase.process for phase in self._process.phases(points[0].updates)]
        needs = [
            needs_float64(self._structures[name], process.visits, Magnitudes.of(points, process))
            for process in processes
        ]
        return np.asarray(np.any(needs, axis=0))

    def _choose(self, name: str, points: list[TDSetting]) -> Choice:
        return choose(self._structures[name], self._visits, points, self._for_gpu)

    def _most_learners(self, name: str, points: list[TDSetting]) -> int:
        steps, columns = points[0].steps, self._structures[name].columns
        if columns is not None:  # each step is held once for each of its features
            steps *= columns.shape[1]
        most = 8 * self._entries // self._returned
        # Many learners make moments cheap, and a GPU needs as many to be busy.
        if self._choose(name, points).form is UpdateForm.MOMENTS:
            return min(most, MOST_GPU_LEARNERS)
        if self._for_gpu:
            return min(most, MOST_GPU_LEARNERS, 8 * UPDATE_ENTRIES // steps)
        return min(most, MOST_LEARNERS, UPDATE_ENTRIES // steps)

    def _group(self, name: str, points: list[TDSetting], ids: list[str], double: bool) -> Group:
        first, (form, each) = points[0], self._choose(name, points)
        phases = self._process.phases(first.updates)
        stops = with_record(by_phase(self._schedule, phases), self._record)
        measuring = len(stops) * len(points) * measuring_seconds(self._structures[name])
        live = self._process.flow.occupancy.sum() if first.online else 1  # it stops at the end
        seconds = first.updates * each * live + measuring
        return Group(name, points, ids, form, double, stops, seconds)

    def bundles(
        self, groups: Iterable[Group], seeds: list[int], done: set[str]
    ) -> Iterator[Bundle]:
        """Yield the learners not `done`. All are cut first, so a resumed run has equal shapes."""
        stepped = not self._process.on_device
        for together in [list(groups)] if stepped else [[group] for group in groups]:
            learners = sum(len(group.points) for group in together)
            most = min(MOST_SEEDS, self._entries // (learners * self._returned))
            if stepped or not self._for_gpu:
                most = min(most, 1 if stepped else int(CALL_SECONDS / self._seconds(together)))
            pieces = evenly(seeds, most)
            for some in pieces:
                for missing, its_seeds in self._missing(together, some, done):
                    width = len(pieces[0]) if len(its_seeds) == len(some) else len(its_seeds)
                    seconds = width * self._seconds(missing)
                    # A GPU runs the seeds and the learners of a call at about the cost of one.
                    serial = seconds
                    if self._for_gpu and not stepped:
                        serial = missing[0].points[0].updates * GPU_UPDATE_SECONDS
                    segments = math.ceil(serial / SEGMENT_SECONDS)
                    yield Bundle(missing, its_seeds, width, seconds, segments)

    def _seconds(self, groups: list[Group]) -> float:
        episodes = max(group.points[0].updates * group.points[0].batch_size for group in groups)
        sampling = episodes * self._process.episode_length * self._process.step_seconds
        return sampling + sum(group.seconds for group in groups)

    def _missing(
        self, groups: list[Group], seeds: Sequence[int], done: set[str]
    ) -> Iterator[tuple[list[Group], list[int]]]:
        """The seeds that lack the same learners, with the groups cut down to those."""
        ids = [point_id for group in groups for point_id in group.point_ids]
        alike = defaultdict(list)
        for seed in seeds:
            lacking = frozenset(each for each in ids if learner_id(each, seed) not in done)
            alike[lacking].append(seed)
        for lacking, its_seeds in alike.items():
            if len(lacking) == len(ids):
                yield groups, its_seeds
            elif lacking:
                yield list(self._only(groups, lacking)), its_seeds

    def _only(self, groups: list[Group], ids: frozenset[str]) -> Iterator[Group]:
        for group in groups:
            kept = {i: p for i, p in zip(group.point_ids, group.points, strict=True) if i in ids}
            if kept:
                yield self._group(group.feature_set, list(kept.values()), list(kept), group.double)
