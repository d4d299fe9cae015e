import numpy as np
import pytest
from scipy import stats

from jobs.studies.measures import RATS, approaches
from tdray.analysis.cells.approach import Moves, approach, bands, common_shift
from tdray.analysis.cells.fields import Fields
from tdray.tasks.arena import Arena

BOX = Arena(x=(0, 150), y=(0, 150)).geometry
LINE = Arena(shape="track", length=180).geometry
REWARDS = np.array([[75.0, 75], [40, 100]])


def approached(start, end, rewards=REWARDS, geometry=BOX, cells=None):
    points = np.array([start, end])
    cells = np.arange(len(start)) if cells is None else cells
    moves = Moves(cells, points, geometry.bins_under(points)[..., 0], np.hypot(*(end - start).T))
    return approach(geometry, moves, np.array(rewards, float), geometry.centres), moves


def test_fields_are_matched_within_a_cell_and_alike_in_both_directions_of_time():
    def fields(cells, xs):
        centres = np.column_stack([xs, np.zeros(len(xs))])
        return Fields(np.array(cells), centres, BOX.bin_of(centres), None, None, centres[:, 0] == 1)

    one, other = (
        fields([0, 0, 1, 2, 4], [10, 30, 80, 5, 1]),
        fields([0, 1, 1, 3, 4], [24, 10, 85, 5, 6]),
    )
    assert Moves.of(BOX, one, other).points[..., 0].tolist() == [[30, 80], [24, 85]]
    assert Moves.of(BOX, other, one).points[..., 0].tolist() == [[24, 85], [30, 80]]


def test_the_null_holds_the_attraction_that_remapping_at_random_fakes():
    found, moves = approached(*np.random.default_rng(0).uniform(0, 150, (2, 600, 2)))
    by_band = bands(moves.cell, found.before, found.nearer)
    assert (by_band.mean[0] < -25, by_band.mean[-1] > 25) == (True, True)
    np.testing.assert_allclose(by_band.mean, by_band.null[0], atol=4)
    band = np.digitize(found.before, by_band.edges[1:-1], right=True)
    np.testing.assert_allclose(by_band.mean, [found.nearer[band == n].mean() for n in range(6)])
    capped = found.nearer * np.minimum(1, np.quantile(moves.distance, 0.75) / moves.distance)
    expected = stats.ttest_1samp(capped, 0, alternative="greater").pvalue
    assert found.exchange_p_value == pytest.approx(expected, abs=0.03)


def test_the_fields_of_one_cell_count_once():
    start = np.random.default_rng(0).uniform(10, 140, (30, 2))
    end = start + 0.1 * (REWARDS[0] - start)
    assert approached(start, end, REWARDS[:1], cells=np.zeros(30, int))[0].p_value > 0.4
    assert approached(start, end, REWARDS[:1])[0].p_value < 0.01
    assert approached(start, start)[0].p_value == 1


def test_a_drift_of_all_cells_together_passes_the_exchanges_but_not_the_sham_sites():
    start = np.random.default_rng(0).uniform(10, 140, (300, 2))
    found, _ = approached(start, start + np.array([4, 0]), [[100, 75]])
    assert found.exchange_p_value < 0.01 < 0.1 < found.p_value


@pytest.mark.parametrize(("shift", "reward"), [(-3, 6), (2.5, 150), (2.5, 175)])
def test_a_shift_that_all_fields_share_is_no_approach_to_a_reward_near_an_end(shift, reward):
    random = np.random.default_rng(0)
    start = np.outer(random.uniform(15, 165, 80), [1, 0])
    end = start + np.outer(random.normal(shift, 0.5, 80), [1, 0])
    found, moves = approached(start, end, [[reward, 0]], LINE)
    assert common_shift(LINE, moves) == pytest.approx(shift, abs=0.2)
    assert found.nearer.mean() > 1.5
    assert (abs(found.net) < 0.3, found.p_value > 0.05) == (True, True)


def test_a_true_pull_is_found_and_not_when_time_runs_backward():
    forward, backward = approaches(RATS["pull 0.3, every default nuisance"], 0)
    assert forward[0] > 2
    assert (forward[2] < 0.02, backward[2] > 0.9) == (True, True)
