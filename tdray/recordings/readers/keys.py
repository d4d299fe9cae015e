"""The keys that say how an epoch's files are read, and the rule that each is used or refused."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    StrictInt,
    model_validator,
)

from tdray.core.arrays import Bools, Floats
from tdray.core.errors import InputError
from tdray.core.settings import Axis, Settings, optional
from tdray.recordings.readers.cells import cell_id, cell_label

Role = Literal[
    "time",
    "frame",
    "x",
    "y",
    "z",
    "position",
    "confidence",
    "valid",
    "individual",
    "body_part",
    "segment",
    "spikes",
    "spike_time",
    "cell",
    "group",
    "label",
    "activity",
    "activity_time",
]
Id = Annotated[str, BeforeValidator(cell_id)]


def _as_windows(given: Any) -> Any:
    given = np.asarray(given).tolist() if hasattr(given, "__array__") else given
    lone = isinstance(given, list | tuple) and given and not isinstance(given[0], list | tuple)
    return [given] if lone else given


def _is_scale(scale: float | tuple[float, float]) -> float | tuple[float, float]:
    if not (all(scale) if isinstance(scale, tuple) else scale > 0):
        raise ValueError("should be above 0, or [x, y] in which a negative number flips the axis")
    return scale


Windows = Annotated[list[tuple[float, float]], Field(min_length=1), BeforeValidator(_as_windows)]
Scale = Annotated[float | tuple[float, float], AfterValidator(_is_scale)]


class ReadOptions(Settings):
    """An epoch's keys, apart from those that name its files. docs/files.md explains each."""

    window: Windows | None = None  # [start, end) in seconds, or several
    cells: Axis[Id] | None = None
    position_scale: Scale = 1.0  # centimetres in one unit
    position_offset: tuple[float, float] = (0.0, 0.0)  # cm, added after scaling
    time_scale: PositiveFloat = 1.0  # seconds in one unit of the frame times
    spike_time_scale: PositiveFloat = 1.0
    frame_rate: PositiveFloat | None = None  # Hz, for positions without times
    columns: dict[Role, str | StrictInt] | None = None
    sampling_rate: PositiveFloat | None = None  # Hz, for spike times in samples
    labels: Axis[Annotated[str, BeforeValidator(cell_label)]] | None = None
    series: str | None = None  # of an NWB file
    time_offset: float | None = optional()  # seconds, added to the frames' times
    plane: Literal["xy", "xz", "yz"] | None = optional()
    body_part: Id | None = optional()
    individual: Axis[Id] | None = optional()
    segment: Axis[Id] | None = optional()
    min_confidence: NonNegativeFloat | None = optional()
    activity_rate: PositiveFloat | None = optional()  # Hz, for activity without times
    activity_start: float | None = optional()  # s: the time of its sample 0
    activity_time_scale: PositiveFloat | None = optional()
    activity_unit: str | None = optional()

    @model_validator(mode="after")
    def _check_windows(self) -> Self:
        for start, end in self.window or ():
            if start >= end:
                raise ValueError(f"window should be [start, end], not [{start:g}, {end:g}]")
        return self

    def in_window(self, time: Floats) -> Bools:
        """Return whether each of these seconds lies in `window`. NaN lies in none."""
        windows = self.window or [(-np.inf, np.inf)]
        return np.asarray(np.any([(start <= time) & (time < end) for start, end in windows], 0))


_COLUMN = "an input in which that can be chosen, and no other key that chooses it"
# What an epoch's files must have for each key to apply. The keys not listed apply to all files.
POSITION_KEYS = {
    "time_scale": "frame times as numbers",
    "series": "positions from an NWB file, and no `columns.position`",
    "plane": "x, y and z",
    "body_part": "body parts",
    "min_confidence": "a confidence, which `columns.confidence` can name",
    **{
        f"columns.{role}": _COLUMN
        for role in ("frame", "x", "y", "z", "position", "confidence", "body_part")
    },
}
SHARED_KEYS = {
    "individual": "individuals, whose column `columns.individual` can name",
    "segment": "segments, whose column `columns.segment` can name",
    **{f"columns.{role}": _COLUMN for role in ("time", "valid", "individual", "segment")},
}
CELL_KEYS = {
    "spike_time_scale": "spike times",
    "sampling_rate": "spike times in samples, and no spike_time_scale",
    "labels": "cells with labels, which `columns.label` can name",
    "activity_rate": "activity",
    "activity_start": "activity that a rate times",
    "activity_time_scale": "times of activity as numbers",
    "activity_unit": "activity",
    **{
        f"columns.{role}": _COLUMN
        for role in ("spikes", "spike_time", "cell", "group", "label", "activity", "activity_time")
    },
}


class Keys:
    """An epoch's keys during one reading, which remember those that no reader has used yet."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        fields = ReadOptions.model_fields
        self.unused = {key for key in fields if getattr(options, key) != fields[key].default}
        self._columns = {f"columns.{role}": name for role, name in (options.columns or {}).items()}
        self.unused |= {key for key, name in self._columns.items() if name != ""}
        self.not_found: dict[str, InputError] = {}  # names that another file may yet hold
        self._cells = set(options.cells or ())

    def use(self, key: str) -> Any:
        """Return the value of a key, which the caller will apply."""
        self.unused.discard(key)
        return self.peek(key)

    def take(self, key: str) -> Any:
        """Return the value of a key, and hide one of `columns` from the steps that follow."""
        value = self.use(key)
        self._columns.pop(key, None)
        return value

    def peek(self, key: str) -> Any:
        """Return the value of a key, such as "plane" or "columns.x", without using it."""
        return self._columns.get(key) if "." in key else getattr(self.options, key)

    def is_set(self, key: str) -> bool:
        """Return whether the user gave a key, even if with its default value."""
        return key in self.options.model_fields_set and self.peek(key) is not None

    def selects(self, cell: str) -> bool:
        """Return whether `cells` keeps this cell."""
        return not self._cells or cell in self._cells

    def refuse_unused(self, needs: dict[str, str], files: str) -> None:
        """Raise InputError if one of the keys in `needs` was given and not used."""
        for key in sorted(self.unused & needs.keys()):
            problem = f"{files}: `{key}` does not apply here: it needs {needs[key]}"
            raise self.not_found.get(key) or InputError(problem)
