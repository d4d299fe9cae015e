import numpy as np

from tdray.analysis.remapping import controlled, crossed
from tdray.analysis.remapping.comparison import gathered
from tdray.analysis.remapping.controlled import Case
from tdray.analysis.remapping.pair import Pair
from tests.analysis.remapping.small import CONTROLS, LEARNING, epochs, fired, rat

NEW, OLD = np.array(rat().rewards[:1]), np.array(rat().rewards[1:2])
RANDOM = np.random.default_rng(0)
ELSEWHERE, OFFSETS = RANDOM.uniform(30, 120, (6, 2)), RANDOM.normal(0, 5, (8, 2))


def sites(pre, post, old=OLD):
    """The table `crossed`, for cells with fields at the centres `pre` and then at `post`."""
    frames = {}
    for seed, (epoch, centres) in enumerate({"pre": pre, "post": post}.items()):

        def rate(x, y, at=centres):
            return 20 * np.exp(-((x[:, None] - at[:, 0]) ** 2 + (y[:, None] - at[:, 1]) ** 2) / 200)

        frames[epoch] = fired(epochs(), rate, seed)[epoch]
    case = Case(Pair(frames, NEW, CONTROLS), LEARNING, CONTROLS)
    items = [*controlled.policy_items(case, "post"), *crossed.items(case, old)]
    rows = gathered(case, (function(case, *arguments) for function, arguments in items))
    return {row["site"]: row for row in rows["crossed"]}


def test_cells_that_follow_the_reward_gain_at_the_new_site_and_lose_at_the_old():
    found = sites(*(np.vstack([ELSEWHERE, site + OFFSETS]) for site in (OLD, NEW)))
    assert found["old"]["net_effect"] < 0 < found["new"]["net_effect"]
    assert found["difference"]["p_value"] == 0.05


def test_an_old_site_off_the_common_bins_is_named():
    [row] = sites(ELSEWHERE, ELSEWHERE, np.array([[0.0, 0.0]])).values()
    assert "cm from the nearest bin" in row["reason"]
