import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdray.analysis.remapping.endpoint import (
    RATE_FRACTIONS,
    TOLERANCE,
    log_ratio,
    p_value,
    slowest_good_rate,
    split,
)
from tdray.theory.curves import predict_curves
from tdray.theory.dynamics import Dynamics
from tdray.theory.noise import exact_noise
from tests.analysis.remapping import small

POSITIVE = st.floats(0.01, 100)


@given(st.lists(POSITIVE, min_size=2, max_size=8))
def test_the_tuned_rate_is_the_slowest_within_the_tolerance(areas):
    areas = np.array(areas)
    weights, good = slowest_good_rate(areas), (1 + TOLERANCE) * areas.min()
    assert weights.sum() == pytest.approx(1)
    assert weights @ areas == pytest.approx(min(areas[0], good))
    assert (areas[: np.flatnonzero(weights)[-1]] >= good * (1 - 1e-9)).all()


@given(POSITIVE, POSITIVE, POSITIVE)
def test_floor_and_speed_add_up_and_take_only_their_own_change(floor, above, change):
    areas = np.array([floor + above + change, floor + above])
    effect = float(log_ratio(areas))
    assert split(areas, np.array([floor + change, floor])) == pytest.approx((effect, 0), abs=1e-9)
    assert split(areas, np.zeros(2)) == pytest.approx((0, effect))


def test_p_counts_the_data_ties_and_lost_draws():
    draws = np.arange(39.0)
    assert [p_value(effect, draws) for effect in (40, 38, -1)] == [1 / 40, 2 / 40, 1]
    assert p_value(1, np.array([0, 0, np.nan])) == 0.5


def test_each_fold_learns_at_the_fraction_that_suits_the_other():
    case = small.case(cells=20)
    endpoint, maps = case.endpoint("post"), case.cells.maps
    grids = [
        fold.curves(endpoint.features(maps, number), RATE_FRACTIONS)
        for number, fold in enumerate(endpoint.folds)
    ]
    weights = slowest_good_rate(endpoint.folds[0].area(np.array([grid.total for grid in grids])))
    assert not np.allclose(*weights)
    rates = endpoint.tune([maps]).rates[:, 0]
    for fold in (0, 1):
        np.testing.assert_allclose(rates[fold], np.vecdot(grids[fold].rates, weights[1 - fold]))


def test_the_effect_is_that_of_the_exact_curves():
    case = small.case()
    endpoint, maps = case.endpoint("post"), case.cells.maps
    rates, areas = endpoint.tune([maps]).rates, np.zeros(2)
    for number, fold in enumerate(endpoint.folds):
        for epoch, features in enumerate(endpoint.features(maps, number).astype(float)):
            dynamics, updates = Dynamics(fold.process, features, fold.discount), np.arange(61)
            curve = predict_curves(
                dynamics, rates[number, :, epoch], updates, noise=exact_noise(dynamics)
            )
            areas[epoch] += np.trapezoid(curve.value_error[0])
    assert endpoint.effects([maps])[0] == pytest.approx(log_ratio(areas), abs=0.005)


def test_swapping_the_epochs_maps_turns_the_effect_round():
    case = small.case()
    maps = case.cells.maps
    forward, backward = case.endpoint("random").effects([maps, maps[::-1]])
    assert abs(forward) > 1e-3
    assert backward == pytest.approx(-forward, abs=1e-7)
