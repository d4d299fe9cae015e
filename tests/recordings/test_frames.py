import numpy as np
import pytest

from tdray.core.errors import InputError
from tdray.recordings.frames import clean
from tdray.recordings.recording import EmptyEpochError
from tdray.recordings.settings import MapSettings
from tdray.tasks.arena import Arena
from tests.recordings.builders import BOX, evidence, field, rates, read, recording, regular, sweep

TIME = np.arange(6000) * 0.02
PATH = sweep(TIME)
SPIKES = field(TIME, PATH, (70, 70), width=25)


def tally(made, arena=BOX):
    return clean(made, arena.geometry, MapSettings()).tally


def assert_same_maps_and_chains(found, expected, tolerance=1e-5, **settings):
    close = {"rtol": tolerance, "atol": tolerance}
    np.testing.assert_allclose(rates(found, **settings), rates(expected, **settings), **close)
    for estimator in ("crossings", "triweight"):
        weights = [evidence(made, estimator, **settings) for made in (found, expected)]
        np.testing.assert_allclose(*weights, **close)


def without(frames):
    """The clean recording with these frames lost, and none of their spikes."""
    position = np.where(frames[:, None], np.nan, PATH)
    return recording(TIME, position, a=SPIKES[~frames[np.rint(SPIKES / 0.02).astype(int)]])


@pytest.mark.parametrize("jitter", [0, 0.1])
def test_bursts_at_rest_stay_out_of_the_map(jitter):
    time = np.arange(6000) / 5
    resting = time % 5 >= 3
    noise = jitter * np.random.default_rng(0).normal(size=(len(time), 2))
    position = sweep(np.cumsum(~resting) / 5, (1, 1), (149, 149)) + noise
    made = recording(time, position, a=np.repeat(time, np.where(resting, 10, 1)))
    found = rates(made)
    np.testing.assert_allclose(found[np.isfinite(found)], 5, rtol=1e-5)
    assert tally(made)["spikes_slow"] >= 10 * resting.sum()


@pytest.mark.parametrize("intervals", [[0.02], [0.0256], [0.01, 0.03, 0.02, 0.06, 0.015]])
def test_rates_do_not_depend_on_the_frame_times(intervals):
    time = np.cumsum(np.random.default_rng(0).choice(intervals, 40_000))
    found = rates(recording(time, sweep(time), a=regular(10, time)))
    assert np.nanmean(found) == pytest.approx(10, rel=0.005)
    assert np.nanstd(found) < 0.4


def test_each_frame_has_its_own_duration():
    time = np.arange(40_000) * 0.01
    time = time[(sweep(time)[:, 0] < 75) | (np.arange(len(time)) % 5 == 0)]
    left, right = rates(recording(time, sweep(time), a=regular(10, time))).reshape(2, -1)
    assert [np.nanmean(left), np.nanmean(right)] == pytest.approx([10, 10], rel=0.01)


@pytest.mark.parametrize("marker", [np.nan, -1, 1023])
def test_missing_positions_leave_no_trace_and_are_counted(marker):
    arena, missing = Arena(x=(-9, 150), y=(-9, 150)), (TIME > 49.99) & (TIME < 54.99)
    expected, burst = without(missing), np.linspace(50.1, 54.9, 100)
    position = np.where(missing[:, None], marker, PATH)
    found = read(np.column_stack([TIME, position]), {"a": np.r_[expected.spikes["a"], burst]})
    hole = recording(TIME[~missing], PATH[~missing], **expected.spikes)
    assert_same_maps_and_chains(found, hole, arena=arena)
    counted = tally(found, arena)
    assert (counted["frames_lost"], counted["spikes_lost"]) == (250, 100)


def test_a_hole_in_time_leaves_no_trace_and_is_counted():
    hole = (TIME > 49.99) & (TIME < 59.99)
    spikes = np.r_[without(hole).spikes["a"], np.linspace(50.01, 59.98, 300)]
    found = recording(TIME[~hole], PATH[~hole], a=spikes)
    assert_same_maps_and_chains(found, without(hole))
    assert tally(found)["spikes_untracked"] == 300
    assert tally(found)["gap_time"] == pytest.approx(10)
    assert not clean(found, BOX.geometry, MapSettings()).linked[2499]


@pytest.mark.parametrize("min_speed", [0, 3])
def test_a_frozen_tracker_leaves_no_trace(min_speed):
    frozen = (TIME > 29.99) & (TIME < 100)
    found = recording(TIME, np.where(frozen[:, None], PATH[1500], PATH), a=SPIKES)
    assert_same_maps_and_chains(found, without(frozen), min_speed=min_speed)
    assert tally(found)["frames_frozen"] == frozen.sum()


@pytest.mark.parametrize("frames", [[3000], [0], [5999], [3000, 3001, 3002]])
def test_a_jump_leaves_no_trace(frames):
    jumped = np.isin(np.arange(len(TIME)), frames)
    found = recording(TIME, np.where(jumped[:, None], (PATH + 75) % 150, PATH), a=SPIKES)
    assert_same_maps_and_chains(found, without(jumped))
    assert tally(found)["frames_jump"] == len(frames)


def test_a_clock_from_1970_changes_nothing():
    late = read(np.column_stack([TIME + 1.7e9, PATH]), {"a": SPIKES + 1.7e9})
    assert_same_maps_and_chains(late, recording(TIME, PATH, a=SPIKES))


def test_spikes_beyond_the_frames_are_counted_and_left_out():
    found = recording(TIME, PATH, a=np.r_[-5, -0.02, SPIKES[::-1], 500])
    np.testing.assert_array_equal(rates(found), rates(recording(TIME, PATH, a=SPIKES)))
    assert tally(found)["spikes_untracked"] == 3


def test_frames_off_a_round_arena_are_dropped():
    arena = Arena(x=(0, 150), y=(0, 150), shape="circle")
    frames = clean(recording(TIME, PATH), arena.geometry, MapSettings(max_outside=0.5))
    np.testing.assert_array_equal(frames.usable, np.linalg.norm(PATH - 75, axis=1) <= 78)


@pytest.mark.parametrize(
    ("position", "message"),
    [
        (PATH / 100, "metres; set position_scale = 100"),
        (PATH * 2.2, r"pixels; set position_scale .*0\.4\d"),
        (PATH * 10, "millimetres or pixels; set position_scale"),
        (PATH - 75, r"move the \[arena\] or set position_offset"),
    ],
)
def test_positions_in_another_unit_are_refused(position, message):
    with pytest.raises(InputError, match=message):
        tally(recording(TIME, position))


def test_an_animal_that_never_runs_is_named():
    with pytest.raises(EmptyEpochError, match=r"made up: no frame is left .*6,000 lost"):
        tally(recording(TIME, PATH * np.nan))


def test_sizes_past_the_limits_are_refused():
    fine, made = Arena(x=(0, 150), y=(0, 150), bin=0.1), recording(TIME, PATH)
    with pytest.raises(InputError, match="2,250,000 bins of 50 cells"):
        clean(made, fine.geometry, MapSettings(), [str(cell) for cell in range(50)])
    with pytest.raises(InputError, match="more than 30 bins"):
        clean(made, fine.geometry, MapSettings(sigma=4))
