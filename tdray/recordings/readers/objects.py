"""Other libraries' objects as plain arrays, which can be hashed and submitted."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from tdray.recordings.readers.names import USUAL, plain, pose_name


def as_arrays(given: Any, key: str) -> Any:
    """Return the arrays in a pynapple object, a data frame or a list, as the value of `key`.

    Anything else comes back as it is. pynapple's objects get the names of its saved files.
    """
    library = type(given).__module__.partition(".")[0]
    if library == "pynapple" and hasattr(given, "time_support"):
        return _of_pynapple(given)
    if library == "pandas" and hasattr(given, "columns"):
        unnamed = list(given.columns) == list(range(given.shape[1]))
        return given.to_numpy() if unnamed and _counts_rows(given.index) else _of_pandas(given)
    if library in ("pyarrow", "polars") and hasattr(given, "schema"):
        return {name: np.asarray(given[name]) for name in _column_names(given.schema)}
    if hasattr(given, "__array__") and not sparse.issparse(given):
        return np.asarray(given)
    if isinstance(given, list | tuple):
        given = _of_list(given, key)
    if isinstance(given, Mapping):
        return {k: v.t if type(v).__name__ == "Ts" else v for k, v in given.items()}
    return given


def _of_list(given: Sequence[Any], key: str) -> Any:
    """Rows of one length are an array. Spikes may also be a train for each cell."""
    lengths = {len(each) if hasattr(each, "__len__") else None for each in given}
    of_arrays = all(hasattr(each, "shape") for each in given)
    pairs = lengths == {2} and len(given) > 2  # of time and cell
    if key == "spikes" and None not in lengths and (len(lengths) != 1 or (of_arrays and not pairs)):
        return dict(enumerate(given))
    if len(lengths) > 1:
        raise ValueError("should have rows of equal length")
    try:
        return np.asarray(given, np.float64)  # in which None is NaN
    except (TypeError, ValueError):
        raise ValueError("should be one path, or a list of numbers") from None


def _column_names(schema: Any) -> list[str]:
    return list(schema.names() if callable(schema.names) else schema.names)


def _counts_rows(index: Any) -> bool:
    return index.name is None and index.nlevels == 1 and np.array_equal(index, range(len(index)))


def _of_pandas(frame: Any) -> dict[str, Any]:
    index = frame.index
    if not _counts_rows(index):
        unnamed = "time" if index.dtype.kind in "fmM" and "time" not in frame else "index"
        frame = frame.reset_index(names=[name or unnamed for name in index.names])
    arrays = {}
    for name, column in frame.items():
        if isinstance(name, tuple):  # DeepLabCut's levels, after the scorer
            parts = [part for part in map(str, name) if part]
            name = pose_name(parts[1:] if len(parts) > 2 else parts) if parts[1:] else parts[0]
        zoned = getattr(column.dtype, "tz", None) is not None
        arrays[str(name)] = (column.dt.tz_convert(None) if zoned else column).to_numpy()
    return arrays


def _of_pynapple(given: Any) -> dict[str, Any]:
    support, kind = given.time_support, type(given).__name__
    arrays = {"type": np.array([kind]), "start": support.start, "end": support.end}
    if kind == "TsGroup":
        trains = [np.asarray(given[key].t) for key in given.index]
        arrays["keys"] = np.asarray(given.index)
        arrays["t"] = np.concatenate([[], *trains])
        arrays["index"] = np.repeat(arrays["keys"], [len(train) for train in trains])
    else:
        arrays["t"] = np.asarray(given.t)
        arrays |= {} if kind == "Ts" else {"d": np.asarray(given.values)}
        arrays |= {"columns": np.array(list(map(str, given.columns)))} if kind == "TsdFrame" else {}
    for name in getattr(given, "metadata_columns", ()):
        values = np.asarray(given.get_info(name))
        if values.dtype.kind in "OSU" or plain(name) in (*USUAL["label"], "iscell"):
            arrays[f"metadata.{name}"] = values.astype(str)
    return arrays
