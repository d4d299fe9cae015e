"""A `[[recording]]` section, and its epochs read, cleaned and matched by cell id."""

from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from tdray.core.arrays import Ints
from tdray.core.errors import InputError
from tdray.core.settings import Settings, fingerprint
from tdray.experiments.base import NUMERICS_VERSION
from tdray.recordings.frames import Frames, clean
from tdray.recordings.misuse import refuse_track
from tdray.recordings.rate_maps import valid_bins
from tdray.recordings.readers.epoch import EpochSettings, check_cells
from tdray.recordings.recording import cell_order
from tdray.recordings.settings import MapSettings
from tdray.recordings.spike_marks import spike_marks
from tdray.tasks.arena import Arena, Point

SELECTIONS = ("cells", "labels")


class RecordingSettings(Settings):
    """One animal's cells, in one or two epochs."""

    name: str = Field(min_length=1)
    animal: str | None = None
    rewards: list[Point] = []
    pre: EpochSettings
    post: EpochSettings | None = None

    @field_validator("name", "animal", mode="before")
    @classmethod
    def _numbers_are_names(cls, given: Any) -> Any:
        return str(given) if type(given) is int else given

    @model_validator(mode="after")
    def _check_selections(self) -> Self:
        for key in SELECTIONS:
            pre, post = getattr(self.pre, key), getattr(self.post, key, None)
            if pre and post and set(pre) != set(post):
                raise ValueError(f"pre.{key} and post.{key} differ; give one, which serves both")
        return self

    @property
    def epochs(self) -> dict[str, EpochSettings]:
        """One epoch's selection serves both, or the cells left out would look silent in it."""
        if self.post is None:
            return {"pre": self.pre}
        shared = {key: getattr(self.pre, key) or getattr(self.post, key) for key in SELECTIONS}
        return {
            "pre": self.pre.model_copy(update=shared),
            "post": self.post.model_copy(update=shared),
        }


class Loaded(NamedTuple):
    """A recording that is read and cleaned."""

    settings: RecordingSettings
    identity: str
    epochs: dict[str, Frames]  # with the same cells in the same order
    marks: dict[str, Ints]  # of each epoch's spikes, for a comparison to find repeats by


def load(
    settings: RecordingSettings, arena: Arena, maps: MapSettings, for_comparison: bool = False
) -> Loaded:
    """Return the recording's cleaned epochs. An InputError names the recording and the epoch."""
    where = ""
    try:
        read = {}
        for epoch, files in settings.epochs.items():
            where = f", {epoch}"
            read[epoch] = files.read()
        where = ""
        check_cells(settings.epochs["pre"].cells, list(read.values()))
        cells = cell_order(cell for recording in read.values() for cell in recording.spikes)
        epochs, marks, visited = {}, {}, np.zeros_like(arena.geometry.inside)
        for epoch in list(read):
            where = f", {epoch}"
            recording = read.pop(epoch)
            epochs[epoch] = clean(recording, arena.geometry, maps, cells)
            if for_comparison:
                marks[epoch] = spike_marks(recording.spikes.values(), epochs[epoch])
            visited |= valid_bins(epochs[epoch])
        where = ""
        if not arena.open:
            refuse_track(list(epochs.values()))
        # Refuses a reward outside the arena, or where no epoch came.
        arena.states(visited | for_comparison, settings.rewards)
    except InputError as error:
        raise type(error)(f"recording {settings.name!r}{where}: {error}") from error
    return Loaded(settings, fingerprint(NUMERICS_VERSION, settings, arena, maps), epochs, marks)
