import numpy as np
import pytest
from scipy import stats

from tdray.analysis.samples import over_animals, t_test


@pytest.mark.parametrize(("offset", "sign"), [(0, 0), (5, 1), (-5, -1)])
def test_it_is_students_test(offset, sign):
    differences = offset + np.array([1, -2, 0.5, 3, -1])
    found, expected = t_test(differences), stats.ttest_1samp(differences, 0)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval())
    assert (found.p_value, found.sign) == (pytest.approx(expected.pvalue), sign)


@pytest.mark.parametrize("samples", [[4.0], [4.0] * 6])
def test_without_variation_there_is_no_verdict(samples):
    assert (*t_test(samples), t_test(samples).sign) == (4, None, None, None, 0)
    assert over_animals(samples)["verdict"] == "Not shown"
