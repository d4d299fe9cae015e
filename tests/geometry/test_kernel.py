import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from tdray.geometry import kernel
from tdray.tasks.arena import Arena


@pytest.mark.parametrize("sigma", [0.7, 3])
@pytest.mark.parametrize(("dimensions", "sphere"), [(2, 2 * np.pi), (4, 2 * np.pi**2)])
def test_both_kernels_integrate_to_one(sigma, dimensions, sphere):
    def shell(radius):
        height = kernel.triweight(np.array([1 - radius**2 / (9 * sigma**2)]))[0]
        return kernel.peak(sigma, dimensions) * height * sphere * radius ** (dimensions - 1)

    assert quad(shell, 0, 5 * sigma, points=[3 * sigma])[0] == pytest.approx(1)


@given(
    sigma=st.floats(0.3, 20),
    size=st.floats(1.5, 12),
    width=st.floats(10, 70),
    seed=st.integers(0, 99),
)
def test_smoothing_misses_no_bin_within_reach(sigma, size, width, seed):
    arena, rng = Arena(x=(-20, width - 20), y=(5, 45), bin=size), np.random.default_rng(seed)
    position = np.r_[
        rng.uniform(arena.geometry.low, arena.geometry.high, (300, 2)),
        [arena.geometry.low, arena.geometry.high],
    ]
    values = rng.normal(size=(len(position), 2))
    squared = ((arena.geometry.centres[:, None] - position) ** 2).sum(axis=2)
    expected = np.maximum(1 - squared / (9 * sigma**2), 0) ** 3 @ values
    smoothed = arena.geometry.smooth(position, lambda samples: values[samples], 2, sigma)
    np.testing.assert_allclose(smoothed, expected, rtol=1e-5, atol=3e-5)
