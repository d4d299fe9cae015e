from dataclasses import replace

import numpy as np
import pytest

from tdray.analysis.epoch_maps import epoch_maps
from tdray.core.errors import InputError
from tdray.recordings.frames import UNIMAGED, clean
from tdray.recordings.rate_maps import above_floor, totals
from tdray.recordings.settings import MapSettings
from tests.recordings.builders import BOX, bump, imaged, rates, recording, sweep

TIME = np.arange(7500) * 0.04
PATH = sweep(TIME)


def frames_of(samples, values, time=TIME, **settings):
    return clean(imaged(time, sweep(time), samples, values), BOX.geometry, MapSettings(**settings))


@pytest.mark.parametrize("seed", range(6))
def test_the_sums_are_those_of_a_walk_over_every_millisecond(seed):
    rng = np.random.default_rng(seed)
    time = 0.002 * np.cumsum(rng.integers(15, 25, 300))
    step = rng.choice([4, 20, 60])
    samples = 1 + 0.002 * np.cumsum(rng.integers(step, 1.3 * step, 4000 // step))
    samples = samples[(rng.random(len(samples)) > 0.03) & (np.abs(samples - 5) > 0.6)]
    values = rng.normal(size=(len(samples), 3))
    frames = frames_of(samples, values, time)

    def owners(times, ticks):
        typical = np.median(np.diff(times))
        gaps = np.r_[True, np.diff(times) > max(0.25, 3 * typical) + 1e-4, True]
        nearest = np.abs(ticks[:, None] - times).argmin(axis=1)
        beside_gap = gaps[nearest + (ticks > times[nearest])]
        return np.where(beside_gap & (np.abs(ticks - times[nearest]) > typical / 2), -1, nearest)

    ticks = np.arange(0.00025, 13, 0.0005)
    frame, sample = owners(time, ticks), owners(samples, ticks)
    for number, duration in enumerate(frames.duration):
        own = sample[frame == number]
        if (share := np.mean(own >= 0)) != 0.5:
            assert (frames.fate[number] == UNIMAGED) == (share < 0.5)
        if share > 0.5:
            expected = values[own[own >= 0]].mean(axis=0) * duration
            np.testing.assert_allclose(frames.counts[[number]][0], expected, atol=1e-6)


def test_counts_as_activity_give_the_maps_of_their_spikes():
    counts = np.random.default_rng(0).poisson(bump(PATH, (40, 100)))
    spikes = rates(recording(TIME, PATH, a=np.repeat(TIME, counts)))
    np.testing.assert_allclose(
        rates(imaged(TIME, PATH, TIME, counts[:, None] / 0.04)), spikes, 1e-5
    )


@pytest.mark.parametrize("rate", [7.5, 30, 110])
def test_any_clock_gives_the_field_and_a_constant_in_their_own_unit(rate):
    samples = np.arange(0.01, 300, 1 / rate)
    samples = samples[np.random.default_rng(0).random(len(samples)) > 0.05]
    values = np.column_stack([bump(sweep(samples), (40, 100)) - 5, np.full(len(samples), 4000)])
    frames = frames_of(samples, values)
    maps = epoch_maps(frames)
    np.testing.assert_allclose(maps.rates[:, 1], 4000, 1e-5)
    assert (
        np.linalg.norm(BOX.geometry.centres[maps.valid][maps.rates[:, 0].argmax()] - (40, 100)) < 5
    )
    assert -4.25 < maps.peak_rate[0] < -4
    assert maps.reliability[0] > 0.95
    assert np.isnan(maps.reliability[1])
    features = above_floor(maps.rates, maps.well_sampled)
    assert features.min(axis=0) == pytest.approx([0, 0], abs=1e-4)
    assert features.max(axis=0) == pytest.approx([0.9, 0], abs=0.1)


def test_time_that_was_not_imaged_counts_nowhere():
    samples = np.arange(50, 250, 0.05)
    values = np.where(np.abs(samples - 100)[:, None] < 9.99, np.nan, [[7.0, -2.0]])
    frames = frames_of(samples, values)
    assert frames.tally["kept_time"] == pytest.approx(180, abs=3)
    assert frames.tally["frames_unimaged"] == pytest.approx(120 / 0.04, abs=3)
    assert frames.tally["samples_empty"] == 399
    assert not frames.linked[frames.fate == UNIMAGED].any()
    np.testing.assert_allclose(epoch_maps(frames).rates / [7, -2], 1, 1e-5)
    with pytest.raises(InputError, match="share one clock"):
        frames_of(samples + 1000, values)


def test_what_one_cell_lacks_is_unknown_for_it_alone():
    values = np.full((len(TIME), 3), 7.0, np.float32)
    values[PATH[:, 0] < 50, 0] = values[::3, 1] = np.nan
    given = values.copy()
    made = imaged(TIME, PATH, TIME, given)
    frames = clean(made, BOX.geometry, MapSettings())
    maps = epoch_maps(frames)
    x = BOX.geometry.centres[maps.valid, 0]
    assert np.isnan(maps.rates[x < 40, 0]).all()
    np.testing.assert_allclose(maps.rates[x > 55], 7, 1e-5)
    np.testing.assert_allclose(maps.rates[:, 1:], 7, 1e-5)
    np.testing.assert_allclose(np.divide(*totals(frames)), 7, 1e-5)
    assert frames.tally["values_missing"] == np.isnan(values).sum()
    np.testing.assert_array_equal(given, values)  # the user's array
    late = replace(made, time=TIME + 1.7e9, activity=replace(made.activity, time=TIME + 1.7e9))
    np.testing.assert_allclose(rates(late), rates(made), 1e-4)
