import numpy as np
import pytest

from tdray.analysis.curves import area, final_level, last_tenth, plateau
from tdray.td.schedule import tail_updates


def test_the_area_of_a_line_is_its_mean_height_however_it_is_sampled():
    updates = np.array([0, 1, 3, 20])
    assert area(2.0 + updates, updates) == pytest.approx(12)
    assert area(np.eye(4), updates) @ (2.0 + updates) == pytest.approx(12)


@pytest.mark.parametrize("count", [1, 9, 10, 11, 100, 101, 1234])
def test_the_last_tenth_is_what_lies_past_nine_tenths(count):
    updates = np.arange(count + 1)
    late = updates[10 * updates > 9 * count]
    assert last_tenth(count) == late[0]
    assert final_level(1.0 * updates, updates) == late.mean()


def test_a_small_descent_on_a_high_floor_is_not_a_plateau():
    tail = tail_updates(100_000)
    noise = np.random.default_rng(0).normal(size=len(tail))
    errors = np.stack([100 + 1e-4 * noise, 100 + np.exp(-tail / 20_000) + 1e-4 * noise])
    result = plateau(errors, 100_000, np.full(2, 1e3), np.ones(2))
    assert result.steady.tolist() == [True, False]
    np.testing.assert_allclose(result.error, errors[:, tail > 90_000].mean(axis=1))


def test_a_steep_descent_and_wild_leaps_are_no_plateau_but_noise_about_a_true_value_of_0_is():
    tail, random = tail_updates(100_000), np.random.default_rng(0)
    noise = random.normal(size=len(tail)) ** 2
    descent = 0.01 * noise + 1e12 * np.exp(-(tail - tail[0]) / 1000)
    errors = np.stack([descent, np.exp(8 * random.normal(size=len(tail))), 0.05 * noise])
    steady = plateau(errors, 100_000, np.array([1e14, 1e14, 0]), np.array([1e14, 1, 1])).steady
    assert steady.tolist() == [False, False, True]
