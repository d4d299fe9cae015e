import numpy as np
import pytest

from tdray.recordings.frames import clean
from tdray.recordings.peaks import peak_scaled
from tdray.recordings.rate_maps import (
    correlation,
    halves,
    map_sums,
    power_scaled,
    valid_bins,
)
from tdray.recordings.settings import MapSettings
from tdray.tasks.arena import Arena
from tests.recordings.builders import BOX, field, rates, read, recording, regular, sweep

TIME = np.arange(30_000) * 0.02
PATH = sweep(TIME)


def equation_2_5(centres, position, counts, duration, sigma):
    squared = ((centres[:, None] - position) ** 2).sum(axis=2)
    weight = 4 / (9 * np.pi * sigma**2) * (1 - squared / (9 * sigma**2)) ** 3
    weight[squared >= 9 * sigma**2] = 0
    return (weight @ counts) / (weight @ duration)[:, None]


@pytest.mark.parametrize(("sigma", "size"), [(3, 3), (2.2, 4), (7, 5)])
def test_maps_equal_the_equation(sigma, size):
    arena, time, position = Arena(x=(0, 150), y=(0, 150), bin=size), TIME[:2500], PATH[:2500]
    counts = np.random.default_rng(0).poisson([0.02, 1], (len(time), 2))
    cells = {name: np.repeat(time, column) for name, column in zip("ab", counts.T, strict=True)}
    found = rates(recording(time, position, **cells), arena, sigma=sigma, min_speed=0)
    valid = np.isfinite(found[:, 0])
    expected = equation_2_5(
        arena.geometry.centres[valid], position, counts, np.full(len(time), 0.02), sigma
    )
    assert valid.sum() > 200
    np.testing.assert_allclose(found[valid], expected, rtol=1e-5, atol=1e-12)


def test_real_maps_equal_the_equation(shared_data):
    arena = Arena(x=(-75, 75), y=(-75, 75))
    frames = clean(
        read(shared_data / "stensola2012-mec", position_scale=0.45), arena.geometry, MapSettings()
    )
    kept, bins = frames.kept, np.flatnonzero(valid_bins(frames))[::20]
    expected = equation_2_5(
        arena.geometry.centres[bins],
        frames.position[kept],
        frames.counts[kept],
        frames.duration[kept],
        3,
    )
    np.testing.assert_allclose(map_sums(frames).rates(bins), expected, rtol=1e-5, atol=1e-12)
    assert sum(n for key, n in frames.tally.items() if key.startswith("spikes_")) == 341_838


def test_sums_over_subsets_add_up():
    frames = clean(
        recording(TIME, PATH, a=field(TIME, PATH, (70, 70))), BOX.geometry, MapSettings()
    )
    odd, whole = TIME // 7 % 2 == 1, map_sums(frames)
    parts = (
        map_sums(frames, odd) + map_sums(frames, np.flatnonzero(~odd)) + map_sums(frames, slice(0))
    )
    for name in ("spikes", "time", "dwell"):
        np.testing.assert_allclose(
            getattr(parts, name), getattr(whole, name), rtol=1e-5, atol=1e-12
        )


def test_a_silent_cell_is_0_where_visited_and_invalid_elsewhere():
    found = rates(recording(TIME, sweep(TIME, high=(74.9, 150)), silent=np.empty(0)))[:, 0]
    left = BOX.geometry.centres[:, 0] < 75
    assert (found[left] == 0).all()
    assert np.isnan(found[~left]).all()


def test_an_unvisited_hole_is_invalid_and_the_rest_finite():
    position = np.where(np.linalg.norm(PATH - 75, axis=1, keepdims=True) < 25, np.nan, PATH)
    frames = clean(recording(TIME, position, a=regular(7, TIME)), BOX.geometry, MapSettings())
    valid, from_centre = valid_bins(frames), np.linalg.norm(BOX.geometry.centres - 75, axis=1)
    assert not valid[from_centre < 21].any()
    assert valid[from_centre > 29].all()
    assert np.isfinite(map_sums(frames).rates(valid)).all()


def test_an_oblong_arena_keeps_its_axes_and_its_far_wall():
    arena, position = Arena(x=(0, 90), y=(0, 150)), sweep(TIME, high=(90, 150))
    wall = position[:, 1].argmax()
    position[wall, 1] = 150
    made = recording(TIME, position, a=field(TIME, position, (16.5, 121.5), width=3, peak=300))
    assert arena.geometry.centres[np.nanargmax(rates(made, arena))].tolist() == [16.5, 121.5]
    assert clean(made, arena.geometry, MapSettings()).kept[wall]


def test_a_constant_rate_is_flat_under_uneven_occupancy_and_at_the_walls():
    time = np.arange(30_000) / 7
    position = 150 * (sweep(time / 3) / 150) ** 2
    frames = clean(recording(time, position, a=time), BOX.geometry, MapSettings())
    sums, valid = map_sums(frames), valid_bins(frames)
    assert sums.time[valid].max() > 8 * sums.time[valid].min()
    assert valid.reshape(50, 50)[[0, -1]].mean() > 0.9
    np.testing.assert_allclose(sums.rates(valid), 7, rtol=1e-5)


def test_split_half_correlation_tells_a_stable_field_from_a_moving_one():
    moved = np.where(TIME[:, None] < 300, (40, 40), (110, 110))
    cells = {"a": field(TIME, PATH, (70, 70)), "b": field(TIME, PATH, moved), "c": np.empty(0)}
    frames = clean(recording(TIME, PATH, **cells, d=TIME), BOX.geometry, MapSettings())
    early, late = halves(frames)
    both = early.valid(frames) & late.valid(frames)
    stable, moving, silent, flat = correlation(early.rates(both), late.rates(both))
    assert early.dwell.sum() == pytest.approx(late.dwell.sum(), abs=0.1)
    assert stable > 0.9 > 0.1 > moving
    assert np.isnan([silent, flat]).all()


def test_normalisations():
    maps, visits = np.array([[1.0, 0, 4], [2, 0, 2]]), np.array([0.25, 0.75])
    assert peak_scaled(maps, np.array([1, 0, 0])).tolist() == [[0.5, 0, 1], [1, 0, 0.5]]
    assert peak_scaled(maps, np.array([0, 0, 0])).tolist() == [[1, 0, 1], [1, 0, 0.5]]
    np.testing.assert_allclose(power_scaled(3 * maps, visits), maps / np.sqrt(17 / 4 + 6))
