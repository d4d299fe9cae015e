import numpy as np
import pytest

from tdray.core.errors import InputError
from tdray.features.bases import Cosine, Polynomial, Tiles
from tdray.features.successor import Successor
from tdray.tasks.arena import Arena
from tdray.tasks.gridworld import Gridworld
from tdray.tasks.mountain_car.settings import MountainCar
from tdray.tasks.random_walk import RandomWalk

WALK = RandomWalk(states=1000).build(None)
ARENA = Gridworld(rewards=[(5, 15)], policy="goal_seeking").build(
    Arena(x=(0, 40), y=(10, 40), bin=5)
)


def test_cosines_and_polynomials_are_of_the_place_in_the_box():
    x, y = ((ARENA.states.coordinates - [0, 10]) / [40, 30]).T
    pairs = list(np.ndindex(3, 3))
    cosines = [np.cos(np.pi * (i * x + j * y)) for i, j in pairs]
    np.testing.assert_allclose(Cosine(order=2).build(ARENA).T, cosines, atol=1e-12)
    np.testing.assert_allclose(Polynomial(order=2).build(ARENA).T, [x**i * y**j for i, j in pairs])


def test_one_tiling_aggregates_the_live_states():
    expected = np.pad(np.repeat(np.eye(10), 100, axis=0), ((1, 1), (0, 0)))
    np.testing.assert_array_equal(Tiles(tiles=10).build(WALK).toarray(), expected)


def test_fifty_tilings_are_four_states_apart():
    matrix = Tiles(tiles=5, tilings=50).build(WALK)[1:-1]
    shared = (matrix @ matrix.T).toarray()[400, 400::4]
    np.testing.assert_array_equal(shared, np.maximum(50 - np.arange(150), 0))


def test_tilings_of_a_plane_are_off_the_diagonal():
    matrix = Tiles(tiles=2, tilings=4).build(ARENA)
    assert set(matrix.sum(axis=1)) == {4}
    assert len(np.unique(matrix.toarray(), axis=0)) > 30  # of 48 states; one tiling tells 4 apart


@pytest.mark.parametrize("task", [ARENA, RandomWalk(states=5).build(None)])
def test_successor_features_count_discounted_visits(task):
    step = task.transitions.toarray() * task.live
    visits = sum(np.linalg.matrix_power(0.5 * step, k) for k in range(60))[:, task.live]
    features = Successor(discount=0.5).build(task)
    np.testing.assert_allclose(features, visits, atol=1e-12)
    np.testing.assert_allclose(features @ task.rewards[task.live], task.values(0.5), atol=1e-12)
    some = Successor(discount=0.5, count=3).build(task)
    assert np.isclose(some.T[:, None], features.T).all(axis=2).sum() == 3


def test_what_cannot_be_built_is_refused():
    with pytest.raises(InputError, match="need a chain"):
        Successor().build(MountainCar().build(None))
    with pytest.raises(InputError, match="only 48 states"):
        Successor(count=49).build(ARENA)
    with pytest.raises(InputError, match=r"features\.order.*past the limit"):
        Cosine(order=10**6).build(ARENA)
