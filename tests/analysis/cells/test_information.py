from dataclasses import replace

import numpy as np
import pytest

from jobs.studies.measures import false_tuning
from tdray.analysis.cells import information
from tdray.analysis.cells.information import shift_test, shifted_information, spatial_information
from tdray.recordings.frames import clean
from tdray.recordings.recording import Activity
from tdray.recordings.settings import MapSettings
from tdray.recordings.simulator.rat import NO_NUISANCES, Rat, simulate


def test_information_is_as_worked_by_hand():
    rates = np.array([[8, 3, 0, 2], [0, 3, 0, np.nan], [0, 3, 0, 0]])
    found = spatial_information(rates, np.array([1.0, 2, 1]))
    np.testing.assert_allclose(found, [2, 0, np.nan, 1])


@pytest.mark.parametrize(("shifts", "length"), [(20, 1), (21, 7), (50, 3)])
def test_every_shift_is_that_of_a_plain_loop(shifts, length, monkeypatch):
    monkeypatch.setattr(information, "SHIFT_ENTRIES", 500)
    random = np.random.default_rng(0)
    bins = random.integers(0, 9, shifts * length)
    activity = random.poisson([0.1, 1, 30, 2, 2], (len(bins), 5)).astype(float)
    visits = np.bincount(bins, minlength=9)
    expected = []
    for shift in range(shifts):
        counts = np.zeros((9, 5))
        np.add.at(counts, bins, np.roll(activity, shift * length, axis=0))
        expected.append(spatial_information(counts / visits.clip(1)[:, None], visits))
    np.testing.assert_allclose(shifted_information(activity, bins, shifts), expected, atol=5e-5)


@pytest.fixture(scope="module")
def rat():
    settings = {"cells": 6, "grid_share": 0, "pre_duration": 400, "post_duration": 30}
    return simulate(Rat(**NO_NUISANCES | settings), 0)


def test_slices_hold_equal_times_and_every_kept_frame_once(rat):
    frames = clean(rat.epochs["pre"], rat.arena.geometry, MapSettings())
    weights, middles = information.slices(frames, 100)
    assert weights.shape[0] % 100 == 0
    np.testing.assert_allclose(weights.sum(axis=0), frames.kept, atol=1e-5)
    assert np.ptp(weights @ frames.duration) < 1e-6
    assert (weights[np.arange(len(middles)), middles] > 0).all()


def test_place_cells_are_found_and_a_silent_cell_has_no_p(rat):
    epoch = rat.epochs["pre"]
    epoch = replace(epoch, spikes={**epoch.spikes, "99": np.empty(0)})
    found = shift_test(clean(epoch, rat.arena.geometry, MapSettings()), 200)
    assert np.median(found.p_value[:-1]) == 1 / 200
    assert np.isnan([found.p_value[-1], found.z_score[-1]]).all()


def test_an_offset_and_a_gain_of_imaged_activity_change_nothing(rat):
    epoch = rat.epochs["pre"]
    counts = np.histogram(epoch.spikes["1"], len(epoch.time), epoch.time[[0, -1]])[0]
    trace = counts + np.random.default_rng(0).normal(0, 0.1, len(counts))
    values = np.column_stack([trace, 30 * trace - 200, 0 * trace + 7]).astype(np.float32)
    imaged = replace(epoch, spikes={}, activity=Activity(epoch.time, values, ("a", "b", "flat")))
    found = shift_test(clean(imaged, rat.arena.geometry, MapSettings()), 100)
    assert found.z_score[0] == pytest.approx(found.z_score[1], rel=1e-2)
    np.testing.assert_array_equal(found.p_value, [0.01, 0.01, np.nan])


@pytest.mark.parametrize("track", [None, "belt"])
def test_a_twentieth_of_untuned_bursty_cells_are_flagged(track):
    assert 0.025 < false_tuning(0, track, cells=600, duration=300) < 0.075
