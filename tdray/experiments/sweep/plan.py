"""Cut a grid of learners into work. The cut depends on the job alone, never on the workers."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from tdray.core.arrays import Bools, Floats
from tdray.core.settings import fingerprint
from tdray.tasks.base import Process
from tdray.td.grid import TDSetting
from tdray.td.precision import Learners, needs_float64
from tdray.td.schedule import measured_updates
from tdray.td.structure import Structure, UpdateForm, choose

T = TypeVar("T")

CALL_SECONDS = 0.3  # seeds are put side by side until a call has this much to do
ITEM_SECONDS = 0.3  # and calls until a work item has
SEGMENT_SECONDS = 15.0  # between checkpoints
CALL_ENTRIES = 2**19  # learners x states, which come back as rows
GPU_CALL_ENTRIES = 2**24
UPDATE_ENTRIES = 2**25  # learners x steps of one update, whose TD errors are held at once
MOST_LEARNERS, MOST_GPU_LEARNERS, MOST_SEEDS = 256, 4096, 256


class Group(NamedTuple):
    """Learners that run in step. They differ in learning rate, decay and discount only."""

    feature_set: str
    points: list[TDSetting]
    point_ids: list[str]
    method: UpdateForm
    double: bool  # in float64
    seconds: float  # estimated, for one seed


class Bundle(NamedTuple):
    """Groups that read the same episodes of the same seeds."""

    groups: list[Group]
    seeds: list[int]
    width: int  # seeds in a call: a short bundle repeats some, to reuse a compiled shape
    seconds: float
    segments: int

    @property
    def episode_length(self) -> int:
        return self.groups[0].points[0].episode_length

    @property
    def key(self) -> str:
        """Names its checkpoint."""
        return fingerprint(
            [(g.point_ids, g.method.value, g.double) for g in self.groups],
            self.seeds,
            self.width,
            self.segments,
        )

    @property
    def learners(self) -> int:
        return len(self.seeds) * sum(len(group.points) for group in self.groups)


def learner_id(point_id: str, seed: int) -> str:
    return f"{point_id}-{seed}"


def scales_of(process: Process, points: Sequence[TDSetting]) -> Floats:
    """[member of `Scales`, point]"""
    return np.array([process.scales(point.discount) for point in points]).T


def evenly(things: Sequence[T], most: int) -> list[Sequence[T]]:
    """As few pieces of at most `most` as will do, all but the last of one size."""
    size = math.ceil(len(things) / math.ceil(len(things) / max(1, most)))
    return [things[first : first + size] for first in range(0, len(things), size)]


class Planner:
    def __init__(
        self, process: Process, structures: Mapping[str, Structure], for_gpu: bool
    ) -> None:
        self._process, self._structures, self._for_gpu = process, structures, for_gpu
        self._visits = process.visits
        self._entries = GPU_CALL_ENTRIES if for_gpu else CALL_ENTRIES

    def groups(self, point_ids: Mapping[tuple[str, TDSetting], str]) -> Iterator[Group]:
        in_step = defaultdict(list)
        for name, point in point_ids:
            if point.episode_length == self._process.episode_length:
                in_step[name, point.batch_size, point.updates].append(point)
        for (name, _, _), points in in_step.items():
            doubles = self._need_float64(name, points)
            for double in np.unique(doubles).tolist():
                alike = list(itertools.compress(points, doubles == double))
                for some in evenly(alike, self._most_learners(name, alike)):
                    ids = [point_ids[name, point] for point in some]
                    yield self._group(name, list(some), ids, double)

    def _need_float64(self, name: str, points: list[TDSetting]) -> Bools:
        first = points[0]
        rates, decays, _, discounts, _, _ = np.array(points).T
        value_power, td_error_power, _, _ = scales_of(self._process, points)
        learners = Learners(
            rates * float(first.updates) ** -decays,
            discounts,
            value_power,
            td_error_power,
            first.updates,
            first.batch_size * first.episode_length,
        )
        return needs_float64(self._structures[name], self._visits, learners)

    def _most_learners(self, name: str, points: list[TDSetting]) -> int:
        steps = points[0].batch_size * points[0].episode_length
        structure = self._structures[name]
        method = choose(structure, self._visits, steps, len(points), self._for_gpu).method
        if structure.columns is not None:  # each step is held once for each of its features
            steps *= structure.columns.shape[1]
        most = 8 * self._entries // len(self._visits)
        # Many learners make moments cheap, and a GPU needs as many to be busy.
        if method is UpdateForm.MOMENTS:
            return min(most, MOST_GPU_LEARNERS)
        if self._for_gpu:
            return min(most, MOST_GPU_LEARNERS, 8 * UPDATE_ENTRIES // steps)
        return min(most, MOST_LEARNERS, UPDATE_ENTRIES // steps)

    def _group(self, name: str, points: list[TDSetting], ids: list[str], double: bool) -> Group:
        structure, first = self._structures[name], points[0]
        steps = first.batch_size * first.episode_length
        choice = choose(structure, self._visits, steps, len(points), self._for_gpu)
        measuring = len(measured_updates(first.updates)) * len(points) * structure.measure_seconds
        return Group(
            name, points, ids, choice.method, double, first.updates * choice.seconds + measuring
        )

    def bundles(
        self, groups: Iterable[Group], seeds: list[int], done: set[str]
    ) -> Iterator[Bundle]:
        """What is missing. The whole grid is cut first, so a resumed run has the same shapes."""
        stepped = not self._process.on_device
        for together in [list(groups)] if stepped else [[group] for group in groups]:
            learners = sum(len(group.points) for group in together)
            most = min(MOST_SEEDS, self._entries // (learners * len(self._visits)))
            if stepped or not self._for_gpu:
                most = min(most, 1 if stepped else int(CALL_SECONDS / self._seconds(together)))
            pieces = evenly(seeds, most)
            for some in pieces:
                for missing, its_seeds in self._missing(together, some, done):
                    width = len(pieces[0]) if len(its_seeds) == len(some) else len(its_seeds)
                    seconds = width * self._seconds(missing)
                    # A GPU runs the seeds and the learners of a call at about the cost of one.
                    serial = (
                        missing[0].points[0].updates * 3e-5
                        if self._for_gpu and not stepped
                        else seconds
                    )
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
            alike[frozenset(each for each in ids if learner_id(each, seed) not in done)].append(
                seed
            )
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


def packed(bundles: Iterable[Bundle], states: int) -> Iterator[list[Bundle]]:
    """Work items: short bundles of one episode length together, and each long one alone."""
    item: list[Bundle] = []
    seconds = entries = 0.0
    for bundle in bundles:
        full = seconds >= ITEM_SECONDS or entries + bundle.learners * states > CALL_ENTRIES
        if item and (
            full or bundle.segments > 1 or bundle.episode_length != item[0].episode_length
        ):
            yield item
            item, seconds, entries = [], 0, 0
        item.append(bundle)
        seconds += bundle.seconds + (ITEM_SECONDS if bundle.segments > 1 else 0.002)
        entries += bundle.learners * states
    if item:
        yield item
