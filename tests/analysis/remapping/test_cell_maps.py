import numpy as np
import pytest

from tdray.analysis.remapping.exchange import exchanged_maps, exchanges
from tdray.recordings.movement import Movement
from tdray.recordings.rate_maps import correlation, map_sums
from tests.analysis.remapping import small


def hill(x, y):
    return np.column_stack([1 + 20 * np.exp(-((x - 70) ** 2 + (y - 80) ** 2) / 3000)])


def test_a_fold_has_its_own_maps_and_borrows_only_where_it_never_went():
    case = small.case()
    pair, cells = case.pair, case.cells
    cells.movement_gain.coefficients[:] = 0
    frames, own = pair.travelling[0], cells.own[0, 1]
    folds = [map_sums(frames, pair.blocks[0] % 2 == fold) for fold in (0, 1)]
    spikes = np.array([[each.spikes[pair.common] for each in folds]] * 2)
    maps, bins = cells.rates(spikes)[0, 1], pair.states.bins
    assert 0 < own.mean() < 1
    np.testing.assert_allclose(maps[own], folds[1].rates(bins[own]), rtol=1e-5)
    np.testing.assert_allclose(maps[~own], map_sums(frames).rates(bins[~own]), rtol=1e-4)


def test_the_epochs_gain_is_not_fooled_by_where_the_animal_goes():
    epochs = small.fired(small.epochs(post_coverage=0.3), lambda x, y: np.exp(-y / 50)[:, None])
    epochs["post"].counts[:] *= 2
    pre, post = small.case(epochs).cells.scales[:, 0]
    assert pre / post == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize(
    "gain",
    [
        lambda moved: 0.2 + moved.speed / 20,
        lambda moved: np.exp(-moved.speed / 30),
        lambda moved: np.exp(np.cos(moved.heading - 1)),
        lambda moved: np.exp(-2 * moved.acceleration),
    ],
    ids=["rises with speed", "falls with speed", "heading", "braking"],
)
def test_tuning_to_movement_leaves_little_trace_in_the_maps(gain):
    plain, tuned = (small.fired(small.epochs(), hill) for _ in range(2))
    for frames in tuned.values():
        frames.counts[frames.kept] *= gain(Movement.of(frames))[:, None]
    expected, found = (small.case(each).cells.maps for each in (plain, tuned))
    uncorrected = [map_sums(each["post"]) for each in (plain, tuned)]
    bins = uncorrected[0].time > 1
    trace = np.std(np.log(uncorrected[1].rates(bins) / uncorrected[0].rates(bins)))
    assert np.std(np.log(found / expected)) < min(0.03, 0.4 * trace)


def test_the_gain_does_not_absorb_a_field_that_appears_where_the_rat_slows():
    epochs = small.fired(small.epochs(), hill)
    post, (site, *_) = epochs["post"], small.rat().rewards

    def bump(position):
        return 1 + 2 * np.exp(-np.square(position - site).sum(axis=1, keepdims=True) / 400)

    post.counts[:] *= bump(post.position_at(post.time))
    case = small.case(epochs)
    before, after = case.cells.maps.mean(axis=1)
    assert correlation(after / before, bump(case.pair.states.coordinates)) > 0.95
    assert (after / before).max() / np.median(after / before) == pytest.approx(2.8, rel=0.1)


def test_a_cells_share_is_set_by_its_map_and_not_by_its_rate():
    def rates(x, y):
        field = 30 * np.exp(-((x - 70) ** 2 + (y - 80) ** 2) / 400)
        return np.column_stack([field, 20 * field, 150 + 0 * x, 0.01 + 0 * x, 0 * x])

    cells = small.case(small.fired(small.epochs(), rates, seed=0)).cells
    slow, fast, untuned, nearly_silent, silent = np.square(cells.maps).mean(axis=(0, 1, 2))
    assert fast == pytest.approx(slow, rel=0.1)
    assert max(untuned, nearly_silent) < 0.05 * slow
    assert silent == 0


def test_few_cells_are_exchanged_in_every_way_but_the_real_one_and_silent_ones_never():
    maps = np.random.default_rng(0).random((2, 2, 5, 4))
    ways = exchanges(maps, np.array([0.5, 0, 0.2, 0.9]), 199, seed=0)
    assert len({tuple(way) for way in ways}) == len(ways) == 7
    assert ways.any(axis=1).all()
    assert not ways[:, 1].any()
    swapped = exchanged_maps(maps, np.array([True, False, False, False]))
    np.testing.assert_array_equal(swapped[0, ..., 0], maps[1, ..., 0])
    np.testing.assert_array_equal(swapped[..., 1:], maps[..., 1:])
