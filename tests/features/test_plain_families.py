import numpy as np
import pytest

from tdray.core.errors import InputError
from tdray.features.fourier import Fourier
from tdray.features.matrix import UserMatrix
from tdray.tasks.arena import Arena
from tdray.tasks.states import States

ARENA = Arena(x=(0, 21), y=(0, 15), shape="circle")
SITES = ARENA.states()


def test_the_fourier_factor_has_the_basis_kernel_on_part_of_a_lattice():
    basis, factor = Fourier().matrix(SITES), Fourier().factor(SITES).toarray()
    assert basis.shape == (len(SITES), 2 * 7 * 5)
    np.testing.assert_allclose(basis @ basis.T, factor @ factor.T, atol=1e-9)


def test_a_fourier_order_keeps_the_lowest_frequencies():
    basis = Fourier(order=1).factor(States.numbered(8))
    angles = 2 * np.pi * np.subtract.outer(np.arange(8), np.arange(8)) / 8
    np.testing.assert_allclose(basis @ basis.T, 1 + 2 * np.cos(angles), atol=1e-9)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones((3, 4)), "may need transposing"),
        (np.ones((4, 2, 2)), "should be states x features"),
        (np.ones((4, 0)), "should be states x features"),
        (np.where(np.eye(4, 3, -2), np.inf, 0), r"entry \[2, 0\] is inf"),
        (np.full((4, 2), 1e30), "use a larger unit"),
    ],
)
def test_a_wrong_matrix_is_named(tmp_path, array, message):
    np.save(tmp_path / "psi.npy", array)
    with pytest.raises(InputError, match=rf"psi\.npy.*{message}"):
        UserMatrix(file=tmp_path / "psi.npy").matrix(States.numbered(4))
