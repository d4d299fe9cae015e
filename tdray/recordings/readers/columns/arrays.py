"""Arrays as columns: from memory, NumPy's and MATLAB's files, and HDF5."""

import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from scipy import sparse

from tdray.core.errors import InputError
from tdray.core.inputs import Input
from tdray.recordings.readers.base import whole
from tdray.recordings.readers.cells import cell_id
from tdray.recordings.readers.columns.base import Columns
from tdray.recordings.readers.names import FRAME_RATES, plain
from tdray.recordings.readers.pickles import listed_values

LONE = "arr_0"
MAX_WIDTH = 32  # of a matrix whose columns can be named, as "xy.0"


class Unreadable(NamedTuple):
    """Stands for a value that cannot be read, which matters only if it is needed."""

    reason: str


_PICKLED = Unreadable("holds pickled Python objects, which tdray never loads; save plain arrays")
_OPAQUE = Unreadable("is a MATLAB table, string or other object; save plain arrays or a struct")


class ArrayColumns(Columns):
    """Arrays by name. A vector is a column, and so is each column of a narrow matrix."""

    def __init__(self, name: str, arrays: Mapping[str, Any], nested: bool = False) -> None:
        super().__init__(name, [])
        self.nested = nested  # a name such as "a.b" is a path
        self._vectors: list[tuple[Any, Any]] = []  # an array, and the index of the column in it
        self._named: list[int] = []
        self.lone = arrays[LONE] if list(arrays) == [LONE] else None
        self.is_table = self.lone is not None
        for key, value in arrays.items():
            self._add("" if self.is_table else key, value)

    def _add(self, name: str, value: Any) -> None:
        prefix = f"{name}." if name else ""
        if isinstance(value, list):
            self.lists[name] = value
        elif isinstance(value, Unreadable):
            self._add_column(name or LONE, value, (), named=True)
        elif isinstance((getattr(value.dtype, "metadata", None) or {}).get("vlen"), np.dtype):
            self.lists[name] = list(value[()])  # HDF5's rows of unequal lengths
        elif getattr(value.dtype, "names", None):
            for field in value.dtype.names:
                self._add(prefix + field, value[field])
        elif value.ndim == 2 and self._is_matrix(value):
            self.matrices[name or LONE] = value
            by_rows = 1 < value.shape[0] < value.shape[1]
            width = value.shape[0 if by_rows else 1]
            for column in range(width if width <= MAX_WIDTH and not sparse.issparse(value) else 0):
                index = np.s_[column, :] if by_rows else np.s_[:, column]
                self._add_column(f"{prefix}{column}", value, index, named=False)
        elif value.size in (0, max(value.shape, default=1)):
            self._add_column(name or "0", value, (), named=True)
            if value.size == 1 and value.dtype.kind in "iuf":
                self.scalars[name] = float(np.ravel(value[()])[0])
        else:
            reason = f"has the shape {value.shape}, and is neither a column nor a matrix"
            self._add(name, Unreadable(reason))

    def _is_matrix(self, value: Any) -> bool:
        """One row or column is a vector, unless it is a lone array's only spike."""
        pairs = self.is_table and value.shape[1] == 2
        return bool(min(value.shape) > 1 or pairs or sparse.issparse(value))

    def _add_column(self, name: str, array: Any, index: Any, named: bool) -> None:
        attributes = getattr(array, "attrs", {})  # of an HDF5 dataset
        if (unit := attributes.get("unit", attributes.get("units"))) is not None:
            self.units[len(self.names)] = cell_id(np.ravel(unit)[0])
        self._named += [len(self.names)] * named
        self.names.append(name)
        self._vectors.append((array, index))

    @property
    def named(self) -> list[int]:
        return self._named

    @property
    def numbered(self) -> list[int]:
        return super().numbered if self.is_table else []

    def columns_of(self, name: str) -> list[int]:
        if name not in self.matrices:
            return super().columns_of(name)
        return [i for i, (array, _) in enumerate(self._vectors) if array is self.matrices[name]]

    def beside(self, column: int) -> list[int]:
        rows = self.count(column)
        return [i for i in self.named if self.has_rows(i, rows)]

    def has_rows(self, column: int, rows: int) -> bool:
        return self._rows(column) in (rows, None)

    def _rows(self, column: int) -> int | None:
        array, index = self._vectors[column]
        if isinstance(array, Unreadable):
            return None
        return int(array.shape[index.index(np.s_[:])] if index else array.size)

    def count(self, column: int) -> int:
        rows = self._rows(column)
        return len(self.vector(column)) if rows is None else rows

    def place(self, row: int) -> str:
        return f"entry [{row}]"

    def attribute(self, column: int, words: Sequence[str]) -> list[Any]:
        """Return the attributes with these names of an HDF5 dataset, and of its group."""
        array = self._vectors[column][0]
        holders = [array, array.parent] if hasattr(array, "attrs") else []
        return [
            np.ravel(v)[0] for each in holders for k, v in each.attrs.items() if plain(k) in words
        ]

    def is_scalar(self, column: int) -> bool:
        """Return whether a column was stored as one number, and not as an array of one."""
        return getattr(self._vectors[column][0], "ndim", 1) == 0

    def vector(self, column: int) -> Any:
        """Return a whole column as a NumPy array."""
        array, index = self._vectors[column]
        if isinstance(array, Unreadable):
            raise InputError(f"{self.name}: {self.names[column]!r} {array.reason}")
        return np.ravel(array[index])

    def read(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        if len(set(map(self.count, columns))) > 1:
            lengths = ", ".join(f"{self.count(i):,} of {self.names[i]!r}" for i in columns)
            raise InputError(f"{self.name}: the lengths differ: {lengths}")
        yield [self._as_arrow(column) for column in columns]

    def _as_arrow(self, column: int) -> pa.Array:
        vector = self.vector(column)
        if vector.dtype.kind in "OS":
            values = vector.tolist()
            texts = [v.decode(errors="replace") if isinstance(v, bytes) else v for v in values]
            return pa.array([None if v is None else str(v) for v in texts], pa.string())
        try:
            return pa.array(vector.astype(vector.dtype.newbyteorder("="), copy=False))
        except pa.ArrowException:
            problem = f"{self.names[column]!r} holds {vector.dtype}, not real numbers"
            raise InputError(f"{self.name}: {problem}") from None


class _NumpyFile(Input):
    """Unlike other inputs it may hold pickles, and a .npy file is mapped in place of read."""

    def _load(self) -> dict[str, Any]:
        [path] = self.files()
        with path.open("rb") as stream:
            if stream.read(2) != b"PK":
                stream.seek(0)
                found = _objects(stream)
                return {LONE: npy.open_memmap(path, "r") if found is None else found}
        with zipfile.ZipFile(path) as archive:
            if {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist()):
                return super()._load()
            arrays = {}
            for member in archive.namelist():
                with archive.open(member) as part:
                    found = _objects(part)
                    part.seek(0)
                    arrays[member.removesuffix(".npy")] = (
                        npy.read_array(part, allow_pickle=False) if found is None else found
                    )
            return arrays


def _objects(stream: IO[bytes]) -> Any:
    """The contents of a .npy file of Python objects, if they are names or numbers; else None."""
    first = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
    if not dtype.hasobject:
        return None
    values = listed_values(stream.read())
    if values is None or len(shape) != 1 or len(values) != shape[0]:
        return _PICKLED
    return np.array(values, object)


def numpy_arrays(path: Path, name: str | None = None) -> dict[str, Any]:
    """Return the arrays of a .npy or .npz file by name. A lone array is named "arr_0"."""
    file = _NumpyFile(path, Path(), "")
    file.name = name or file.name
    with whole(file.name, "NumPy"):
        return file.arrays()


def numpy_array(path: Path) -> Any:
    """Return the array in a .npy file."""
    array = numpy_arrays(path).get(LONE, _PICKLED)
    if isinstance(array, Unreadable):
        raise InputError(f"{path}: {array.reason}")
    return array


def matlab_arrays(path: Path, name: str) -> dict[str, Any]:
    """Return the variables of a .mat file of any version. A struct's fields are named "a.b"."""
    from pymatreader import read_mat

    with whole(name, "MATLAB"), warnings.catch_warnings(action="ignore"):
        variables = read_mat(path)
        return dict(_flattened({k: v for k, v in variables.items() if k[0] not in "_#"}, ""))


def _flattened(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key in sorted(value):
            yield from _flattened(value[key], f"{name}.{key}" if name else key)
    elif sparse.issparse(value):
        yield name, value
    elif isinstance(value, list) or getattr(value, "dtype", None) == np.dtype(object):
        items = list(np.ravel(value)) if isinstance(value, np.ndarray) else value
        if any(isinstance(item, dict | list) for item in items):
            yield from _flattened(dict(zip(map(str, range(len(items))), items, strict=True)), name)
        elif all(np.ndim(item) == 0 for item in items):
            yield name, np.array(items)
        elif any(isinstance(item, str) for item in items):
            yield name, np.array([item if isinstance(item, str) else "" for item in items])
        else:
            yield name, [np.asarray(item) for item in items]
    elif value is None or type(value).__name__.startswith("Matlab"):
        yield name, _OPAQUE
    else:
        yield name, np.asarray(value)


def is_hdf5(path: Path) -> bool:
    """Return whether a file starts as HDF5 does."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(8) == b"\x89HDF\r\n\x1a\n"


@contextmanager
def open_hdf5(path: Path, name: str, kind: str = "HDF5") -> Iterator[Any]:
    """Return an open HDF5 file, in which a fault is an InputError."""
    import h5py

    with whole(name, kind), h5py.File(path, "r") as file:
        yield file


def hdf5_objects(file: Any) -> dict[str, Any]:
    """Return every group and dataset of an HDF5 file by its path, with none of them read."""
    found: dict[str, Any] = {}
    file.visititems(found.__setitem__)
    return found


def hdf5_columns(file: Any, name: str) -> ArrayColumns:
    """Return the datasets of an HDF5 file by their paths, with none of them read."""
    objects = hdf5_objects(file)
    datasets = {path: d for path, d in objects.items() if getattr(d, "shape", None) is not None}
    columns = ArrayColumns(name, datasets, nested=True)
    for path, each in {"": file, **objects}.items():
        for key in filter(lambda key: plain(key) in FRAME_RATES, each.attrs):
            if (rate := np.ravel(each.attrs[key])).dtype.kind in "iuf" and len(rate) == 1:
                columns.scalars[f"{path}/{key}"] = float(rate[0])
    return columns
