"""One imaged recording in every format, and the ways in which its clock can be misread."""

import tracemalloc

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from scipy.io import savemat

from tdray.core import arrays
from tdray.core.errors import InputError
from tdray.recordings.readers import activity
from tdray.recordings.readers.epoch import EpochSettings
from tests.recordings.builders import read, write_table
from tests.recordings.readers.formats import POSITION, TIME, write_matlab_73

FRAMES = np.column_stack([TIME, POSITION])
RATE = 10
SAMPLES = np.arange(384) / RATE
VALUES = np.random.default_rng(0).exponential(size=(384, 4)).round(3).astype(np.float32)
VALUES[7, 1] = np.nan
IDS = ["0", "1", "2", "3"]
IS_CELL = np.array([[1, 0.9], [0, 0.1], [1, 0.7], [1, 0.8]])
BY_RATE = {"activity_rate": RATE}


def in_memory(_folder):
    return {"activity": {"time": SAMPLES, "dff": VALUES}}


def sparse_events(_folder):
    return {"activity": sparse.csr_array(VALUES.T)} | BY_RATE


def npy(folder):
    np.save(folder / "events.npy", np.asfortranarray(VALUES.astype(">f8")))
    return {"activity": folder / "events.npy"} | BY_RATE


def npy_with_a_file_of_times(folder):
    np.save(folder / "events.npy", VALUES.T.copy())
    times = write_table(
        folder / "t.csv", ["Frame Number", "Time Stamp (ms)"], enumerate(SAMPLES * 1e3)
    )
    return {"activity": folder / "events.npy", "activity_times": times, "activity_time_scale": 1e-3}


def csv(folder):
    rows = np.c_[SAMPLES, VALUES].tolist()
    return {"activity": write_table(folder / "traces.csv", ["time", *IDS], rows)}


def headerless(folder):
    np.savetxt(folder / "traces.txt", VALUES)
    return {"activity": folder / "traces.txt"} | BY_RATE


def inscopix(folder):
    status = ["Time(s)/Cell Status", " accepted", " rejected", " accepted", " accepted"]
    rows = [status, *np.c_[SAMPLES, VALUES].tolist()]
    return {"activity": write_table(folder / "traces.csv", [" ", *IDS], rows)}


def parquet(folder):
    columns = {"frame": np.arange(384), **dict(zip(IDS, VALUES.T, strict=True))}
    pq.write_table(pa.table(columns), folder / "traces.parquet")
    return {"activity": folder / "traces.parquet"} | BY_RATE


def long_table(folder):
    rows = [(cell, frame, 9, VALUES[frame, cell]) for cell in range(4) for frame in range(384)]
    path = write_table(folder / "long.csv", ["unit_id", "frame", "C", "S"], rows)
    return {"activity": path, "columns": {"activity": "S"}} | BY_RATE


def suite2p(folder, planes=(slice(None),)):
    for number, cells in enumerate(planes):
        (plane := folder / f"suite2p/plane{number}").mkdir(parents=True)
        np.save(plane / "spks.npy", VALUES.T[cells].copy())
        np.save(plane / "F.npy", VALUES.T[cells] + 100)
        np.save(plane / "iscell.npy", IS_CELL[cells])
        for pickled in ("ops.npy", "stat.npy"):
            (plane / pickled).write_bytes(b"never opened")
    return {"activity": folder / "suite2p"} | BY_RATE


def suite2p_for_matlab(folder):
    variables = {"F": VALUES.T + 100, "spks": VALUES.T, "iscell": IS_CELL, "ops": {"fs": RATE}}
    savemat(folder / "Fall.mat", variables)
    return {"activity": folder / "Fall.mat"}


def matlab_73(folder):
    return {"activity": write_matlab_73(folder / "a.mat", {"S": VALUES.T, "t": SAMPLES})}


def caiman(folder):
    with h5py.File(folder / "cnmf.hdf5", "w") as file:
        file.create_dataset("estimates/S", data=VALUES.T, chunks=(3, 50), compression="gzip")
        file["estimates/C"], file["estimates/idx_components_bad"] = VALUES.T + 1, [1]
        file["params/data/fr"] = RATE
    return {"activity": folder / "cnmf.hdf5", "columns": {"activity": "S"}}


def pynapple(folder):
    frame = {"t": SAMPLES, "d": VALUES, "columns": np.array(IDS, object), "_metadata": {}}
    np.savez(folder / "a.npz", type=["TsdFrame"], start=[0], end=[39], **frame)
    return {"activity": folder / "a.npz"}


LABELLED = (inscopix, suite2p, suite2p_for_matlab, caiman)
WRITERS = (
    in_memory,
    sparse_events,
    npy,
    npy_with_a_file_of_times,
    csv,
    headerless,
    parquet,
    long_table,
    matlab_73,
    pynapple,
    *LABELLED,
)


@pytest.mark.parametrize("write", WRITERS)
def test_every_format_gives_the_same_samples_window_and_selection(write, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK_ENTRIES", 100)
    monkeypatch.setattr(activity, "MIN_BLOCK", 1)
    settings = write(tmp_path)
    whole = read(FRAMES, **settings)
    np.testing.assert_allclose(whole.activity.time, SAMPLES)
    np.testing.assert_array_equal(whole.activity.values, VALUES, strict=True)
    assert whole.activity.values.flags.c_contiguous
    assert (whole.activity.cells, whole.spikes) == (tuple(IDS), {})
    noise = [cell for cell, label in whole.labels.items() if label == "noise"]
    assert noise == ["1"] * (write in LABELLED)

    window = [[0.95, 5.05], [19.95, 29.95]]
    part = read(FRAMES, **settings, window=window, cells=[3, 0], activity_unit="dF/F").activity
    np.testing.assert_array_equal(part.values, VALUES[np.r_[10:51, 200:300]][:, [0, 3]])
    assert (part.cells, part.unit) == (("0", "3"), "dF/F")


def test_without_a_clock_there_is_a_sample_for_each_frame():
    values = np.arange(len(TIME) * 3.0).reshape(-1, 3) % 97
    rows = np.random.default_rng(0).permutation(np.r_[np.arange(len(TIME)), 7])
    for given in (values[rows], values[rows].T):
        found = read(FRAMES[rows], activity=given).activity
        np.testing.assert_array_equal(found.time, TIME)
        np.testing.assert_array_equal(found.values, values)


def test_times_among_the_traces_are_not_taken_for_a_cell(tmp_path):
    timed = np.c_[SAMPLES, VALUES]
    np.savetxt(tmp_path / "traces.txt", timed)
    named = write_table(tmp_path / "traces.csv", ["clock", "1", "2", "3", "4"], timed.tolist())
    for given, column in ((timed, 0), (timed.T, 0), (tmp_path / "traces.txt", 0), (named, "clock")):
        with pytest.raises(InputError, match=f"{column}.*activity_time"):
            read(FRAMES, activity=given, **BY_RATE)
        found = read(FRAMES, activity=given, columns={"activity_time": column}).activity
        assert found.cells == ("1", "2", "3", "4")
        np.testing.assert_array_equal(found.values, VALUES)
        np.testing.assert_array_equal(found.time, SAMPLES)


@pytest.mark.parametrize("index", [np.arange(384), SAMPLES])
def test_samples_that_pandas_dropped_shift_nothing(index, tmp_path):
    rows = np.delete(np.c_[index, VALUES], 7, axis=0).tolist()
    found = read(FRAMES, activity=write_table(tmp_path / "a.csv", ["", *IDS], rows), **BY_RATE)
    np.testing.assert_array_equal(found.activity.time, np.delete(SAMPLES, 7))


def test_masked_samples_are_missing():
    masked = np.ma.array(np.nan_to_num(VALUES, nan=99), mask=np.isnan(VALUES))
    for given in (masked, {"dff": masked}):
        np.testing.assert_array_equal(
            read(FRAMES, activity=given, **BY_RATE).activity.values, VALUES
        )


def test_more_cells_than_samples_are_told_apart_by_the_clock():
    values = np.tile(VALUES, 110)
    for given in (values, values.T):
        np.testing.assert_array_equal(
            read(FRAMES, activity=given, **BY_RATE).activity.values, values
        )


def test_suite2ps_planes_keep_their_cells_apart_and_only_what_is_read_is_shipped(tmp_path):
    epoch = EpochSettings.model_validate(
        {"position": FRAMES} | suite2p(tmp_path, [slice(3), slice(3, 4)])
    )
    np.save(tmp_path / "suite2p/plane1/spks.npy", VALUES.T[3:, :-1])
    found = epoch.read().activity
    assert found.cells == ("P0C0", "P0C1", "P0C2", "P1C0")
    np.testing.assert_array_equal(found.values, VALUES[:-1])
    assert [file.name for file in epoch.activity.files()] == ["spks.npy", "iscell.npy"] * 2
    raw = read(FRAMES, activity=tmp_path / "suite2p/plane0/F.npy", **BY_RATE)
    np.testing.assert_array_equal(raw.activity.values, VALUES[:, :3] + 100)
    assert raw.labels == {"0": "good", "1": "noise", "2": "good"}
    np.save(tmp_path / "suite2p/plane1/F.npy", VALUES[:-1, 3:].T + 100)
    keys = {"activity_times": SAMPLES, "format": "suite2p_f", "columns": {"label": ""}}
    raw = read(FRAMES, activity=tmp_path / "suite2p", **keys)
    np.testing.assert_array_equal(raw.activity.values, VALUES[:-1] + 100)
    assert not raw.labels


def wide(*names):
    return dict(zip(names, VALUES.T, strict=False))


def test_imaging_that_began_late_or_stopped_early_is_read_when_the_keys_say_so():
    late = read(FRAMES, activity=VALUES[:250], activity_start=5, **BY_RATE).activity
    np.testing.assert_allclose(late.time, 5 + SAMPLES[:250])
    assert len(read(FRAMES, activity=VALUES[:250], window=[0, 25], **BY_RATE).activity.time) == 250
    with pytest.raises(InputError, match="set activity_start = 100"):
        read(FRAMES + np.array([100, 0, 0]), activity=VALUES, **BY_RATE)


def test_samples_that_are_marked_as_bad_are_missing():
    good = np.arange(384) % 5 > 0
    expected = np.where(good[:, None], VALUES, np.nan)
    rows = {"t": SAMPLES.repeat(4), "cell": IDS * 384, "S": VALUES.ravel(), "valid": good.repeat(4)}
    for keys in (
        {"activity": {"t": SAMPLES, "S": VALUES, "valid": good}},
        {"activity": {"t": SAMPLES, **wide(*IDS), "lost": ~good}},
        {"activity": {"t": SAMPLES, **wide(*IDS), "ok": 1 * good}, "columns": {"valid": "ok"}},
        {"activity": rows},
    ):
        np.testing.assert_array_equal(read(FRAMES, **keys).activity.values, expected)


@pytest.mark.parametrize(
    ("name", "yes", "no"), [("label", "good", "noise"), ("iscell", 1, 0), ("unit_labels", 7, -1)]
)
def test_a_long_table_has_labels_planes_and_frames_that_skip(name, yes, no):
    rows = {"frame": 2 * np.arange(384).repeat(4), "cell": [0, 1] * 768, "S": VALUES.ravel()}
    rows |= {"plane": [0, 0, 1, 1] * 384, name: [yes, no, yes, yes] * 384}
    keys = {"activity": rows, "activity_times": np.arange(768) / 20}
    found = read(FRAMES, **keys, columns={"group": "plane"})
    np.testing.assert_array_equal(found.activity.values, VALUES)
    np.testing.assert_allclose(found.activity.time, SAMPLES)
    assert list(found.labels.values()) == ["good", "noise", "good", "good"]
    assert not read(FRAMES, **keys, columns={"group": "plane", "label": ""}).labels


def test_text_may_have_a_row_for_each_cell(tmp_path):
    np.savetxt(tmp_path / "F.csv", VALUES.T, delimiter=",")
    found = read(FRAMES, activity=tmp_path / "F.csv", cells=[1, 3], **BY_RATE).activity
    np.testing.assert_array_equal(found.values, VALUES[:, [1, 3]])
    assert found.unchosen == ("0", "2")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"activity": VALUES}, "384 samples without times.*1,500 frames; set activity_rate"),
        ({"activity": VALUES, "activity_rate": 20}, r"At 9.98\d* Hz .* set activity_start"),
        ({"activity": VALUES, "activity_rate": 9.3, "window": [0, 9]}, "Is activity_rate exact"),
        ({"activity": VALUES, "activity_rate": 20, "window": [0, 19.2]}, "that of one plane"),
        ({"activity": VALUES, "time_offset": 0, "activity_rate": 10.7}, "Is activity_rate exact"),
        ({"activity": {"S": VALUES, "fps": 39, "fs": 10}}, "fps = 39 and fs = 10"),
        ({"activity": {"t": SAMPLES / 60, "S": VALUES}}, r"set window = \[0, 0.63"),
        (
            {"activity": {"t": SAMPLES, "S": VALUES}, "activity_start": 1},
            "`activity_start` does not",
        ),
        ({"activity": np.ones((len(TIME), 2)), "time_offset": 3}, "time_offset would move"),
        ({"activity": {"t": SAMPLES, **wide("c1", "c2", "neuropil")}}, r"has \['neuropil'\]"),
        ({"activity": {"t": SAMPLES, **wide("x1", "y1", "x2", "y2")}}, "`cells` can pick"),
        ({"activity": np.ones((500, 700)), **BY_RATE}, "which side is time"),
        ({"activity": {"t": SAMPLES[1:], "S": VALUES}}, "384 samples, for which there are 383"),
        ({"activity": {"t": SAMPLES % 20, "S": VALUES}}, "sample 200 is no later"),
        ({"activity": {"t": SAMPLES * 1e3, "S": VALUES}}, "set activity_time_scale = 0.001"),
        ({"activity": {"t": SAMPLES + 99, "S": VALUES}}, "time_offset"),
        ({"activity": {"t": SAMPLES, "S": VALUES}, "activity_rate": 30}, "against activity_rate"),
        ({"activity": {"t": SAMPLES, "S": VALUES, "C": VALUES}}, "choose with columns.activity"),
        ({"activity": {"t": SAMPLES, "S": VALUES, "cells": [1, 2]}}, "an id for each of 4"),
        (
            {"activity": {"t": SAMPLES, "a": SAMPLES % 1, "speed": SAMPLES % 1}},
            r"'speed'\]; `cells` can",
        ),
        ({"activity": np.where(VALUES > 5, np.inf, VALUES), **BY_RATE}, r"cell \d is infinite at"),
        ({"activity": VALUES, "spike_time_scale": 0.5, **BY_RATE}, "`spike_time_scale` does not"),
        ({"activity": np.ones((384, 4, 4)), **BY_RATE}, r"shape \(384, 4, 4\)"),
    ],
)
def test_what_could_be_misread_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        read(FRAMES, **keys)


def test_reading_makes_one_copy_of_a_file_and_none_of_an_array(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK_ENTRIES", 10_000)
    values = np.ones((len(TIME), 1000), np.float32)
    assert np.shares_memory(read(FRAMES, activity=values).activity.values, values)
    np.save(tmp_path / "events.npy", values.T.astype(np.float64, order="C"))
    tracemalloc.start()
    read(FRAMES, activity=tmp_path / "events.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values.nbytes < peak < 1.3 * values.nbytes
