import numpy as np
import pytest

from tdray.recordings.frames import clean
from tdray.recordings.rate_maps import correlation, map_sums, valid_bins
from tdray.recordings.settings import MapSettings
from tdray.recordings.simulator.cells import Cell
from tdray.recordings.simulator.rat import CHEESEBOARD, NO_NUISANCES, Rat, simulate

CENTRES = np.arange(1.5, 150, 3)


def plain(**settings):
    return Rat(**NO_NUISANCES | settings)


def frames(simulated, epoch):
    return clean(simulated.epochs[epoch], CHEESEBOARD.geometry, MapSettings())


@pytest.mark.parametrize("epoch", ["pre", "post"])
def test_the_true_fields_are_recovered(epoch):
    simulated = simulate(plain(pre_duration=2400, post_duration=2400, pull=0.8, gain=2), 0)
    sums = map_sums(frames(simulated, epoch))
    ground = sums.time > 2
    truth = {
        name: np.column_stack(
            [cell.rate(CENTRES, CENTRES).ravel()[ground] for cell in cells.values()]
        )
        for name, cells in simulated.truth.items()
    }
    found, other = sums.rates(ground), "post" if epoch == "pre" else "pre"
    assert np.median(correlation(found, truth[epoch])) > 0.93
    assert np.median(correlation(found, truth[other])) < 0.8
    assert found.mean() == pytest.approx(truth[epoch].mean(), rel=0.05)


def test_the_pull_is_a_share_of_the_way_that_fades_with_distance():
    cell = Cell("place", np.array([[30.0, 0], [0, 1], [200, 120]]), np.ones(3), 10)
    moved = cell.after_learning(np.array([[0.0, 0], [200, 0]]), pull=0.3, gain=2)
    expected = [[30 - 9 * np.exp(-0.5), 0], [0, 0.7], [200, 120]]
    np.testing.assert_allclose(moved.centres, expected, atol=0.02)
    assert (moved.peaks.tolist(), moved.background) == ([2, 2, 2], 2 * cell.background)


def test_a_seed_fixes_everything_and_the_pull_changes_post_spikes_alone():
    rats = [plain(cells=2, pre_duration=60, post_duration=60, pull=pull) for pull in (0, 0.5)]
    still, pulled, other = simulate(rats[0], 1), simulate(rats[1], 1), simulate(rats[0], 2)
    np.testing.assert_array_equal(still.epochs["pre"].spikes["1"], pulled.epochs["pre"].spikes["1"])
    np.testing.assert_array_equal(still.epochs["post"].position, pulled.epochs["post"].position)
    np.testing.assert_array_equal(*(still.truth[epoch]["1"].centres for epoch in ("pre", "post")))
    assert still.rewards == pulled.rewards != other.rewards


def test_goal_runs_gather_at_the_rewards_and_coverage_narrows_foraging():
    whole, half = (simulate(Rat(cells=1, pre_coverage=share), 3) for share in (1, 0.4))
    near = (
        np.linalg.norm(CHEESEBOARD.geometry.centres[:, None] - whole.rewards, axis=2).min(axis=1)
        < 10
    )
    pre, post = (map_sums(frames(whole, epoch)).dwell for epoch in ("pre", "post"))
    assert post[near].sum() / post.sum() > 1.5 * pre[near].sum() / pre.sum()
    wide, narrow = (valid_bins(frames(simulated, "pre")) for simulated in (whole, half))
    assert narrow.sum() < 0.8 * wide.sum()
    assert narrow[CHEESEBOARD.geometry.bin_of(np.array(half.rewards))].all()


def test_bursts_keep_the_rate_and_tracking_is_lost_in_the_stated_share():
    steady, bursty = (
        simulate(plain(cells=10, burstiness=extra, lost_tracking=0.2, post_duration=30), 4).epochs[
            "pre"
        ]
        for extra in (0, 2)
    )
    gaps = [np.concatenate([np.diff(t) for t in made.spikes.values()]) for made in (steady, bursty)]
    assert len(gaps[1]) == pytest.approx(len(gaps[0]), rel=0.06)
    assert (gaps[0] < 0.006).mean() < 0.1 < 0.6 < (gaps[1] < 0.006).mean()
    assert np.isnan(steady.position[:, 0]).mean() == pytest.approx(0.2, abs=0.03)


def test_the_nuisances_are_on_by_default():
    assert all(getattr(Rat(), name) > 0 for name in NO_NUISANCES)


def truths(**settings):
    simulated = simulate(plain(cells=400, pull=0, pre_duration=30, post_duration=30, **settings), 0)
    return [list(cells.values()) for cells in simulated.truth.values()]


def test_place_fields_drift_apart_and_a_modules_grid_cells_together():
    moves = [
        (pre.module, (post.centres - pre.centres)[0])
        for pre, post in zip(*truths(drift=8), strict=True)
    ]
    place = [move for module, move in moves if module is None]
    assert np.sqrt(np.square(place).sum(axis=1).mean()) == pytest.approx(8, rel=0.1)
    assert np.ptp([move for module, move in moves if module == 0], axis=0) == pytest.approx(0)


def test_as_many_cells_are_gained_as_lost():
    gained, lost = ([not cell.peaks.any() for cell in cells] for cells in truths(turnover=0.4))
    assert (np.mean(gained), np.mean(lost)) == pytest.approx((0.2, 0.2), abs=0.05)
    assert not np.logical_and(gained, lost).any()


def test_an_interneuron_is_the_last_cell_and_leaves_the_others_as_they_were():
    without = simulate(plain(cells=4), 0).epochs["post"].spikes
    spikes = simulate(plain(cells=5, interneurons=1, interneuron_rate=150), 0).epochs["post"].spikes
    assert len(spikes.pop("5")) / 1500 == pytest.approx(150, rel=0.05)
    np.testing.assert_equal(spikes, without)


def test_bursts_at_rest_and_lost_tracking_gather_at_the_baited_wells():
    still, busy = (simulate(plain(cells=3, **each), 0) for each in ({}, {"ripples": 1}))
    post = still.epochs["post"]
    extra = np.setdiff1d(busy.epochs["post"].spikes["1"], post.spikes["1"])
    at_well = np.linalg.norm(post.position[:, None] - still.rewards, axis=2).min(axis=1) < 5
    assert at_well[np.searchsorted(post.time, extra).clip(max=len(at_well) - 1)].mean() > 0.6
    hidden = simulate(plain(cells=1, lost_at_wells=0.8), 0).epochs["post"]
    assert np.isnan(hidden.position[at_well, 0]).mean() == pytest.approx(0.8, abs=0.1)


def test_theta_shows_in_the_spike_trains():
    def rhythm(depth):
        made = simulate(plain(cells=2, interneurons=1, theta=depth), 0).epochs["pre"]
        power = np.abs(np.fft.rfft(np.histogram(made.spikes["2"], 130_000, (0, 1300))[0])) ** 2
        return power[7 * 1300 : 9 * 1300].mean() / power[12 * 1300 : 14 * 1300].mean()

    assert rhythm(0) < 1.1 < 1.3 < rhythm(0.5)
