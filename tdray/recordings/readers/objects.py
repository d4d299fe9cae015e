"""Other libraries' objects as plain arrays, which can be hashed and submitted."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from tdray.recordings.readers.names import NOISE_FLAGS, USUAL, plain, pose_name, usual_matches

_BY_ROW = {"position": "x", "activity": "0"}  # the keys whose series carry a clock, and a name


def as_arrays(given: Any, key: str) -> Any:
    """Return the arrays in a pynapple object, a data frame or a list, as the value of `key`.

    Anything else comes back as it is. pynapple's objects get the names of its saved files.
    """
    library = type(given).__module__.partition(".")[0]
    if hasattr(given, "time_support"):
        return _of_pynapple(given)
    if library == "pandas" and hasattr(given, "columns"):
        unnamed = list(given.columns) == list(range(given.shape[1]))
        return given.to_numpy() if unnamed and _counts_rows(given.index) else _of_pandas(given)
    if _is_series(given) and key in _BY_ROW and not _counts_rows(given.index):
        return _of_pandas(given.to_frame(_BY_ROW[key]))
    if library in ("pyarrow", "polars") and hasattr(given, "schema"):
        return {name: np.asarray(given[name]) for name in _column_names(given.schema)}
    if hasattr(given, "__array__") and not sparse.issparse(given):
        return np.asarray(_unmasked(given))
    if isinstance(given, list | tuple):
        given = _of_list([_unmasked(each) for each in given], key)
    if not isinstance(given, Mapping):
        return given
    named = {name: _unmasked(value) for name, value in given.items()}
    return _of_trains(named) if key == "spikes" else _with_their_clock(named)


def _is_series(value: Any) -> bool:
    return hasattr(value, "to_frame") and hasattr(value, "index")


def _unmasked(value: Any) -> Any:
    if not np.ma.is_masked(value):
        return value
    return value.astype(np.promote_types(value.dtype, np.float32)).filled(np.nan)


def _with_their_clock(named: dict[Any, Any]) -> dict[Any, Any]:
    """Adds the times, or the index, that pynapple's and pandas's series carry with them."""
    clocks = [
        np.asarray(value.index)
        for value in named.values()
        if hasattr(value, "time_support") or (_is_series(value) and not _counts_rows(value.index))
    ]
    if not clocks:
        return named
    if not all(np.array_equal(clock, clocks[0]) for clock in clocks):
        raise ValueError("its series should have the same times")
    timed = clocks[0].dtype.kind in "fmM" and not usual_matches(map(str, named), USUAL["time"])
    return {"time" if timed else "index": clocks[0]} | named


def _of_trains(named: dict[Any, Any]) -> dict[Any, Any]:
    """pynapple's series stand for their times. A support that was set on them is a TsGroup's."""
    if any(_is_series(value) and value.index.dtype.kind in "fmM" for value in named.values()):
        raise ValueError("has a series indexed by time; give the spike times as an array")
    series = [value for value in named.values() if hasattr(value, "time_support")]
    trains = {name: v.t if hasattr(v, "time_support") else v for name, v in named.items()}
    supports = {
        (tuple(each.time_support.start), tuple(each.time_support.end))
        for each in series
        if len(each.t) > 1
        and [*each.time_support.start, *each.time_support.end] != [each.t[0], each.t[-1]]
    }
    if len(supports) > 1:
        raise ValueError("its series have different time supports; make a TsGroup of them")
    return _as_group(trains, *supports.pop()) if supports else trains


def _as_group(trains: Mapping[Any, Any], start: Any, end: Any) -> dict[str, Any]:
    cells = np.asarray(list(trains))
    return {
        "type": np.array(["TsGroup"]),
        "start": np.asarray(start),
        "end": np.asarray(end),
        "keys": cells,
        "t": np.concatenate([[], *trains.values()]),
        "index": np.repeat(cells, [len(train) for train in trains.values()]),
    }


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
        arrays = _as_group({key: given[key].t for key in given.index}, support.start, support.end)
    else:
        arrays["t"] = np.asarray(given.t)
        arrays |= {} if kind == "Ts" else {"d": np.asarray(given.values)}
        arrays |= {"columns": np.array(list(map(str, given.columns)))} if kind == "TsdFrame" else {}
    for name in getattr(given, "metadata_columns", ()):
        values = np.asarray(given.get_info(name))
        if values.dtype.kind in "OSU" or plain(name) in (*USUAL["label"], *NOISE_FLAGS):
            arrays[f"metadata.{name}"] = values.astype(str)
    return arrays
