import pytest

from jobs.studies.drift import false_alarms


@pytest.mark.slow
@pytest.mark.parametrize("method", ["cross_entropy", "gradient"])
def test_random_scores_seldom_show_a_shift(method):
    assert false_alarms(200, method, workers=0) <= 20
