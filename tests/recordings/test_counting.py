import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tdray.recordings.counting import count_spikes


@given(seed=st.integers(0, 999), unevenness=st.floats(0, 2), gap=st.sampled_from([0, 0.3, 1e4]))
def test_counts_equal_a_comparison_with_every_frame(seed, unevenness, gap):
    rng = np.random.default_rng(seed)
    edges = np.cumsum(0.02 * rng.lognormal(0, unevenness, 101))
    later = gap * (np.arange(100) // 40)
    start, end = edges[:-1] + later, edges[1:] + later
    trains = [rng.uniform(-1, end[-1] + 1, 500), np.r_[start, end], np.empty(0)]
    expected = [((start[:, None] <= t) & (t < end[:, None])).sum(axis=1) for t in trains]
    counts, per_frame = count_spikes(trains, start, end)
    np.testing.assert_array_equal(counts.T, expected)
    np.testing.assert_array_equal(per_frame, np.sum(expected, axis=0))


def test_a_large_count_does_not_wrap_round():
    counts, _ = count_spikes(
        [np.full(70_000, 1.5), np.full(256, 0.5)], np.r_[0.0, 1], np.r_[1.0, 2]
    )
    assert counts.tolist() == [[0, 256], [70_000, 0]]
