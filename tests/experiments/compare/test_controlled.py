import numpy as np
import pytest

from tdray.experiments.compare import controlled
from tdray.experiments.compare.shams import sham_sites
from tests.experiments.compare import small


def verdict(case):
    (effect,) = controlled.observe(case, "post")["effects"]
    return controlled.judged(effect, controlled.draw_nulls(case, "post", range(19)))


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
    case = small.case(cells=20, pull=0.8, pre_duration=1300, post_duration=1500)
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
