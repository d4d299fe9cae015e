"""The refusal to count the same data, or the same animal, twice."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tdray.core.arrays import Ints
from tdray.core.errors import InputError
from tdray.experiments.maps.settings import Loaded, RecordingSettings
from tdray.recordings.frames import Frames

SHARED_RUNS = 3
SHARED_SECONDS = 1.0  # two windows may touch


class _Epoch(NamedTuple):
    recording: RecordingSettings
    name: str
    frames: Frames
    marks: Ints

    def __str__(self) -> str:
        return f"{self.name} of recording {self.recording.name!r}"


def refuse_repeats(recordings: Sequence[Loaded]) -> None:
    """Raises InputError if two compared epochs hold the same stretch of the same data.

    Two recordings of one animal may share one epoch, such as a baseline for two later ones.
    """
    epochs = [
        _Epoch(recording.settings, name, recording.epochs[name], marks)
        for recording in recordings
        for name, marks in recording.marks.items()
    ]
    shared = defaultdict(set)
    for first, second in chain(_from_the_same_files(epochs), _with_the_same_spikes(epochs)):
        one, other = first.recording, second.recording
        shared[one.name, other.name].add((first.name, second.name))
        if one is other or one.animal != other.animal or len(shared[one.name, other.name]) > 1:
            raise InputError(
                f"{first} and {second} hold the same stretch of the same data, which may count "
                "only once; remove one, or give them `window`s that do not overlap"
            )


def _from_the_same_files(epochs: list[_Epoch]) -> Iterator[tuple[_Epoch, _Epoch]]:
    """Other cells of one session may be a recording of their own, but not of another animal."""
    by_files = defaultdict(list)
    for epoch in epochs:
        files = epoch.recording.named_epochs[epoch.name]
        by_files[tuple(source.digest for source in files.inputs)].append(epoch)
    for group in by_files.values():
        for first, second in combinations(group, 2):
            one, other = first.frames, second.frames
            same_animal = first.recording.animal == second.recording.animal
            if same_animal and set(one.cells).isdisjoint(other.cells):
                continue
            if one.duration[np.isin(one.time, other.time)].sum() > SHARED_SECONDS:
                yield first, second


def _with_the_same_spikes(epochs: list[_Epoch]) -> Iterator[tuple[_Epoch, _Epoch]]:
    """Finds a copy too, in another format, on another clock or with other names for its cells."""
    marks = [epoch.marks for epoch in epochs]
    owners = np.repeat(np.arange(len(epochs)), np.array([len(each) for each in marks], int))
    numbers = np.unique(np.concatenate([np.zeros(0, np.uint64), *marks]), return_inverse=True)[1]
    shape = len(epochs), len(numbers)
    held = sparse.csr_array((np.ones(len(numbers)), (owners, numbers)), shape=shape)
    in_both = sparse.triu(held @ held.T, 1) >= SHARED_RUNS
    for first, second in sorted(zip(*in_both.nonzero(), strict=True)):
        yield epochs[first], epochs[second]
