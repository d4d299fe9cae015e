from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg

from tdray.tasks.arena import Arena
from tdray.tasks.gridworld import Gridworld
from tdray.theory.dynamics import Dynamics
from tdray.theory.spectrum import Spectrum
from tests.theory.oracles import AWKWARD, Enumeration, chain, loop


def test_two_modes_worked_by_hand():
    # A = diag(0.75, 0.25) / 2 and w_TD = (2, 4).
    process = chain(np.eye(2), [1, 2], [0.75, 0.25]).process(3)
    spectrum = Spectrum(Dynamics(process, np.eye(2), 0.5))
    modes = spectrum.alignment(1.0)
    np.testing.assert_allclose(modes.contraction, [0.625, 0.875])
    np.testing.assert_allclose(modes.alignment, [0.2, 1])
    assert (spectrum.condition, spectrum.eigenvector_condition) == pytest.approx((3, 1))
    # The larger eigenvalue overshoots at this rate, and becomes the slower mode.
    np.testing.assert_allclose(spectrum.alignment(5.0).alignment, [0.8, 1])


@pytest.mark.parametrize("task", [loop(6), loop(6, slip=0.3)])
def test_complex_modes_equal_a_direct_decomposition(task):
    process, features = task.process(2), np.eye(6) + np.random.default_rng(1).random((6, 6)) / 2
    mean = Enumeration(process, features, 0.9).mean
    values, vectors = np.linalg.eig(-mean[:, :-1])
    power = np.abs(np.linalg.solve(vectors, np.linalg.solve(-mean[:, :-1], mean[:, -1]))) ** 2
    contraction = np.abs(1 - 0.1 * values)
    expected = [power[contraction <= limit + 1e-12].sum() for limit in np.sort(contraction)]
    spectrum = Spectrum(Dynamics(process, features, 0.9))
    modes = spectrum.alignment(0.1)
    assert modes.eigenvalues.imag.any()
    np.testing.assert_allclose(modes.contraction, np.sort(contraction))
    np.testing.assert_allclose(modes.alignment, expected / power.sum(), rtol=1e-8)
    assert spectrum.eigenvector_condition == pytest.approx(np.linalg.cond(vectors))


@pytest.mark.parametrize("case", AWKWARD)
def test_alignment_is_finite_rises_and_reaches_one(case):
    dynamics = Dynamics(*AWKWARD[case], 0.7)
    spectrum = Spectrum(dynamics)
    modes = spectrum.alignment(0.1)
    assert len(modes.alignment) == dynamics.size
    assert (np.diff(modes.alignment) >= 0).all()
    assert modes.alignment[-1] == 1
    assert np.isfinite([spectrum.condition, spectrum.eigenvector_condition]).all()


def test_a_defective_matrix_shows_in_the_conditioning():
    assert Spectrum(Dynamics(*AWKWARD["a defective matrix"], 0.7)).eigenvector_condition > 1e12


def test_twin_cells_act_as_one_cell_times_root_two():
    process, cells = AWKWARD["two cells"]
    twins = Spectrum(Dynamics(process, cells[:, [0, 1, 0]], 0.7)).alignment(0.1)
    scaled = Spectrum(Dynamics(process, cells * [np.sqrt(2), 1], 0.7)).alignment(0.1)
    np.testing.assert_allclose(twins, scaled)


def twin_loops():
    """Two copies of a loop, so that every eigenvalue repeats, the complex ones too."""
    transitions = np.kron(np.eye(2), loop(5).transitions.toarray())
    return chain(transitions, np.arange(10) % 3, np.tile([0.2, 0.1, 0.1, 0.05, 0.05], 2))


REPEATING = {
    "symmetric": Gridworld(rewards=[(1, 4)]).build(Arena(x=(0, 6), y=(0, 6), bin=1)),
    "real": Gridworld(rewards=[(2.5, 2.5)], policy="goal_seeking").build(
        Arena(x=(0, 5), y=(0, 5), bin=1)
    ),
    "complex": twin_loops(),
}


@pytest.mark.parametrize("case", REPEATING)
def test_an_eigenspace_enters_whole_however_the_features_are_rotated(case):
    random, task = np.random.default_rng(0), REPEATING[case]
    process = replace(task, rewards=random.normal(size=len(task.states))).process(4)
    count = len(task.states)
    plain = Dynamics(process, np.eye(count), 0.9)
    A = plain.A.toarray()
    values = np.linalg.eigvals(A)
    distinct = values[np.unique(values.round(9), return_index=True)[1]]
    assert len(distinct) < count
    spaces = [linalg.null_space(A - each * np.eye(count), 1e-9) for each in distinct]
    amplitudes = np.linalg.solve(np.hstack(spaces), plain.fixed_point)
    owners = np.repeat(distinct, [space.shape[1] for space in spaces])
    power, contraction = np.abs(amplitudes) ** 2, np.abs(1 - 0.1 * owners)
    expected = [power[contraction <= limit + 1e-12].sum() for limit in np.sort(contraction)]
    for _ in range(5):
        rotation = np.linalg.qr(random.normal(size=(count, count))).Q
        spectrum = Spectrum(Dynamics(process, rotation, 0.9))
        np.testing.assert_allclose(spectrum.alignment(0.1).alignment, expected / power.sum(), 1e-7)
        assert spectrum.eigenvector_condition == pytest.approx(np.linalg.cond(np.hstack(spaces)))
