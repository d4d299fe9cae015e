import shutil
from typing import get_args

import numpy as np
import pytest

from tdray.core.errors import InputError
from tdray.recordings.readers.epoch import EpochSettings
from tdray.recordings.readers.keys import Role
from tdray.recordings.recording import EmptyEpochError
from tests.recordings.builders import rates, read, recording, regular, write_epoch, write_table
from tests.recordings.readers import formats
from tests.recordings.readers.formats import CLEAN, POSITION, SPIKES, TIME

FRAMES = np.column_stack([TIME, POSITION])


@pytest.mark.parametrize("write", formats.WRITERS)
def test_every_format_gives_the_same_maps_window_scale_and_selection(write, tmp_path):
    settings = write(tmp_path)
    whole = read(**settings)
    np.testing.assert_allclose(rates(whole), rates(CLEAN), rtol=1e-5, atol=1e-9)

    cell = next(cell for cell in whole.spikes if cell.endswith("10"))
    scale, window = (
        settings.pop("position_scale", 1) / 2,
        [199.5 / formats.RATE, 899.5 / formats.RATE],
    )
    part = read(**settings, window=window, position_scale=scale, position_offset=[9, 0], cells=cell)
    expected = recording(TIME[200:900], POSITION[200:900] / 2 + [9, 0], a=SPIKES["10"])
    np.testing.assert_allclose(rates(part), rates(expected), rtol=1e-5, atol=1e-9)
    assert part.frames_outside_window == 800
    assert part.spikes_outside_window + len(part.spikes[cell]) == len(SPIKES["10"])


@pytest.mark.parametrize(
    ("write", "key", "unread"),
    [
        (formats.kavli_in_columns, "position", "rat2_T1C1.mat"),
        (formats.neurosuite_with_the_group_first, "position", None),
        (formats.phy, "spikes", "pc_features.npy"),
        (formats.spikeinterface, "spikes", None),
    ],
)
def test_the_files_that_are_hashed_and_shipped_are_those_that_are_read(
    write, key, unread, tmp_path
):
    settings = write(tmp_path)
    source = getattr(EpochSettings.model_validate(settings), key)
    (shipped := tmp_path / "shipped").mkdir()
    for file in source.files():
        shutil.copy(file, shipped)
    assert unread not in [file.name for file in source.files()]
    copy = EpochSettings.model_validate(settings | {key: shipped})
    np.testing.assert_array_equal(rates(copy.read()), rates(read(**settings)))
    assert copy.read().labels == read(**settings).labels
    assert getattr(copy, key).digest == source.digest


def test_keys_that_are_not_given_are_no_part_of_an_id():
    released = {"position", "spikes", "window", "cells", "position_scale", "position_offset"}
    released |= {"time_scale", "spike_time_scale", "frame_rate", "columns", "sampling_rate"}
    stored = EpochSettings.model_validate({"position": FRAMES}).model_dump()
    assert stored.keys() == released | {"labels", "series"}


@pytest.mark.parametrize(
    "keys",
    [
        {"series": "head"},
        {"plane": "xz"},
        {"body_part": "head"},
        {"individual": "rat"},
        {"segment": 0},
        {"min_confidence": 0.5},
        {"labels": "good"},
        {"activity_rate": 30},
        {"activity_time_scale": 0.001},
        {"activity_unit": "dF/F"},
        {"activity_times": TIME},
        *({"columns": {role: "absent"}} for role in get_args(Role)),
    ],
    ids=str,
)
@pytest.mark.parametrize("write", [formats.csv, formats.npz, formats.neurosuite_by_group])
def test_a_key_that_nothing_uses_is_refused_by_name(write, keys, tmp_path):
    if write is formats.neurosuite_by_group and "labels" in keys:
        keys = {"time_scale": 0.5}
    [key] = keys.get("columns", keys)
    with pytest.raises(InputError, match=key):
        read(**write(tmp_path), **keys)


def test_a_name_for_the_times_may_be_in_either_file_but_has_to_be_in_one(tmp_path):
    spikes = {"sample_index": formats.SAMPLES, "cell": formats.SPIKE_CELL}
    settings = formats.csv(tmp_path) | {"spikes": spikes, "sampling_rate": 30_000}
    for with_spikes in (True, False):
        epoch = EpochSettings.model_validate(settings | {"columns": {"time": "sample_index"}})
        np.testing.assert_array_equal(epoch.read(with_spikes).time, TIME)
        with pytest.raises(InputError, match=r"has no 'tmie'.*did you mean 'time'"):
            epoch.model_copy(update={"columns": {"time": "tmie"}}).read(with_spikes)


def test_format_overrides_a_files_ending(tmp_path):
    settings = formats.parquet(tmp_path)
    for key in settings:
        settings[key] = settings[key].rename(tmp_path / f"{key}.dat")
    with pytest.raises(InputError, match=r"position.dat: is a binary format that .*`format`"):
        read(**settings)
    with pytest.raises(InputError, match=r"spikes.dat: is a binary format"):
        read(**settings, format="parquet")
    found = read(**settings, format=dict.fromkeys(settings, "parquet"))
    np.testing.assert_allclose(rates(found), rates(CLEAN), rtol=1e-5, atol=1e-9)
    for name, message in (("parqet", "did you mean 'parquet'"), ("suite2p", "cannot read any")):
        with pytest.raises(ValueError, match=message):
            read(**settings, format=name)


def test_several_windows_leave_a_gap():
    part = read(FRAMES, SPIKES, window=[[0, 5], [20, 30]])
    np.testing.assert_array_equal(part.time, TIME[(TIME < 5) | ((TIME >= 20) & (TIME < 30))])


def test_shuffled_and_repeated_rows_give_the_clean_result():
    rows = np.random.default_rng(0).permutation(np.r_[np.arange(len(TIME)), 7, 7, 900])
    counts = {"counts": formats.COUNT_ROWS[rows], "cells": list(SPIKES)}
    for spikes in (SPIKES, counts):
        found = read(FRAMES[rows], spikes)
        np.testing.assert_array_equal(rates(found), rates(CLEAN))
        assert found.repeated_frames == 3
    assert found.spikes_without_time == formats.COUNT_ROWS[[7, 7, 900]].sum()


@pytest.mark.parametrize("shift", [0, 0.01])
def test_a_clock_that_restarts_is_refused_by_line(shift, tmp_path):
    twice = recording(np.r_[TIME, TIME + shift], np.r_[POSITION, POSITION[::-1]], **SPIKES)
    with pytest.raises(InputError, match=r"position.csv, line 1502: .*clock"):
        read(**write_epoch(tmp_path, twice))


@pytest.mark.parametrize(
    ("frames", "spikes", "message"),
    [
        (1, 1000, "milliseconds; set spike_time_scale = 0.001"),
        (1, 1e6, "microseconds; set spike_time_scale = 1e-06"),
        (1, 30_000, "samples at 30,000 Hz; set spike_time_scale = 3.33333333333e-05"),
        (1000, 1000, "milliseconds; set time_scale = 0.001"),
        (formats.RATE, 1, "like frame numbers; set time_scale"),
    ],
)
def test_times_in_another_unit_are_refused(frames, spikes, message):
    scaled = {cell: train * spikes for cell, train in SPIKES.items()}
    with pytest.raises(InputError, match=message):
        read(np.column_stack([(TIME * frames).round(6), POSITION]), scaled)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"spikes": {"a": SPIKES["2"] + 5000}}, "share one clock"),
        ({"window": [100, 200]}, "`window` holds no frames; they run from 0 to 38.37"),
        ({"frame_rate": 25}, "against frame_rate = 25"),
        ({"position": POSITION}, "has no times; set frame_rate"),
        ({"position": np.c_[FRAMES, POSITION]}, r"shape \(1500, 5\).*x = 1, y = 2"),
        ({"position": {"t": TIME[1:], "xy": POSITION}}, "lengths differ"),
        ({"spikes": None}, "set `spikes`"),
        ({"spikes": np.c_[formats.SPIKE_CELL, formats.SPIKE_TIME]}, "spike_time = 1, cell = 0"),
        ({"spikes": {"time": formats.SPIKE_CELL, "cell": formats.SPIKE_TIME}}, "ids are fractions"),
        ({"spikes": formats.COUNT_ROWS, "time_offset": 3}, "`time_offset` would change nothing"),
        ({"spikes": SPIKES | {"depth": np.arange(3.0)}}, "'depth' looks like no cell"),
        ({"spikes": SPIKES | {"duration": 38.4}}, "'duration' looks like no cell"),
        ({"spikes": {"time (s)": TIME, "cell": TIME * 0}, "sampling_rate": 3e4}, "sampling_rate"),
        ({"position": np.c_[(TIME + 86_390) % 86_400, POSITION]}, r"\[391\]: .*passes midnight"),
        ({"position": formats.GUESSED, "frame_rate": 39}, "x = 0, y = 1"),
        ({"position": POSITION[:959], "frame_rate": 24}, "At frame_rate = 25 they would end"),
        ({"position": POSITION[:1151], "frame_rate": 60}, "At frame_rate = 30 they would end"),
        ({"spikes": formats.COUNT_ROWS / 2}, r"entry \[\d+, 0\]: \d*.5 is not a count"),
        ({"spikes": {"a": np.r_[1, np.inf]}}, r"cell a: entry \[1\] is inf"),
        ({"spikes": {"a": np.full(3, np.nan)}}, "none of its 3 spikes has a time"),
    ],
)
def test_wrong_arrays_and_options_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        read(**{"position": FRAMES, "spikes": SPIKES} | settings)


def test_spike_times_under_an_unknown_heading_are_not_taken_for_counts(tmp_path):
    rows = np.c_[formats.SPIKE_TIME, formats.SPIKE_CELL].tolist()
    with pytest.raises(
        InputError, match=r"nothing is named 'cell' among \['time', 'who'.* columns"
    ):
        read(FRAMES, write_table(tmp_path / "spikes.csv", ["time", "who"], rows))


def test_real_numbers_under_a_heading_for_each_cell_are_not_taken_for_counts(tmp_path):
    spikes = write_table(tmp_path / "spikes.csv", ["a", "b"], [[0.5, 0.7], [0.2, 0.1]])
    with pytest.raises(InputError, match=r"line 2.*Without a `cell` column"):
        read(FRAMES, spikes)


def test_frame_numbers_are_not_taken_for_spike_times():
    frames = {cell: np.rint(train * formats.RATE) for cell, train in SPIKES.items()}
    with pytest.raises(InputError, match="like frame numbers; set spike_time_scale"):
        read(FRAMES, frames)
    found = read(FRAMES, frames, spike_time_scale=1 / formats.RATE)
    np.testing.assert_array_equal(rates(found), rates(CLEAN))


@pytest.mark.parametrize("as_text", [True, False])
def test_clusters_of_different_tetrodes_stay_apart(as_text, tmp_path):
    tetrode, cluster = 1 + (formats.SPIKE_CELL == 10), 1.0 + (formats.SPIKE_CELL == 3)
    spikes = {"time": formats.SPIKE_TIME, "Tetrode": tetrode, "cluster": cluster}
    if as_text:
        spikes = write_table(tmp_path / "spikes.csv", spikes, zip(*spikes.values(), strict=True))
    found = read(FRAMES, spikes)
    assert sorted(found.spikes) == ["T1C1", "T1C2", "T2C1"]
    np.testing.assert_array_equal(rates(found), rates(CLEAN))


def test_frames_beyond_the_recorded_spikes_do_not_count_as_silence():
    early = {cell: regular(rate, TIME[:750]) for cell, rate in (("a", 9), ("b", 11), ("c", 13))}
    with pytest.raises(InputError, match=r"cut short.*set window = \[0.0013, 19.1"):
        read(FRAMES, early)
    assert read(FRAMES, early, window=[0.0013, 19.1]).time[-1] < 19.1
    with pytest.raises(EmptyEpochError, match="check `window`"):
        read(FRAMES, early, window=[25, 35])
    assert len(read(FRAMES, early | {"d": TIME[::40]}).time) == len(TIME)


def test_columns_of_one_name_have_to_be_renamed(tmp_path):
    markers = write_table(tmp_path / "dlc.csv", ["time", "x", "y", "x", "y"], [[0, 1, 2, 3, 4]])
    with pytest.raises(InputError, match="name them apart"):
        read(markers, SPIKES)


def test_lists_and_data_frames_serve_as_arrays():
    pandas = pytest.importorskip("pandas")
    rows = [[None if value != value else value for value in row] for row in FRAMES.tolist()]
    table = pandas.DataFrame(FRAMES, columns=["time", "x", "y"])
    for position in (rows, list(FRAMES), tuple(FRAMES.T), table, table.set_index("time")):
        np.testing.assert_array_equal(rates(read(position, SPIKES)), rates(CLEAN))
    pairs, trains = np.c_[formats.SPIKE_TIME, formats.SPIKE_CELL], list(SPIKES.values())
    for spikes in (pairs.tolist(), list(pairs), trains, [train.tolist() for train in trains]):
        np.testing.assert_array_equal(rates(read(FRAMES, spikes)), rates(CLEAN))
    assert len(read(FRAMES, [TIME[:9], TIME[9:18]]).spikes) == 2
    for position, message in (([[0, 1], [2]], "equal length"), (["a.csv", "b.csv"], "one path")):
        with pytest.raises(ValueError, match=message):
            read(position, SPIKES)
    with pytest.raises(InputError, match="'spikes': each should be one array"):
        read(FRAMES, {"spike_times": trains})
