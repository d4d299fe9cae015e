import numpy as np
import pytest
from scipy import stats

from jobs.studies.measures import RATS, approaches
from tdray.analysis.cells.approach import Moves, approach, matched, sham_p_value
from tdray.analysis.cells.fields import Fields, reward_distances
from tdray.tasks.arena import Arena

BOX = Arena(x=(0, 150), y=(0, 150)).geometry
REWARDS = np.array([[75.0, 75], [40, 100]])


def distances(*points):
    return [reward_distances(BOX, each, REWARDS) for each in points]


def test_fields_are_matched_within_a_cell_and_alike_in_both_directions_of_time():
    def fields(cells, xs):
        centres = np.column_stack([xs, np.zeros(len(xs))])
        return Fields(np.array(cells), centres, BOX.bin_of(centres), None, None)

    one, other = fields([0, 0, 1, 2], [10, 30, 80, 5]), fields([0, 1, 1, 3], [24, 10, 85, 5])
    assert np.array(matched(BOX, one, other)).tolist() == [[1, 2], [0, 2], [6, 5]]
    assert np.array(matched(BOX, other, one)).tolist() == [[0, 2], [1, 2], [6, 5]]


def test_the_null_holds_the_attraction_that_remapping_at_random_fakes():
    before, after = distances(*np.random.default_rng(0).uniform(0, 150, (2, 600, 2)))
    found = approach(np.arange(600), before, after)
    assert (found.mean[0] < -25, found.mean[-1] > 25) == (True, True)
    np.testing.assert_allclose(found.mean, found.null[0], atol=4)
    bands = np.digitize(before, found.edges[1:-1], right=True)
    np.testing.assert_allclose(found.mean, [(before - after)[bands == n].mean() for n in range(6)])
    nearer = before - after
    cap = np.quantile(np.abs(nearer), 0.75)
    expected = stats.ttest_1samp(nearer.clip(-cap, cap), 0, alternative="greater").pvalue
    assert found.p_value == pytest.approx(expected, abs=0.03)


def test_the_fields_of_one_cell_count_once():
    before = np.linspace(20, 60, 30)
    assert approach(np.zeros(30, int), before, before - 5).p_value > 0.4
    assert approach(np.arange(30), before, before - 5).p_value < 0.001
    assert approach(np.arange(30), before, before).p_value == 1


def test_a_drift_of_all_cells_together_passes_the_exchanges_but_not_the_sham_sites():
    start = np.random.default_rng(0).uniform(10, 140, (300, 2))
    reward = np.array([[100.0, 75]])
    toward = reward - start
    for end, special in ((start + np.array([4, 0]), False), (start + 0.1 * toward, True)):
        moves = Moves(np.arange(300), start, end, np.hypot(*(end - start).T))
        before, after = (reward_distances(BOX, each, reward) for each in (start, end))
        assert approach(np.arange(300), before, after).p_value < 0.01
        assert (sham_p_value(BOX, moves, reward, BOX.centres) <= 0.05) == special


def test_a_true_pull_is_found_and_not_when_time_runs_backward():
    forward, backward = approaches(RATS["pull 0.3, every default nuisance"], 0)
    assert forward[0] > 2
    assert (forward[2] < 0.02, backward[2] > 0.9) == (True, True)
