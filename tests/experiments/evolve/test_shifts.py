import numpy as np
import pytest
from scipy import stats

from jobs.studies.drift import false_alarms
from tdray.experiments.evolve.shifts import shift


@pytest.mark.parametrize(("offset", "direction"), [(0, "unclear"), (5, "toward"), (-5, "away")])
def test_it_is_students_test(offset, direction):
    differences = offset + np.array([1, -2, 0.5, 3, -1])
    found, expected = shift(differences), stats.ttest_1samp(differences, 0)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval())
    assert (found.p_value, found.direction) == (pytest.approx(expected.pvalue), direction)


@pytest.mark.parametrize("differences", [[4.0], [4.0, 4.0]])
def test_without_variation_there_is_no_verdict(differences):
    assert shift(np.array(differences))[1:] == (4, None, None, None, "unclear")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["cross_entropy", "gradient"])
def test_random_scores_seldom_show_a_shift(method):
    assert false_alarms(200, method, workers=0) <= 20
