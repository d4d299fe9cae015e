"""Cells' ids and labels, and spikes grouped by cell."""

import re
from typing import Any

import numpy as np

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.core.inputs import finite

MAX_CELLS = 100_000
NOISE = "noise"
SORTERS_LABELS = ("good", "mua", "sua", "unsorted", NOISE)
MEANS_NOISE = re.compile(r"noise|noisy|art[ei]facts?|rejected")
_SCIENTIFIC = re.compile(r"-?\d\.\d+[eE][-+]\d\d")  # as numpy.savetxt writes
# Unlike "TT2_1", which holds its tetrode already.
_NUMBERED_AFRESH = re.compile(r"(?i)[a-z]|((unit|cell|cluster|neuron)[ _-]?)?\d+")


def cell_id(given: Any) -> str:
    """Return an id as text. Spreadsheets and float arrays write cell 3 as 3.0."""
    text = (given.decode(errors="replace") if isinstance(given, bytes) else str(given)).strip()
    text = repr(float(text)) if _SCIENTIFIC.fullmatch(text) else text
    whole, _, fraction = text.partition(".")
    return whole if whole.removeprefix("-").isdigit() and not fraction.strip("0") else text


def cell_label(given: Any) -> str:
    """Return a label in lower case, with one word for every kind of noise."""
    text = cell_id(given).lower()
    return NOISE if MEANS_NOISE.fullmatch(text) else text


def distinct_ids(given: Any, name: str) -> list[str]:
    """Return one id for each cell, or refuse the file if two are the same."""
    cells, seen = [cell_id(cell) for cell in given], set()
    for cell in cells:
        if cell in seen:
            raise InputError(f"{name}: two of its cells have the id {cell!r}")
        seen.add(cell)
    return cells


def merged_labels(cells: list[str], columns: list[Any]) -> dict[str, str]:
    """Return each cell's first label in `columns` [column][cell], or noise if any says so."""
    labels = {}
    for cell, *given in zip(cells, *columns, strict=True):
        words = [cell_label(word) for word in given if word is not None and word == word]
        if words := [word for word in words if word]:
            labels[cell] = NOISE if NOISE in words else words[0]
    return labels


def tetrode_cell(tetrode: str, cell: str) -> str:
    """Return an id such as T2C1, since sorters number each tetrode's clusters afresh."""
    return f"T{tetrode}C{cell}" if _NUMBERED_AFRESH.fullmatch(cell) else cell


def with_tetrodes(cells: Any, tetrodes: list[Any]) -> Any:
    """Return each row's id, such as T2C1, or T0.2C1 with both a probe and a shank."""
    import pyarrow as pa
    import pyarrow.compute as pc

    parts = [pa.array(column).cast("string") for column in (*tetrodes, cells)]
    coded = pc.binary_join_element_wise(*parts, "\n").dictionary_encode()
    distinct = (map(cell_id, key.split("\n")) for key in coded.dictionary.to_pylist())
    names = [tetrode_cell(".".join(place), cell) for *place, cell in distinct]
    return pa.array(names, pa.string()).take(coded.indices)


def spike_times(array: Any, name: str) -> Floats:
    """Return `array` as floats. NaN is a spike without a time, which is counted and left out."""
    return np.asarray(finite(np.asarray(array), name, allow_nan=True))


def by_cell(values: Floats, ids: Any, name: str) -> dict[str, Floats]:
    """Return `values` grouped by `ids`, a NumPy or Arrow array without nulls."""
    import pyarrow as pa

    if len(values) != len(ids):
        raise InputError(f"{name}: has {len(values):,} spike times, but {len(ids):,} cell ids")
    coded = pa.array(ids).dictionary_encode()
    if len(coded.dictionary) > MAX_CELLS:
        raise InputError(f"{name}: has more than {MAX_CELLS:,} cell ids; are they spike times?")
    codes = coded.indices.to_numpy().astype(np.min_scalar_type(len(coded.dictionary)))
    ends = np.cumsum(np.bincount(codes, minlength=len(coded.dictionary)))
    groups = np.split(values[np.argsort(codes, kind="stable")], ends)[:-1]
    trains: dict[str, Floats] = {}
    for given, group in zip(coded.dictionary.to_pylist(), groups, strict=True):
        cell = cell_id(given)
        trains[cell] = np.r_[trains.get(cell, group[:0]), group]  # a copy, so the chunk can go
    return trains
