import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from tdray.core.errors import InputError
from tdray.features.grid import Grid
from tdray.tasks.arena import Arena
from tdray.tasks.states import States

ARENA = Arena(x=(200, 350), y=(-40, 50), bin=6)
STATES = ARENA.states()


def endless_lattice(spacing, degrees, phase, width):
    angles = np.radians([degrees, degrees + 60])
    steps = np.indices((61, 61)).reshape(2, -1).T - 30
    fields = phase + spacing * steps @ np.column_stack([np.cos(angles), np.sin(angles)])
    fields = fields[np.linalg.norm(fields - [275, 5], axis=1) < 250]
    squares = ((STATES.coordinates[:, None] - fields) ** 2).sum(axis=2)
    return np.exp(-squares / (2 * width**2)).sum(axis=1)


@given(st.floats(25, 90), st.floats(-90, 90), st.floats(-50, 50), st.floats(-50, 50))
def test_cells_equal_endless_lattices(spacing, degrees, x, y):
    grid = Grid(
        spacing=[spacing, 1.5 * spacing], orientation=[degrees, 0], count=1, phases=[(x, y), (y, x)]
    )
    expected = [
        endless_lattice(spacing, degrees, (x, y), spacing / 6),
        endless_lattice(1.5 * spacing, 0, (y, x), spacing / 4),
    ]
    np.testing.assert_allclose(grid.matrix(STATES).T, expected, atol=5e-3)


def test_one_field_moves_alone_and_jax_agrees():
    code = Grid(count=2, width=4).parametric(STATES, seed=0)
    centres = code.values["centres"].copy()
    field = np.linalg.norm(centres - [275, 5], axis=1).argmin()
    centres[field] += 3
    moved = code.values | {"centres": centres}
    after = code.formula(code.layout, moved)
    changed = np.abs(after - code.formula(code.layout, code.values)) > 1e-3
    assert np.flatnonzero(changed.any(axis=0)).tolist() == [code.owners[field]]
    reach = np.linalg.norm(STATES.coordinates[changed.any(axis=1)] - centres[field], axis=1)
    assert reach.max() < 5 * code.values["widths"][field]
    np.testing.assert_allclose(jax.jit(code.formula)(code.layout, moved), after, atol=1e-4)


def test_every_seed_has_as_many_fields():
    assert len({len(Grid().parametric(STATES, seed).owners) for seed in range(10)}) == 1


def test_bad_settings_are_named():
    with pytest.raises(ValidationError, match="one for each spacing"):
        Grid(orientation=[0, 1])
    with pytest.raises(ValidationError, match="should be 24 points"):
        Grid(phases=[(0, 0)])
    with pytest.raises(InputError, match="two coordinates"):
        Grid().matrix(States.numbered(5))
    with pytest.raises(InputError, match=r"spacing from 0\.4 cm"):
        Grid(spacing=0.4).matrix(STATES)
