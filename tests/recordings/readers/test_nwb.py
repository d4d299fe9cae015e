import h5py
import numpy as np
import pytest

from tdray.core.errors import InputError
from tdray.recordings.readers.epoch import EpochSettings
from tdray.recordings.readers.formats import nwb as reader
from tests.recordings.builders import rates, read
from tests.recordings.readers.formats import POSITION, RATE, SPIKES, TIME, X, Y, nwb

pynwb = pytest.importorskip("pynwb")


def test_a_series_is_chosen_by_name_and_its_unit_is_applied(tmp_path):
    files = nwb(
        tmp_path,
        head={"data": POSITION * 10, "unit": "millimeters", "rate": RATE, "starting_time": 1.0},
        tail={"data": POSITION * 4, "unit": "pixels", "timestamps": TIME},
    )
    with pytest.raises(InputError, match="Position/head', 'processing/behavior/Position/tail"):
        read(**files)
    head = read(**files, series="head")
    np.testing.assert_allclose(head.position, POSITION)
    np.testing.assert_allclose(head.time, TIME + 1)
    with pytest.raises(InputError, match="tail: is in 'pixels'; set position_scale"):
        read(**files, series="tail")
    np.testing.assert_allclose(read(**files, series="tail", position_scale=0.25).position, POSITION)


def test_frames_in_which_the_units_were_not_observed_are_lost(tmp_path):
    trials = dict.fromkeys(SPIKES, ((0.0, 5.0), (20.0, 40.0)))
    found = read(**nwb(tmp_path, trials, invalid=[(30.0, 32.0)]))
    lost = ((TIME > 5) & (TIME < 20)) | ((TIME >= 30) & (TIME <= 32))
    np.testing.assert_array_equal(np.isnan(found.position[:, 0]), lost)


def test_a_unit_that_was_observed_for_less_than_the_others_is_named(tmp_path):
    files = nwb(tmp_path, {"2": [[0.0, 40.0]], "3": [[0.0, 19.2]], "10": [[0.0, 40.0]]})
    with pytest.raises(InputError, match="unit 3's hold only 50% of the frames"):
        read(**files)
    np.testing.assert_allclose(read(**files, cells=[2, 10]).position, POSITION)
    assert len(read(**files, window=[0, 19]).spikes) == 3


def rewritten(files, **datasets):
    """With what pynwb no longer writes."""
    with h5py.File(files["position"], "r+") as file:
        for name, values in datasets.items():
            group = file["processing/behavior/Position/head"]
            attributes = dict(group.pop(name).attrs)
            group[name] = values
            group[name].attrs.update(attributes)
    return files


def in_cm(data=POSITION, **more):
    return {"head": {"data": data, "unit": "cm", "rate": RATE} | more}


def test_series_of_one_name_in_two_groups_are_told_apart(tmp_path):
    def add(file):
        series = pynwb.behavior.SpatialSeries(
            name="head", data=POSITION / 2, unit="cm", rate=RATE, reference_frame="-"
        )
        file.add_acquisition(pynwb.behavior.Position(series))

    files = nwb(tmp_path, change=add, **in_cm())
    for keys in ({}, {"series": "head"}):
        with pytest.raises(InputError, match="'acquisition/Position/head', 'processing/behavior"):
            read(**files, **keys)
    first = read(**files, series="acquisition/Position/head")
    np.testing.assert_array_equal(first.position, POSITION / 2)
    second = read(**files, columns={"position": "behavior/Position/head"})
    np.testing.assert_array_equal(second.position, POSITION)


def test_a_plain_series_of_x_alone_can_be_named_and_a_heading_is_no_position(tmp_path):
    def add(file):
        file.add_acquisition(pynwb.TimeSeries(name="belt", data=X, unit="cm", rate=RATE))
        heading = pynwb.behavior.SpatialSeries(
            name="h", data=Y, unit="radians", rate=RATE, reference_frame="-"
        )
        file.add_acquisition(pynwb.behavior.CompassDirection(heading))

    files = nwb(tmp_path, change=add, **in_cm(Y))
    np.testing.assert_array_equal(read(**files).position, Y[:, None])
    np.testing.assert_array_equal(read(**files, series="belt").position, X[:, None])


def test_centimetres_under_another_units_name_are_read_with_a_scale(tmp_path):
    files = nwb(tmp_path, **in_cm(unit="meters"))
    with pytest.raises(InputError, match=r"metres, as the file declares.*position_scale = 0.01"):
        rates(read(**files))
    np.testing.assert_allclose(read(**files, position_scale=0.01).position, POSITION)
    files = nwb(tmp_path, **in_cm(unit="unknown"))
    np.testing.assert_array_equal(read(**files, position_scale=1).position, POSITION)


def test_lost_frames_are_marked_before_the_conversion(tmp_path):
    files = nwb(tmp_path, **in_cm(np.nan_to_num(POSITION * 4, nan=-1), conversion=0.25))
    np.testing.assert_array_equal(read(**files).position, POSITION)


def test_frames_without_a_time_are_left_out_and_counted(tmp_path):
    files = rewritten(nwb(tmp_path), timestamps=np.r_[TIME[:-3], [np.nan] * 3])
    found = read(**files)
    np.testing.assert_array_equal(found.time, TIME[:-3])
    assert (found.frames_outside_window, found.repeated_frames) == (3, 0)


def test_a_series_that_is_not_x_and_y_by_frame_is_named_by_its_shape(tmp_path):
    with pytest.raises(InputError, match=r"shape \(2, 1500\)"):
        read(**rewritten(nwb(tmp_path, **in_cm()), data=POSITION.T))
    for columns in (np.c_[TIME, POSITION], np.c_[TIME, POSITION, POSITION + 4]):
        files = rewritten(nwb(tmp_path, **in_cm()), data=columns)
        with pytest.raises(InputError, match=f"{columns.shape[1]} columns, the first like times"):
            read(**files)
        np.testing.assert_array_equal(read(**files, columns={"x": 1, "y": 2}).position, POSITION)


@pytest.mark.parametrize("scale", [1, 1000])
def test_intervals_are_read_in_seconds_or_in_the_spikes_unit(scale, tmp_path):
    observed = dict.fromkeys(SPIKES, ((0.0, 35.0 * scale),))
    files = nwb(tmp_path, observed, invalid=[(20.0 * scale, 22.0 * scale)])
    with h5py.File(files["position"], "r+") as file:
        file["units/spike_times"][:] *= 1000
    found = read(**files, spike_time_scale=0.001)
    lost = np.isnan(X) | (TIME > 35) | ((TIME >= 20) & (TIME <= 22))
    np.testing.assert_array_equal(np.isnan(found.position[:, 0]), lost)


def test_invalid_times_hold_for_the_positions_alone_too(tmp_path):
    epoch = EpochSettings.model_validate(nwb(tmp_path, invalid=[(20.0, 22.0)]) | {"time_offset": 5})
    lost = np.isnan(X) | ((TIME >= 20) & (TIME <= 22))
    np.testing.assert_array_equal(np.isnan(epoch.read(with_spikes=False).position[:, 0]), lost)


def test_units_keep_the_sorters_names_and_labels_wherever_they_lie(tmp_path):
    def add(file):
        units = pynwb.misc.Units(name="curated")
        for column in ("unit_name", "quality", "cell_type"):
            units.add_column(column, "")
        for cell, quality in (("10", "Good"), ("3", "Noise")):
            units.add_row(
                spike_times=SPIKES[cell], unit_name=cell, quality=quality, cell_type="pyr"
            )
        file.create_processing_module("ecephys", "").add(units)

    files = nwb(tmp_path, change=add)
    assert list(read(**files).spikes) == ["2", "3", "10"]
    found = read(**files, columns={"spikes": "curated"})
    np.testing.assert_equal(found.spikes, {cell: SPIKES[cell] for cell in ("10", "3")})
    assert found.labels == {"10": "good", "3": "noise"}
    with h5py.File(files["position"], "r+") as file:
        del file["units"]
    typed = read(**files, columns={"label": "cell_type", "cell": "id"})
    assert typed.labels == {"0": "pyr", "1": "noise"}


def add_imaging(file, values):
    device = file.create_device(name="microscope")
    channel = pynwb.ophys.OpticalChannel(name="green", description="", emission_lambda=510.0)
    plane = file.create_imaging_plane(
        name="plane",
        optical_channel=channel,
        description="",
        device=device,
        excitation_lambda=920.0,
        indicator="synthetic",
        location="CA1",
    )
    segmentation, traces = pynwb.ophys.ImageSegmentation(), pynwb.ophys.Fluorescence()
    file.create_processing_module("ophys", "").add([segmentation, traces])
    regions = segmentation.create_plane_segmentation("", plane, "regions")
    for region in (7, 8, 9):
        regions.add_roi(id=region, image_mask=np.ones((4, 4)))
    regions.add_column("iscell", "", np.array([[1, 0.9], [1, 0.8], [0, 0.1]]))
    for name, factor in (("Deconvolved", 0.5), ("Neuropil", 1.0)):
        chosen = regions.create_roi_table_region("", [2, 0])
        traces.create_roi_response_series(
            name=name,
            data=values,
            rois=chosen,
            unit="events",
            conversion=factor,
            rate=10.0,
            starting_time=0.5,
        )


def test_imaged_regions_come_with_their_ids_verdicts_clock_and_unit(tmp_path):
    values = np.random.default_rng(0).integers(0, 99, (380, 2))
    files = nwb(tmp_path, change=lambda file: add_imaging(file, values))
    files["activity"] = files["position"]
    with pytest.raises(InputError, match=r"Deconvolved', '.*Neuropil'\]; choose with columns.act"):
        read(**files)
    found = read(**files, columns={"activity": "Deconvolved"})
    assert (found.activity.cells, found.activity.unit) == (("9", "7"), "events")
    assert found.labels == {"9": "noise", "7": "good"}
    np.testing.assert_array_equal(found.activity.values, values / 2)
    np.testing.assert_allclose(found.activity.time, 0.5 + np.arange(380) / 10)


def test_raw_voltages_are_neither_read_nor_hashed(tmp_path, monkeypatch):
    def add(file):
        group = file.create_electrode_group("shank", "", "CA1", file.create_device(name="probe"))
        file.add_electrode(group=group, location="CA1")
        wire = file.create_electrode_table_region([0], "")
        voltages = np.ones((500_000, 1), np.int16)
        file.add_acquisition(
            pynwb.ecephys.ElectricalSeries(name="raw", data=voltages, electrodes=wire, rate=3e4)
        )
        file.add_acquisition(pynwb.TimeSeries(name="sync", data=voltages, unit="V", rate=3e4))

    def digest_after(path):
        with h5py.File(files["position"], "r+") as file:
            file[path][0] -= 1
        return EpochSettings.model_validate(files).position.digest

    files, read_from = nwb(tmp_path, change=add), []
    monkeypatch.setattr(reader, "RAW_BYTES", 10**6)
    first = digest_after("acquisition/raw/data")
    assert digest_after("acquisition/raw/data") == digest_after("acquisition/sync/data") == first
    changed = ("units/spike_times", "units/id", "processing/behavior/Position/head/timestamps")
    assert len({first, *map(digest_after, changed)}) == 4

    def spy(original):
        return lambda dataset, *a, **k: read_from.append(dataset.name) or original(dataset, *a, **k)

    for name in ("__getitem__", "__array__"):
        monkeypatch.setattr(h5py.Dataset, name, spy(getattr(h5py.Dataset, name)))
    epoch = EpochSettings.model_validate(files | {"window": [2, 30], "cells": [10]})
    assert all((epoch.position.digest, epoch.read().spikes))
    assert "/units/spike_times" in read_from
    assert not [name for name in read_from if name.startswith("/acquisition")]


def test_two_files_whose_times_count_from_different_moments_need_an_offset(tmp_path):
    late = nwb(tmp_path)["position"].rename(tmp_path / "late.nwb")
    with h5py.File(late, "r+") as file:
        del file["timestamps_reference_time"]
        file["timestamps_reference_time"] = "2020-01-01T01:00:00.5+01:00"
    files = {"position": late, "spikes": nwb(tmp_path)["position"]}
    with pytest.raises(InputError, match=r"set time_offset = 0.5"):
        read(**files)
    np.testing.assert_array_equal(read(**files, time_offset=0).time, TIME)


def test_a_key_cannot_replace_a_series_own_rate(tmp_path):
    files = nwb(tmp_path, **in_cm())
    np.testing.assert_array_equal(read(**files, frame_rate=39).time, TIME)
    with pytest.raises(InputError, match="against frame_rate = 30"):
        read(**files, frame_rate=30)


def test_units_that_are_numbered_within_a_shank_are_told_apart(tmp_path):
    def add(file):
        units = pynwb.misc.Units(name="sorted")
        for column in ("cluster_id", "shank_id"):
            units.add_column(column, "")
        for shank in (1, 2):
            units.add_row(spike_times=SPIKES["2"], cluster_id=5, shank_id=shank)
        file.create_processing_module("ecephys", "").add(units)

    files = nwb(tmp_path, change=add)
    with pytest.raises(InputError, match=r"same 'cluster_id'; set columns.group"):
        read(**files, columns={"spikes": "sorted"})
    found = read(**files, columns={"spikes": "sorted", "group": "shank_id"})
    assert list(found.spikes) == ["T1C5", "T2C5"]
