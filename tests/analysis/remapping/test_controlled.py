import numpy as np
import pytest

from tdray.analysis.remapping import controlled
from tdray.analysis.remapping.pair import Pair
from tdray.analysis.remapping.settings import Controls
from tdray.analysis.remapping.shams import sham_sites
from tests.analysis.remapping import small

LONG = {"cells": 20, "pre_duration": 1300, "post_duration": 1500}


def verdict(case):
    (effect,) = controlled.observe(case, "post")["effects"]
    rows = controlled.draw_nulls(case, "post", range(19))
    return controlled.judged(effect, rows | controlled.draw_exchanges(case, "post", range(19)))


def net_effect(case):
    effects = case.endpoint("post").effects([case.cells.maps, *case.null.baseline_maps([0, 1])])
    return effects[0] - effects[1:].mean()


def test_an_untuned_fast_unit_has_no_say():
    alone = small.case(pull=0.6, **LONG)
    joined = small.case(pull=0.6, **LONG | {"cells": 21}, interneurons=1, interneuron_rate=150)
    assert joined.cells.weights[-1] < 0.01 * joined.cells.weights.sum()
    assert joined.pair.lags == alone.pair.lags
    assert net_effect(alone) > 0.05
    assert net_effect(joined) == pytest.approx(net_effect(alone), rel=0.03)


def test_remapping_does_not_inflate_what_the_two_paths_are_taken_to_give():
    def baseline(remapping):
        case = small.case(
            cells=20, pull=0, pre_duration=1800, post_duration=400, remapping=remapping
        )
        noises = np.diff(list(case.null.baseline_maps(range(3))), axis=0)[::2]
        return noises[:, 1].std(), np.diff(list(case.null.maps(range(4))), axis=0)[:, 1].std()

    (unchanged, tested), (remapped, inflated) = map(baseline, (0, 1))
    assert remapped == pytest.approx(unchanged, rel=0.25)
    assert inflated > 1.5 * tested


def test_bursts_while_the_rat_feeds_do_not_pass_for_fields_at_the_wells():
    epochs = small.epochs(pull=0, ripples=1, sway=1.5, **LONG)
    with_stops = Pair(epochs, small.rat().rewards, Controls(stop_distance=0))
    assert net_effect(controlled.Case(with_stops, small.LEARNING)) > 0.1
    assert abs(net_effect(small.case(epochs))) < 0.04


@pytest.mark.parametrize(("cells", "least"), [(1, 1 / 2), (3, 1 / 8), (6, 1 / 20)])
def test_few_cells_cannot_give_a_small_p(cells, least):
    row = verdict(small.case(cells=cells, pull=0.8))
    assert row["least_p_value"] == least <= row["p_value"]


def test_one_cell_that_jumps_onto_a_reward_is_a_change_but_could_be_drift():
    epochs = small.epochs(pull=0, **LONG)
    post = epochs["post"]
    near = np.linalg.norm(post.position - small.rat().rewards[0], axis=1) < 8
    post.counts[:, -1] = near
    row = verdict(small.case(epochs))
    assert row["unchanged_p_value"] == 0.05
    assert row["p_value"] > 0.05


@pytest.mark.parametrize(("drift", "changed"), [(0, False), (12, True)])
def test_a_change_of_the_maps_is_told_from_none(drift, changed):
    (row,) = controlled.describe_cells(small.case(pull=0, drift=drift, **LONG))["comparisons"]
    assert (abs(row["map_change"]) > 3 * row["map_change_error"]) == changed
    assert (row["correlation_between"] < row["correlation_within"] - 0.1) == changed


@pytest.mark.parametrize("cells", [6, 40])
def test_gain_and_the_order_of_cells_change_neither_effect_nor_null(cells):
    epochs = small.epochs(cells=cells)
    order = np.random.default_rng(0).permutation(cells)
    changed = {
        name: small.with_counts(frames, gain * frames.counts[:, order])
        for (name, frames), gain in zip(epochs.items(), (1.0, 7.3), strict=True)
    }
    assert verdict(small.case(changed)) == pytest.approx(verdict(small.case(epochs)), abs=1e-5)


def test_an_epoch_against_itself_has_no_effect():
    pre = small.epochs()["pre"]
    row = verdict(small.case({"pre": pre, "post": pre}))
    assert row["effect"] == pytest.approx(0, abs=1e-7)
    assert row["p_value"] > 0.2


def test_a_strong_pull_is_found_at_the_rewards_and_not_at_sham_sites():
    case = small.case(pull=0.8, **LONG)
    row, shams = verdict(case), controlled.try_shams(case, range(4))["shams"]
    assert row["p_value"] == 0.05
    assert row["net_effect"] > 0.1 + max(sham["effect"] - sham["null_mean"] for sham in shams)


def test_sham_sites_are_far_from_the_rewards_and_as_often_visited():
    states = small.case().pair.states
    visits = np.random.default_rng(0).lognormal(size=len(states))
    visits[states.rewarded] = [0.5, 1, 2]
    chosen = [sham_sites(states, visits, 20, 0, number) for number in range(5)]
    assert len({tuple(sites) for sites in chosen}) == 5
    for sites in chosen:
        offsets = states.coordinates[sites, None] - states.reward_sites
        assert np.linalg.norm(offsets, axis=2).min() >= 20
        np.testing.assert_allclose(np.sort(visits[sites]), [0.5, 1, 2], rtol=0.26)
    assert sham_sites(states, visits, 200, 0, 0) is None
