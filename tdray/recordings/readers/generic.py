"""Formats that only store named values, and so may hold positions, spikes or activity."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from tdray.recordings.readers.activity import imaged, read_traces
from tdray.recordings.readers.base import (
    ActivityReader,
    Clock,
    Imaged,
    PositionReader,
    Positions,
    SpikeReader,
    Spikes,
)
from tdray.recordings.readers.columns.arrays import (
    ArrayColumns,
    hdf5_columns,
    is_hdf5,
    matlab_arrays,
    numpy_arrays,
    open_hdf5,
)
from tdray.recordings.readers.columns.base import Columns
from tdray.recordings.readers.columns.parquet import ParquetColumns
from tdray.recordings.readers.columns.text import TextColumns
from tdray.recordings.readers.keys import Keys
from tdray.recordings.readers.positions import read_positions
from tdray.recordings.readers.spikes import read_spikes

Opened = AbstractContextManager[Columns]


class Generic(PositionReader, SpikeReader, ActivityReader):
    """A format whose subclass only says how to open its columns."""

    endings: tuple[str, ...] = ()

    @abstractmethod
    def open(self, keys: Keys) -> Opened:
        """Return the file's columns, for a `with` block."""

    def recognises(self) -> bool:
        return self.path.suffix.lower() in self.endings and not self.path.is_dir()

    def holds_spikes(self) -> bool:
        return False  # a table's other columns may be anything

    def positions(self, keys: Keys) -> Positions:
        with self.open(keys) as table:
            return read_positions(table, keys)

    def spikes(self, keys: Keys, clock: Clock) -> Spikes:
        with self.open(keys) as table:
            return read_spikes(table, keys, clock)

    def activity(self, keys: Keys, clock: Clock) -> Imaged:
        with self.open(keys) as table:
            return imaged(read_traces(table, keys, clock), keys, clock, self.name)


class Text(Generic):
    """Delimited text, which any file of no other format is taken to be."""

    def recognises(self) -> bool:
        return self.path.is_file()

    def open(self, keys: Keys) -> Opened:
        return nullcontext(TextColumns(self.path, self.name, (keys.options.columns or {}).values()))


class Parquet(Generic):
    """A Parquet file."""

    endings = (".parquet", ".pq")

    def open(self, keys: Keys) -> Opened:
        return nullcontext(ParquetColumns(self.path, self.name))


class Numpy(Generic):
    """A .npy or .npz file, or arrays in memory."""

    endings = (".npy", ".npz")

    def holds_spikes(self) -> bool:
        value = self.source.value
        return self.path.suffix.lower() != ".npy" if value is None else hasattr(value, "keys")

    def open(self, keys: Keys) -> Opened:
        return nullcontext(ArrayColumns(self.name, self.arrays()))

    def arrays(self) -> dict[str, object]:
        """Return the arrays by name."""
        in_memory = self.source.path is None
        return self.source.arrays() if in_memory else numpy_arrays(self.path, self.name)


class Matlab(Generic):
    """A .mat file of any version."""

    endings = (".mat",)

    def holds_spikes(self) -> bool:
        return True

    def open(self, keys: Keys) -> Opened:
        return nullcontext(
            ArrayColumns(self.name, matlab_arrays(self.path, self.name), nested=True)
        )


class Hdf5(Generic):
    """An HDF5 file, of which only the datasets that are needed are read."""

    endings = (".h5", ".hdf5", ".hdf")

    def recognises(self) -> bool:
        return super().recognises() or is_hdf5(self.path)

    def holds_spikes(self) -> bool:
        return True

    @contextmanager
    def open(self, keys: Keys) -> Iterator[Columns]:
        with open_hdf5(self.path, self.name) as file:
            yield hdf5_columns(file, self.name)
