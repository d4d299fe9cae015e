"""A `[[recording]]` section, and its epochs read, cleaned and matched by cell id."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from string import digits
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from tdray.core.arrays import Ints
from tdray.core.errors import InputError
from tdray.core.settings import Settings, optional, suggest
from tdray.experiments.maps.summary import some
from tdray.recordings.frames import Frames
from tdray.recordings.misuse import refuse_track
from tdray.recordings.rate_maps import valid_bins
from tdray.recordings.readers.epoch import EpochSettings
from tdray.recordings.recording import EmptyEpochError, Recording
from tdray.recordings.selection.registration import Registration
from tdray.recordings.selection.roster import Roster, roster_of
from tdray.recordings.selection.rules import chosen_frames
from tdray.recordings.settings import MapSettings
from tdray.recordings.spike_marks import spike_marks, trains_of
from tdray.tasks.arena import Arena, Point

MAX_EPOCHS = 1000
NO_VALUES = np.zeros((0, 0))


class Epoch(EpochSettings):
    """An epoch of a recording. Its `rewards`, if given, stand in place of the recording's."""

    rewards: list[Point] | None = optional()


class RecordingSettings(Settings):
    """One animal's cells, in named `epochs`, or for short in `pre` and `post`."""

    name: str = Field(min_length=1)
    animal: str | None = None
    rewards: list[Point] = []
    pre: Epoch | None = None
    post: Epoch | None = None
    registration: Registration | None = optional()
    epochs: dict[str, Epoch] | None = optional(min_length=1, max_length=MAX_EPOCHS)
    contrast: list[str] | None = optional()  # by default the first epoch and the last

    @field_validator("name", "animal", mode="before")
    @classmethod
    def _numbers_are_names(cls, given: Any) -> Any:
        return str(given) if type(given) is int else given

    @field_validator("contrast", "epochs", mode="before")
    @classmethod
    def _epochs_may_be_numbered(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            return {cls._numbers_are_names(name): epoch for name, epoch in given.items()}
        return (
            list(map(cls._numbers_are_names, given)) if isinstance(given, list | tuple) else given
        )

    @model_validator(mode="after")
    def _check_epochs(self) -> Self:
        if self.epochs and (self.pre or self.post):
            raise ValueError("give either `epochs`, or `pre` and `post`, which are short for two")
        if not (self.epochs or self.pre):
            raise ValueError("`pre` is missing; give it, or named `epochs`")
        if self.registration and len(self._given) < 2:
            raise ValueError("`registration` needs two epochs or more")
        if self.contrast is not None and not len(self.contrast) == len(set(self.contrast)) == 2:
            raise ValueError("contrast: should name two different epochs, the earlier one first")
        for name in self.contrast or ():
            if name not in self._given:
                raise ValueError(
                    f"contrast: there is no epoch {name!r}; {suggest(name, self._given)}"
                )
        self._check_order()
        for key in self._shared_keys:
            given = {name: set(getattr(e, key) or ()) for name, e in self._given.items()}
            for one, other in pairwise(filter(given.get, given)):
                if given[one] != given[other]:
                    raise ValueError(
                        f"{one}.{key} and {other}.{key} differ; give one, which serves all"
                    )
        return self

    def _check_order(self) -> None:
        """The epochs are in the order of time, and the words pre and post keep their meaning."""
        names, (first, last) = list(self._given), self.compared
        if "" in names:
            raise ValueError("epochs: each needs a name")
        if names.index(first) > names.index(last):
            raise ValueError(f"contrast: {last!r} is listed before {first!r}; name it first")
        stems = {name.rstrip(digits) for name in names}
        numbers = [int(name[len(name.rstrip(digits)) :][:18] or 0) for name in names]
        if len(stems) == 1 and names == sorted(names) and numbers != sorted(numbers):
            raise ValueError(f"epochs: {some(names)} are in the order of the alphabet, not of time")
        for role, name in {"pre": first, "post": last}.items():
            if role in names and role != name:
                raise ValueError(
                    f"epochs: the contrast is from {first!r} to {last!r}, so {role!r} would mean "
                    "two things; list the epochs in the order of time, set `contrast`, or rename it"
                )

    @property
    def _given(self) -> dict[str, Epoch]:
        short = {"pre": self.pre, "post": self.post}
        return self.epochs or {name: epoch for name, epoch in short.items() if epoch}

    @property
    def _shared_keys(self) -> tuple[str, ...]:
        """Registered cells have other ids in each epoch."""
        return ("labels",) if self.registration else ("cells", "labels")

    @property
    def named_epochs(self) -> dict[str, Epoch]:
        """The epochs in order. One's selection serves all, or its other cells would look silent."""
        shared = {
            key: next(filter(None, (getattr(epoch, key) for epoch in self._given.values())), None)
            for key in self._shared_keys
        }
        return {name: epoch.model_copy(update=shared) for name, epoch in self._given.items()}

    @property
    def compared(self) -> tuple[str, str]:
        """The two epochs of the contrast. They are one and the same if there is only one."""
        names = self.contrast or list(self._given)
        return names[0], names[-1]

    @property
    def identity(self) -> object:
        """What ids hash. The order of named epochs counts, which a hash of a mapping forgets."""
        return {"order": list(self.epochs), **dict(self)} if self.epochs else self

    def rewards_of(self, epoch: str) -> list[Point]:
        """Return an epoch's own rewards, or else the recording's."""
        own = self._given[epoch].rewards
        return self.rewards if own is None else own

    def reward_sets(self, *epochs: str) -> dict[str, list[Point]]:
        """Return the different rewards of these `epochs`, by the first epoch that has each set."""
        sets: dict[frozenset[Point], str] = {}
        for epoch in filter(self.rewards_of, epochs):
            sets.setdefault(frozenset(self.rewards_of(epoch)), epoch)
        return {epoch: self.rewards_of(epoch) for epoch in sets.values()}


class Loaded(NamedTuple):
    """A recording that is read and cleaned."""

    settings: RecordingSettings
    epochs: dict[str, Frames]  # with their cells in one order; compared epochs have the same
    marks: dict[str, Ints]  # of the compared epochs' cells, to find repeats by
    roster: Roster
    empty: dict[str, str]  # why each epoch outside a comparison's contrast has no maps


def load(
    settings: RecordingSettings,
    arena: Arena,
    maps: MapSettings,
    for_comparison: bool = False,
    called: str = "",
) -> Loaded:
    """Return the recording's cleaned epochs.

    An InputError names the recording, or else the function that was `called`, and the epoch.
    """
    where, files = "", settings.named_epochs
    compared = settings.compared if for_comparison else ()
    epochs, empty, visited = dict[str, Frames](), {}, np.zeros_like(arena.geometry.inside)

    def read_epoch(epoch: str) -> Recording:
        nonlocal where
        where = f", {epoch}"
        # A table of registered cells may count them by their place among all of them.
        return (
            files[epoch].model_copy(update={"cells": None} if settings.registration else {}).read()
        )

    def frames_of(epoch: str) -> Frames:
        nonlocal where
        where = f", {epoch}"
        recording = read_epoch(epoch) if epoch in put_off else read[epoch]
        frames = roster.frames(epoch, recording, arena.geometry, maps)
        visited[valid_bins(frames)] = True
        where = ""
        return frames

    try:
        read, put_off = {}, set()
        for epoch in files:
            read[epoch] = recording = read_epoch(epoch)
            # Activity is read again when its cells are known, or many days would be held twice.
            if recording.activity and epoch not in settings.compared:
                read[epoch] = replace(
                    recording, activity=replace(recording.activity, values=NO_VALUES)
                )
                put_off.add(epoch)
        where = ""
        roster = roster_of(read, files, settings.registration)
        while not epochs:
            try:
                epochs = chosen_frames(roster, frames_of, compared)
            except EmptyEpochError as error:
                if not compared or (epoch := where.removeprefix(", ")) in ("", *compared):
                    raise
                empty[epoch], where = str(error), ""
                del roster.ids[epoch]
        marks = {
            epoch: spike_marks(trains_of(read[epoch], roster.ids[epoch].values()), epochs[epoch])
            for epoch in compared
        }
        if not arena.open:
            refuse_track(list(epochs.values()))
        for epoch, rewards in settings.reward_sets(*files).items():
            where = "" if files[epoch].rewards is None else f", {epoch}"
            # Refuses a reward outside the arena, or where no epoch came.
            arena.states(visited | for_comparison, rewards)
    except InputError as error:
        where = "" if called and len(files) == 1 else where
        raise type(error)(f"{called or f'recording {settings.name!r}'}{where}: {error}") from error
    return Loaded(settings, epochs, marks, roster, empty)
