import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tdray.td.schedule import first_divergence, plateau, recorded_updates, tail_updates


@given(st.integers(1, 10**9))
def test_schedules_are_short_and_end_at_the_last_update(updates):
    recorded, tail = recorded_updates(updates), tail_updates(updates)
    assert (recorded[0], recorded[-1], tail[-1]) == (0, updates, updates)
    assert len(recorded) < 100
    assert (np.diff(tail) > 0).all()
    assert min(32, updates // 10) <= (tail > 0.9 * updates).sum() <= 1024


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


def test_divergence_is_the_first_measurement_past_the_limit():
    errors = np.array([[2, 1, 1], [2, 3e6, 1], [2, 1e6, np.nan]])
    assert first_divergence(errors, np.array([0, 5, 9]), errors[:, 0]).tolist() == [-1, 5, 9]
