import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tdray.td.curves import first_divergence
from tdray.td.schedule import recorded_updates, tail_updates


@given(st.integers(1, 10**9))
def test_schedules_are_short_and_end_at_the_last_update(updates):
    recorded, tail = recorded_updates(updates), tail_updates(updates)
    assert (recorded[0], recorded[-1], tail[-1]) == (0, updates, updates)
    assert len(recorded) < 100
    assert (np.diff(tail) > 0).all()
    assert min(32, updates // 10) <= (tail > 0.9 * updates).sum() <= 1024


def test_divergence_is_the_first_measurement_past_the_limit():
    errors = np.array([[2, 1, 1], [2, 3e6, 1], [2, 1e6, np.nan]])
    assert first_divergence(errors, np.array([0, 5, 9]), errors[:, 0]).tolist() == [-1, 5, 9]
