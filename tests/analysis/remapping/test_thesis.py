import numpy as np
import pytest

from tdray.analysis.remapping import thesis
from tdray.recordings.rate_maps import valid_bins
from tests.analysis.remapping import small

UPDATES = np.array([0, 5, 10])


@pytest.mark.parametrize(
    ("post", "yes"),
    [([4, 1, 3], True), ([4, 4, 1], True), ([4, 3, 3], False), ([4, 1, np.nan], False)],
    ids=["faster", "lower", "neither", "diverged"],
)
def test_faster_or_lower(post, yes):
    assert thesis.read_by_eye(np.array([[4, 2.5, 2], post]), UPDATES)["faster_or_lower"] is yes


def test_post_is_tried_on_all_of_pres_ground_with_zeros_where_it_never_went():
    pair = small.case(post_coverage=0.3).pair
    pre, post = map(valid_bins, pair.frames)
    process = thesis.chain_on_pre(pair, "post").process(20)
    assert ((process.visits > 0) == pre).all()
    np.testing.assert_allclose(process.chain.transitions.sum(axis=1), 1)
    assert process.chain.rewards[pre].sum() == 3
    rates, _ = thesis.zero_filled(pair.frames[1], pre)
    assert (rates.any(axis=1) == pre & post).mean() > 0.98
    assert not rates[pre & ~post].any()


def test_raw_rates_draw_curves_and_keep_the_epochs_ratio():
    rows = [thesis.simulate(small.case(gain=gain, pull=0), "post", [0]) for gain in (1, 4)]
    assert {row["status"] for each in rows for row in each["thesis_learners"]} == {"ok"}
    plain, fourfold = (each["comparisons"][0]["rate_scale"] for each in rows)
    assert fourfold == pytest.approx(plain / 4, rel=0.15)
    # One factor leaves post's greater gain to act as a learning rate, as in the thesis.
    assert rows[1]["effects"][0]["effect"] > rows[0]["effects"][0]["effect"] + 0.01


def test_there_is_no_verdict_when_both_diverge():
    errors = np.array([[4, 9, np.nan], [4, np.nan, np.nan]])
    assert thesis.read_by_eye(errors, UPDATES) == {"effect": None, "faster_or_lower": None}
