import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdray.experiments.evolve.objective import objective


@given(st.integers(1, 10**9))
def test_each_score_reads_its_part_of_the_curve(updates):
    final, area, plateau = (objective(name, updates) for name in ("final", "area", "plateau"))
    assert final.updates.tolist() == [updates]
    assert area.score(area.updates) == pytest.approx(updates / 2)
    assert 0.9 * updates < plateau.updates[0] <= plateau.updates[-1] == updates
    assert plateau.weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("lifetime", [20, 100, 1000])
def test_the_area_is_the_mean_over_all_updates(lifetime):
    area, curve = objective("area", 500), np.exp(-np.arange(501) / lifetime)
    assert area.score(curve[area.updates]) == pytest.approx(np.trapezoid(curve) / 500, rel=0.02)


def test_divergence_anywhere_gives_no_score():
    assert np.isnan(objective("area", 2).score([[1, 2, np.inf], [1, np.nan, 1]])).all()
