import numpy as np
import pytest
from scipy import stats

from tdray.analysis.scaling import fit_power_law

RATES = np.array([0.01, 0.02, 0.05, 0.1])


def test_one_seed_gives_the_textbook_regression():
    excess = np.array([[0.05, 0.09, 0.27, 0.6]])
    fit, line = fit_power_law(RATES, excess), stats.linregress(np.log(RATES), np.log(excess[0]))
    assert fit.exponent == pytest.approx(line.slope)
    assert fit.prefactor == pytest.approx(np.exp(line.intercept))
    assert fit.high - fit.exponent == pytest.approx(stats.t.ppf(0.975, 2) * line.stderr)


def test_two_points_of_one_seed_have_no_interval():
    assert fit_power_law(RATES[:2], np.array([[1.0, 4.0]]))[:3] == (pytest.approx(2), None, None)


def test_the_interval_covers_when_seeds_are_correlated_across_points():
    random = np.random.default_rng(0)
    covered = 0
    for _ in range(1000):
        own = random.normal(0, 0.1, (5, 4)) + random.normal(0, 0.1, (5, 1)) * [1, 1, -1, -1]
        fit = fit_power_law(RATES, 5 * RATES**1.1 * np.exp(own))
        covered += fit.low <= 1.1 <= fit.high
    assert 925 <= covered <= 975
