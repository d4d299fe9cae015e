"""A job's inputs: files that it names, or arrays that Python hands over in their place."""

import hashlib
import os
import zipfile
from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import core_schema
from scipy import sparse

from tdray.core.arrays import Floats, Matrix
from tdray.core.errors import InputError

_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


class Input:
    """One input, as the type of a setting.

    Validation resolves a path against `context["folder"]`. Serialisation gives the absolute path,
    or whatever `context["input"]` makes of this object.
    """

    def __init__(self, given: Any, folder: Path, key: str) -> None:
        self.path: Path | None = None
        self.value: Any = None
        if isinstance(given, str | os.PathLike):
            self.name = os.fspath(given)
            self.path = (folder / Path(given).expanduser()).absolute()
        elif isinstance(given, Mapping | np.ndarray) or sparse.issparse(given):
            self.name = f"the arrays given as {key!r}"
            self.value = given
        else:
            raise ValueError(
                "should be the path of a file, or from Python an array or a dict of them"
            )

    def files(self) -> list[Path]:
        """The files that are hashed and shipped. Formats that span several files override this."""
        if self.path is None:
            return []
        if not self.path.is_file():
            raise InputError(f"{self.name}: no such file (looked for {self.path})")
        return [self.path]

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the contents."""
        digest = hashlib.sha256()
        files = self.files()
        for file in files:
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
            digest.update(file.name.encode() if len(files) > 1 else b"")
        if self.path is None:
            for name, array in sorted(self.flat_arrays().items()):
                digest.update(f"{name} {array.dtype} {array.shape}".encode())
                digest.update(array.tobytes())
        return digest.hexdigest()

    def arrays(self) -> dict[str, Any]:
        """The arrays by name; a lone array is named "arr_0".

        NAME_data, NAME_indices, NAME_indptr and NAME_shape together are the CSR matrix NAME.
        """
        try:
            return _join_sparse(self._named() if self.path is None else self._load())
        except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            problem = "not a whole NumPy .npy or .npz file of plain arrays"
            if self.path is None:
                problem = "each should be one array, with rows of equal length"
            raise InputError(f"{self.name}: {problem}") from error

    def flat_arrays(self) -> dict[str, Any]:
        """`arrays()` as `numpy.savez` can write them, so that the file reads back the same."""
        flat: dict[str, Any] = {}
        for name, array in self.arrays().items():
            if sparse.issparse(array):
                rows = sparse.csr_array(array)
                flat |= {f"{name}_{p}": np.asarray(getattr(rows, p)) for p in _SPARSE_PARTS}
            else:
                flat[name] = array.astype(str) if array.dtype == object else array
        return flat

    def array(self) -> Matrix:
        """The only array, as finite float64, dense or sparse."""
        arrays = self.arrays()
        if len(arrays) != 1:
            raise InputError(f"{self.name}: should hold one array, not {sorted(arrays)}")
        return finite(next(iter(arrays.values())), self.name)

    def _named(self) -> dict[str, Any]:
        named = self.value if isinstance(self.value, Mapping) else {"arr_0": self.value}
        if any(map(np.ma.is_masked, named.values())):
            raise InputError(f"{self.name}: has masked entries; fill them in first")
        return {str(k): v if sparse.issparse(v) else np.asarray(v) for k, v in named.items()}

    def _load(self) -> dict[str, Any]:
        path = self.files()[0]
        with path.open("rb") as stream:
            loaded = np.load(stream, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"arr_0": loaded}
            if {"format", "shape", "data"} <= set(loaded):
                return {"arr_0": sparse.csr_array(sparse.load_npz(path))}
            return {name: np.asarray(loaded[name]) for name in loaded}

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, _handler: Any) -> core_schema.CoreSchema:
        def validate(given: Any, info: core_schema.ValidationInfo) -> "Input":
            if isinstance(given, cls):
                return given
            return cls(given, (info.context or {}).get("folder", Path()), info.field_name or "")

        def serialise(source: Any, info: core_schema.SerializationInfo) -> Any:
            if not isinstance(source, Input):  # the other member of a union
                return source
            describe = (info.context or {}).get("input")
            return describe(source) if describe else str(source.path or source.name)

        return core_schema.with_info_plain_validator_function(
            validate,
            serialization=core_schema.plain_serializer_function_ser_schema(
                serialise, info_arg=True
            ),
        )


def finite(array: Matrix, name: str, allow_nan: bool = False) -> Matrix:
    """`array` as float64, or an error that names its first entry that is not a finite number."""
    if array.dtype == object and all(isinstance(each, Real | np.bool_) for each in array.flat):
        array = array.astype(np.float64)  # a table whose columns differ in type
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name}: should hold real numbers, not {array.dtype}")
    array = array.astype(np.float64)
    entries = array.tocoo() if sparse.issparse(array) else None
    values: Floats = array.ravel() if entries is None else entries.data
    wrong = np.isinf(values) if allow_nan else ~np.isfinite(values)
    if wrong.any():
        first = int(wrong.argmax())
        if entries is None:
            place = [int(index) for index in np.unravel_index(first, array.shape)]
        else:
            place = [int(axis[first]) for axis in entries.coords]
        raise InputError(f"{name}: entry {place} is {values[first]}")
    return array if entries is None else sparse.csr_array(array)


def _join_sparse(arrays: dict[str, Any]) -> dict[str, Any]:
    for name in [key.removesuffix("_indptr") for key in arrays if key.endswith("_indptr")]:
        if all(f"{name}_{part}" in arrays for part in _SPARSE_PARTS):
            *parts, shape = (arrays.pop(f"{name}_{part}") for part in _SPARSE_PARTS)
            arrays[name] = sparse.csr_array(tuple(parts), shape=tuple(shape))
            arrays[name].check_format(full_check=True)
    return arrays
