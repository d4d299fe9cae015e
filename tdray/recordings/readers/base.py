"""What every file format offers, and the options that a user may give it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from tdray.core.arrays import Bools, Floats, Ints
from tdray.core.errors import InputError
from tdray.core.inputs import Input, finite
from tdray.core.settings import Axis, Settings

Role = Literal["time", "frame", "x", "y", "cell"]
MAX_CELLS = 100_000
MAX_COUNT = 10_000  # spikes of one cell in one frame


def cell_id(given: Any) -> str:
    """An id as text. Spreadsheets and float arrays write cell 3 as 3.0."""
    text = (given.decode() if isinstance(given, bytes) else str(given)).strip()
    whole, _, fraction = text.partition(".")
    return whole if whole.isdigit() and not fraction.strip("0") else text


def tetrode_cell(tetrode: str, cell: str) -> str:
    """Sorters number each tetrode's clusters afresh."""
    return f"T{tetrode}C{cell}" if cell.isdigit() else cell


def _as_windows(given: Any) -> Any:
    lone = isinstance(given, list | tuple) and given and not isinstance(given[0], list | tuple)
    return [given] if lone else given


Windows = Annotated[list[tuple[float, float]], Field(min_length=1), BeforeValidator(_as_windows)]


class ReadOptions(Settings):
    window: Windows | None = None  # [start, end) in seconds, or several
    cells: Axis[Annotated[str, BeforeValidator(cell_id)]] | None = None
    position_scale: PositiveFloat = 1.0  # centimetres in one unit
    position_offset: tuple[float, float] = (0.0, 0.0)  # cm, added after scaling
    time_scale: PositiveFloat = 1.0  # seconds in one unit of the frame times
    spike_time_scale: PositiveFloat = 1.0
    frame_rate: PositiveFloat | None = None  # Hz, for positions without times
    columns: dict[Role, str] | None = None
    sampling_rate: PositiveFloat | None = None  # Hz, of a Neurosuite .res file
    labels: Axis[str] | None = None  # of a Neurosuite .des file
    series: str | None = None  # of an NWB file

    @model_validator(mode="after")
    def _check_windows(self) -> Self:
        for start, end in self.window or ():
            if start >= end:
                raise ValueError(f"window should be [start, end], not [{start:g}, {end:g}]")
        return self

    def selects(self, cell: str) -> bool:
        return not self.cells or cell in self.cells


class Track(NamedTuple):
    """Frames as the file has them: in its order and in its units."""

    time: Floats
    position: Floats  # [frame, xy]
    place: Callable[[int], str] = lambda frame: f"frame {frame + 1}"


class Counts(NamedTuple):
    """Spikes by frame: for each cell, a frame's number once for each of its spikes."""

    frames: dict[str, Ints]


class Format(ABC):
    """A reader for one input. It raises InputError, naming the file."""

    options: ClassVar[tuple[str, ...]] = ()  # those of ReadOptions that only some formats take

    def __init__(self, source: Input, path: Path) -> None:
        self.source, self.path, self.name = source, path, source.name

    def files(self) -> list[Path]:
        return [self.path]

    def holds_spikes(self) -> bool:
        """Beside its positions, so that `spikes` may be left out."""
        return True

    @abstractmethod
    def track(self, options: ReadOptions) -> Track: ...

    @abstractmethod
    def spikes(self, options: ReadOptions, track: Track) -> dict[str, Floats] | Counts:
        """Spike times by cell id, NaN where one is empty, or counts for the frames of `track`."""

    def observed(self, options: ReadOptions, time: Floats) -> Bools:
        """Whether the cells were being recorded at each of these sorted seconds."""
        return np.ones(len(time), bool)

    def frame_times(self, time: Floats | None, numbers: Floats, options: ReadOptions) -> Floats:
        """The file's own times, or else the frames' `numbers` at the stated rate."""
        rate = options.frame_rate
        if time is None:
            if rate is None:
                raise InputError(f"{self.name}: has no times; set frame_rate, in Hz")
            return numbers / rate / options.time_scale
        if rate is not None and len(time) > 1:
            interval = np.median(np.diff(np.sort(time))) * options.time_scale
            if abs(interval * rate - 1) > 0.05:
                raise InputError(
                    f"{self.name}: its own times are {interval:g} s apart, against frame_rate = "
                    f"{rate:g}; leave frame_rate out"
                )
        return time


def spike_times(array: Any, name: str) -> Floats:
    """`array` as floats. NaN is a spike without a time, which the epoch counts and leaves out."""
    return np.asarray(finite(array, name, allow_nan=True))


def by_cell(values: Floats, ids: Any, name: str) -> dict[str, Floats]:
    """`values` grouped by `ids`, a NumPy or Arrow array without nulls."""
    import pyarrow as pa

    coded = pa.array(ids).dictionary_encode()
    if len(coded.dictionary) > MAX_CELLS:
        raise InputError(f"{name}: has more than {MAX_CELLS:,} cell ids; are they spike times?")
    codes = coded.indices.to_numpy().astype(np.min_scalar_type(len(coded.dictionary)))
    ends = np.cumsum(np.bincount(codes, minlength=len(coded.dictionary)))
    groups = np.split(values[np.argsort(codes, kind="stable")], ends)[:-1]
    trains: dict[str, Floats] = {}
    for given, group in zip(coded.dictionary.to_pylist(), groups, strict=True):
        cell = cell_id(given)
        trains[cell] = np.r_[trains.get(cell, group[:0]), group]  # a copy, so the batch can go
    return trains


def with_tetrodes(cells: Any, tetrodes: list[Any]) -> Any:
    """Each spike's id, such as T2C1, or T0.2C1 with both a probe and a shank."""
    import pyarrow as pa
    import pyarrow.compute as pc

    parts = [pa.array(column).cast("string") for column in (*tetrodes, cells)]
    coded = pc.binary_join_element_wise(*parts, "\n").dictionary_encode()
    distinct = (map(cell_id, key.split("\n")) for key in coded.dictionary.to_pylist())
    names = [tetrode_cell(".".join(place), cell) for *place, cell in distinct]
    return pa.array(names, pa.string()).take(coded.indices)


def counted_frames(counts: Floats, place: Callable[[int], str]) -> Ints:
    """A frame's number for each spike of one cell's `counts` [frame]."""
    wrong = ~((counts >= 0) & (counts <= MAX_COUNT) & (counts == np.rint(counts)))
    if wrong.any():
        frame = int(wrong.argmax())
        raise InputError(f"{place(frame)}: {counts[frame]:g} is not a count of spikes")
    return np.repeat(np.arange(len(counts), dtype=np.int32), counts.astype(np.int64))
