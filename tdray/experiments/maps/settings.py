"""A `[[recording]]` section, and its epochs read, cleaned and matched by cell id."""

from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from tdray.core.arrays import Ints
from tdray.core.errors import InputError
from tdray.core.settings import Settings, fingerprint, optional
from tdray.experiments.base import NUMERICS_VERSION
from tdray.recordings.frames import Frames
from tdray.recordings.misuse import refuse_track
from tdray.recordings.rate_maps import valid_bins
from tdray.recordings.readers.epoch import EpochSettings
from tdray.recordings.selection.registration import Registration
from tdray.recordings.selection.roster import Roster, roster_of
from tdray.recordings.selection.rules import chosen_frames
from tdray.recordings.settings import MapSettings
from tdray.recordings.spike_marks import spike_marks, trains_of
from tdray.tasks.arena import Arena, Point


class RecordingSettings(Settings):
    """One animal's cells, in one or two epochs."""

    name: str = Field(min_length=1)
    animal: str | None = None
    rewards: list[Point] = []
    pre: EpochSettings
    post: EpochSettings | None = None
    registration: Registration | None = optional()

    @field_validator("name", "animal", mode="before")
    @classmethod
    def _numbers_are_names(cls, given: Any) -> Any:
        return str(given) if type(given) is int else given

    @model_validator(mode="after")
    def _check_selections(self) -> Self:
        if self.registration and self.post is None:
            raise ValueError("`registration` needs two epochs or more")
        for key in self._shared_keys:
            pre, post = getattr(self.pre, key), getattr(self.post, key, None)
            if pre and post and set(pre) != set(post):
                raise ValueError(f"pre.{key} and post.{key} differ; give one, which serves both")
        return self

    @property
    def _shared_keys(self) -> tuple[str, ...]:
        """Registered cells have other ids in each epoch."""
        return ("labels",) if self.registration else ("cells", "labels")

    @property
    def epochs(self) -> dict[str, EpochSettings]:
        """One epoch's selection serves both, or the cells left out would look silent in it."""
        if self.post is None:
            return {"pre": self.pre}
        shared = {
            key: getattr(self.pre, key) or getattr(self.post, key) for key in self._shared_keys
        }
        return {
            "pre": self.pre.model_copy(update=shared),
            "post": self.post.model_copy(update=shared),
        }


class Loaded(NamedTuple):
    """A recording that is read and cleaned."""

    settings: RecordingSettings
    identity: str
    epochs: dict[str, Frames]  # with their cells in one order; compared epochs have the same
    marks: dict[str, Ints]  # of each epoch's cells, for a comparison to find repeats by
    roster: Roster


def load(
    settings: RecordingSettings, arena: Arena, maps: MapSettings, for_comparison: bool = False
) -> Loaded:
    """Return the recording's cleaned epochs. An InputError names the recording and the epoch."""
    where = ""

    def frames_of(epoch: str) -> Frames:
        nonlocal where
        where = f", {epoch}"
        frames = roster.frames(epoch, read[epoch], arena.geometry, maps)
        where = ""
        return frames

    try:
        read = {}
        for epoch, files in settings.epochs.items():
            where = f", {epoch}"
            # A table of registered cells may count them by their place among all of them.
            every_cell = {"cells": None} if settings.registration else {}
            read[epoch] = files.model_copy(update=every_cell).read()
        where = ""
        roster = roster_of(read, settings.epochs, settings.registration)
        epochs = chosen_frames(roster, frames_of, list(read) if for_comparison else [])
        marks, visited = {}, np.zeros_like(arena.geometry.inside)
        for epoch, frames in epochs.items():
            where = f", {epoch}"
            if for_comparison:
                marks[epoch] = spike_marks(
                    trains_of(read[epoch], roster.ids[epoch].values()), frames
                )
            visited |= valid_bins(frames)
        where = ""
        if not arena.open:
            refuse_track(list(epochs.values()))
        # Refuses a reward outside the arena, or where no epoch came.
        arena.states(visited | for_comparison, settings.rewards)
    except InputError as error:
        raise type(error)(f"recording {settings.name!r}{where}: {error}") from error
    return Loaded(
        settings, fingerprint(NUMERICS_VERSION, settings, arena, maps), epochs, marks, roster
    )
