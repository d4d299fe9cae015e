"""Whatever a file says about the identity or the validity of a cell is used."""

import pickle
from itertools import zip_longest
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from scipy.io import savemat

import tdray
from tdray.core.errors import InputError
from tdray.recordings.readers.pickles import listed_values
from tdray.recordings.recording import EmptyEpochError
from tests.recordings.builders import read, write_table
from tests.recordings.readers import formats
from tests.recordings.readers.formats import POSITION, SPIKE_CELL, SPIKE_TIME, SPIKES, TIME

FRAMES = np.column_stack([TIME, POSITION])
LAST = SPIKE_CELL == 10
AFRESH = {"time": SPIKE_TIME, "unit_id": np.where(LAST, 2, SPIKE_CELL)}


@pytest.fixture(params=["text", "arrays"])
def cells_of(request, tmp_path):
    def cells_of(columns, /, **keys):
        if request.param == "text":
            rows = zip(*(each.tolist() for each in columns.values()), strict=True)
            columns = write_table(tmp_path / "spikes.csv", columns, rows)
        return read(FRAMES, columns, **keys)

    return cells_of


@pytest.mark.parametrize("name", ["group", "shank", "channel_group", "Probe ID"])
def test_units_of_different_groups_stay_apart(name, cells_of):
    found = cells_of(AFRESH | {name: LAST + 1})
    np.testing.assert_equal(
        found.spikes, {"T1C2": SPIKES["2"], "T1C3": SPIKES["3"], "T2C2": SPIKES["10"]}
    )


def test_a_channel_that_may_be_a_group_is_refused_only_if_it_would_matter(cells_of):
    assert len(cells_of({"time": SPIKE_TIME, "cell": SPIKE_CELL, "channel": LAST * 1}).spikes) == 3
    columns = AFRESH | {"channel": LAST * 1}
    with pytest.raises(InputError, match=r"cell 2 has the values \['0', '1'\] of 'channel'"):
        cells_of(columns)
    assert len(cells_of(columns, columns={"group": "channel"}).spikes) == 3
    assert len(cells_of(columns, columns={"group": ""}).spikes) == 2


@pytest.mark.parametrize(("name", "key"), [("animal", "individual"), ("session", "segment")])
def test_two_animals_or_two_clocks_are_never_mixed(name, key, cells_of):
    columns = AFRESH | {name: LAST * 1}
    with pytest.raises(InputError, match=f"set `{key}`"):
        cells_of(columns)
    np.testing.assert_equal(cells_of(columns, **{key: 1}).spikes, {"2": SPIKES["10"]})


def test_sessions_that_follow_each_other_on_one_clock_are_read(cells_of):
    found = cells_of({"time": SPIKE_TIME, "cell": SPIKE_CELL, "session": (SPIKE_TIME > 20) * 1})
    np.testing.assert_equal(found.spikes, SPIKES)


@pytest.mark.parametrize("name", ["group", "quality", "KSLabel"])
def test_labels_come_with_their_cells(name, cells_of):
    found = cells_of(
        {"time": SPIKE_TIME, "cell": SPIKE_CELL, name: np.where(LAST, "Artifact", "good")}
    )
    assert found.labels == {"2": "good", "3": "good", "10": "noise"}
    np.testing.assert_equal(found.spikes, SPIKES)


def test_unassigned_spikes_are_noise_and_a_label_of_spikes_labels_no_cell(cells_of):
    half = np.where(SPIKE_TIME > 20, "left", "right")
    found = cells_of({"time": SPIKE_TIME, "cell": np.where(LAST, -1, SPIKE_CELL), "label": half})
    assert found.labels == {"-1": "noise"}
    with pytest.raises(InputError, match="has the values"):
        cells_of(
            {
                "time": SPIKE_TIME,
                "cell": SPIKE_CELL,
                "label": np.where(half == "left", "noise", "good"),
            }
        )


def test_phys_curator_overrules_kilosort(tmp_path):
    files = formats.phy(tmp_path)
    assert read(**files).labels == {"2": "good", "3": "good", "10": "unsorted"}
    (tmp_path / "phy/cluster_group.tsv").write_text("cluster_id\tgroup\n2\tnoise\n3\t\n")
    found = read(**files | {"spikes": tmp_path / "phy/params.py"})
    assert found.labels == {"2": "noise", "3": "mua", "10": "unsorted"}


def test_kilosorts_samples_need_a_rate_and_its_templates_serve_as_clusters(tmp_path):
    files = formats.phy(tmp_path) | {"spikes": tmp_path / "phy/spike_times.npy"}
    for keys in ({"sampling_rate": 30_000.3}, {"spike_time_scale": 1 / 30_000.3}):
        np.testing.assert_allclose(read(**files, **keys).spikes["3"], SPIKES["3"] / 1.00001)
    (tmp_path / "phy/params.py").unlink()
    (tmp_path / "phy/spike_clusters.npy").unlink()
    with pytest.raises(InputError, match="are samples; set sampling_rate"):
        read(**files)
    assert list(read(**files, sampling_rate=30_000).spikes) == ["0"]
    np.save(tmp_path / "phy/spike_templates.npy", SPIKE_CELL[1:])
    with pytest.raises(InputError, match=r"spike times, but .* cell ids"):
        read(**files, sampling_rate=30_000)


def test_spikeinterfaces_segments_and_properties(tmp_path):
    files = formats.spikeinterface(tmp_path)
    (tmp_path / "sorting/properties").mkdir()
    np.save(tmp_path / "sorting/properties/quality.npy", ["good", "noise", "mua"])
    assert read(**files).labels == {"2": "good", "3": "noise", "10": "mua"}
    np.save(tmp_path / "sorting/spikes.npy", formats.spike_vector(LAST))
    with pytest.raises(InputError, match="set `segment`"):
        read(**files)
    found = read(**files, segment=1, cells=[2, 10])
    assert (len(found.spikes["2"]), len(found.spikes["10"])) == (0, len(SPIKES["10"]))
    alone = read(FRAMES, formats.spike_vector(), sampling_rate=30_000)
    np.testing.assert_allclose(alone.spikes["2"], SPIKES["10"])


def test_pynapples_support_and_pickled_noise_are_not_ignored(tmp_path):
    found = read(**formats.pynapple(tmp_path, support=[[0, 5], [20, 30]]))
    seen = (TIME <= 5) | ((TIME >= 20) & (TIME <= 30))
    np.testing.assert_array_equal(~np.isnan(found.position[:, 0]), seen)
    for kind, word in ((str, "noise"), (object, "Artifact")):
        files = formats.pynapple(tmp_path, {"q": np.array(["good", word, "good"], kind)})
        with pytest.raises(InputError, match=f"metadata mention {word}"):
            read(**files)
        assert list(read(**files, cells=[2, 10]).spikes) == ["2", "10"]


class Trap:
    """Leaves a file behind if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_pickle_is_never_loaded_and_matters_only_if_it_is_needed(tmp_path):
    trap, path = np.array([Trap(tmp_path / "sprung")]), tmp_path / "spikes.npz"
    np.savez(path, time=SPIKE_TIME, cell=SPIKE_CELL.astype(str).astype(object), notes=trap)
    np.testing.assert_equal(read(FRAMES, path).spikes, SPIKES)
    np.savez(path, time=SPIKE_TIME[:1], cell=trap)
    with pytest.raises(InputError, match="'cell' holds pickled Python objects"):
        read(FRAMES, path)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_the_values_of_a_pickled_list_are_those_that_unpickling_gives(protocol):
    pool = ["x", "é", "", "noise", 0, 1, -7, 300, 2**40, 0.5, None, True]
    rng = np.random.default_rng(protocol)
    for length in (0, 1, 5, 2500):
        values = [pool[index] for index in rng.integers(len(pool), size=length)]
        assert listed_values(pickle.dumps(values, protocol)) == values
    assert listed_values(pickle.dumps(["x", np.int64(1)], protocol)) is None


def test_a_list_of_trains_numbers_its_cells():
    found = read(FRAMES, list(SPIKES.values()))
    np.testing.assert_equal(found.spikes, dict(zip("012", SPIKES.values(), strict=True)))


def test_arrays_that_are_no_cells_are_not_taken_for_cells():
    assert list(read(FRAMES, {"a": TIME, "z": TIME[:0]}).spikes) == ["a", "z"]
    for other in ({"fs": 30_000}, {"time": TIME}, {"waveforms": POSITION}):
        with pytest.raises(InputError, match="has no spikes among"):
            read(FRAMES, SPIKES | other)


def test_positions_at_the_spikes_are_no_path():
    rows = {"time": SPIKE_TIME, "cell": SPIKE_CELL, "x": SPIKE_TIME, "y": SPIKE_TIME}
    with pytest.raises(InputError, match="nothing is named 'spike_time'"):
        read(rows)


def test_trains_of_unequal_lengths_are_read_by_a_usual_or_a_chosen_name(tmp_path):
    trains = np.array(list(SPIKES.values()), object)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("st", data=trains, dtype=h5py.vlen_dtype(float))
        file["unit_id"] = [2, 3, 10]
    savemat(tmp_path / "a.mat", {"st": trains, "unit_id": [2, 3, 10]})
    for path in (tmp_path / "a.h5", tmp_path / "a.mat"):
        with pytest.raises(InputError, match="'st'"):
            read(FRAMES, path)
        for role in ("spikes", "spike_time"):
            np.testing.assert_equal(read(FRAMES, path, columns={role: "st"}).spikes, SPIKES)


def test_matlabs_struct_arrays_and_matrices_of_time_and_cell(tmp_path):
    units = np.zeros(3, [(name, object) for name in ("spike_times", "id", "quality")])
    units[:] = [(t, int(c), "noise" if c == "3" else "good") for c, t in SPIKES.items()]
    savemat(tmp_path / "path.mat", {"data": FRAMES})
    for variables in ({"spikes": np.c_[SPIKE_TIME, SPIKE_CELL]}, {"units": units}):
        savemat(tmp_path / "cells.mat", variables)
        found = read(tmp_path / "path.mat", tmp_path / "cells.mat")
        np.testing.assert_equal(found.spikes, SPIKES)
    assert found.labels["3"] == "noise"


def test_one_spike_is_read_and_none_is_an_empty_epoch():
    np.testing.assert_equal(read(FRAMES, np.array([[1.5, 2]])).spikes, {"2": [1.5]})
    assert list(read(FRAMES, np.c_[SPIKES["2"], SPIKES["2"] * 0]).spikes) == ["0"]
    for nothing in ({}, np.zeros((0, 2))):
        with pytest.raises(EmptyEpochError, match="holds no spikes"):
            read(FRAMES, nothing)


@pytest.mark.parametrize("name", ["shank_idx", "probe_name", "electrode_group_name", "imec"])
def test_a_group_of_any_spelling_is_not_merged(name, cells_of):
    with pytest.raises(InputError, match=f'group = "{name}"'):
        cells_of(AFRESH | {name: LAST * 1})


def test_days_on_clocks_of_their_own_are_refused_and_turns_of_one_clock_are_not(cells_of):
    for name in ("day", "trial"):
        with pytest.raises(InputError, match="set `segment`"):
            cells_of(AFRESH | {name: LAST * 1})
    turns = np.where(SPIKE_TIME // 5 % 2, "run", "sleep")
    assert len(cells_of(AFRESH | {"epoch": turns}).spikes) == 2


@pytest.mark.parametrize(("name", "noise"), [("is_noise", True), ("valid", False)])
def test_a_flag_makes_a_cell_noise_or_drops_some_of_its_spikes(name, noise, cells_of):
    bad = LAST | (np.arange(len(LAST)) < 5)
    found = cells_of({"time": SPIKE_TIME, "cell": SPIKE_CELL, name: bad == noise})
    np.testing.assert_equal(found.spikes, SPIKES | {"2": SPIKES["2"][5:]})
    assert (found.labels, found.spikes_without_time) == ({"10": "noise"}, 5)


def test_counts_keep_a_cell_named_like_an_axis(tmp_path):
    path = write_table(tmp_path / "a.csv", ["z", "conf", "visible"], formats.COUNT_ROWS.tolist())
    assert list(read(FRAMES, path).spikes) == ["z", "conf", "visible"]


@pytest.mark.parametrize("padding", [np.nan, 0])
def test_a_padded_column_of_times_for_each_cell_is_read(padding, tmp_path):
    padded = np.array(list(zip_longest(*SPIKES.values(), fillvalue=padding)))
    for given in (
        write_table(tmp_path / "a.csv", SPIKES, padded.tolist()),
        {"spike_times": padded, "cells": list(SPIKES)},
        {"spike_times": padded.T, "cells": list(SPIKES)},
    ):
        np.testing.assert_equal(read(FRAMES, given).spikes, SPIKES)
    np.testing.assert_equal(read(FRAMES, padded[:, :2]).spikes["1"], SPIKES["3"])


@pytest.mark.parametrize(("inner", "keys"), [("", ["spikes"]), ("/spike_times", [None, "spikes"])])
def test_hdf5s_attributes_and_a_group_for_each_cell(inner, keys, tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["xy"], file.attrs["fps"] = POSITION, formats.RATE
        for cell, train in SPIKES.items():
            file[f"units/{cell}{inner}"] = train
        file["units/3"].attrs["quality"] = "noise"
    for key in keys:
        found = read(path, columns=key and {key: "units"})
        np.testing.assert_equal((found.spikes, found.labels), (SPIKES, {"3": "noise"}))
        np.testing.assert_array_equal(found.time, TIME)


def test_phys_tables_are_read_by_their_headers_and_keep_spikeinterfaces_ids(tmp_path):
    files, folder = formats.phy(tmp_path), tmp_path / "phy"
    (folder / "cluster_group.tsv").unlink()
    (folder / "cluster_info.tsv").write_text("group\tdepth\tcluster_id\nnoise\t5\t2\ngood\t9\t3\n")
    assert read(**files).labels == {"2": "noise", "3": "good", "10": "unsorted"}
    assert read(**files, columns={"label": "KSLabel"}).labels["3"] == "mua"
    assert read(**files, columns={"label": ""}).labels == {}
    (folder / "cluster_si_unit_ids.tsv").write_text("cluster_id\tsi_unit_id\n2\t3\n3\t7\n")
    found = read(**files)
    assert found.labels == {"3": "noise", "7": "good", "phy10": "unsorted"}
    np.testing.assert_allclose(found.spikes["7"], SPIKES["3"])
    assert list(read(**files, columns={"cell": "cluster_id"}).spikes) == list(SPIKES)


class TsGroup(dict):
    """What is used of pynapple's, which is a mapping too."""

    time_support = SimpleNamespace(start=[0.0], end=[30.0])
    index, metadata_columns = list(SPIKES), ["quality"]

    def get_info(self, _name):
        return ["good", "artifact", "good"]


def test_a_public_call_keeps_a_groups_support_and_labels():
    group = TsGroup({cell: SimpleNamespace(t=train[train < 30]) for cell, train in SPIKES.items()})
    arena = {"x": [0, 150], "y": [0, 150], "bin": 6, "open": True}
    found = tdray.rate_maps({"position": FRAMES, "spikes": group}, arena=arena)
    same = {"position": FRAMES, "spikes": SPIKES, "window": [0, 30], "cells": [2, 10]}
    assert found.cells == ("2", "10")
    assert found.occupancy.sum() == pytest.approx(
        tdray.rate_maps(same, arena=arena).occupancy.sum(), abs=0.05
    )
