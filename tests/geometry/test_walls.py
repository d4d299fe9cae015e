import jax
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdray.core.errors import InputError
from tdray.features.grid import Grid
from tdray.features.place import Place
from tdray.tasks.arena import Arena
from tdray.tasks.gridworld import Gridworld
from tests.geometry.shapes import DIVIDED, chain_of, cleaned, maps_of, through
from tests.recordings.builders import sweep

BLOCK = [[[30, 30], [60, 30]], [[60, 30], [60, 60]], [[60, 60], [30, 60]], [[30, 60], [30, 30]]]


def meets(wall, start, end):
    """The oracle: where two segments' lines meet, solved for directly."""
    system = np.column_stack([end - start, wall[0] - wall[1]])
    if abs(np.linalg.det(system)) < 1e-12:
        return False
    shares = np.linalg.solve(system, wall[0] - start)
    return bool(((shares > 1e-9) & (shares < 1 - 1e-9)).all())


@given(seed=st.integers(0, 999))
def test_distances_equal_shortest_paths_between_points_in_sight(seed):
    rng = np.random.default_rng(seed)
    walls, points = rng.uniform(5, 55, (2, 2, 2)), rng.uniform(0, 60, (4, 2))
    geometry = Arena(x=(0, 60), y=(0, 60), bin=6, walls=walls.tolist()).geometry
    every, graph = np.r_[points, walls.reshape(-1, 2)], nx.empty_graph(8)
    for one, other in nx.complete_graph(8).edges:
        if not any(meets(wall, every[one], every[other]) for wall in walls):
            # Along a wall, a way may not pass the other wall where they cross.
            graph.add_edge(one, other, weight=np.linalg.norm(every[one] - every[other]))
    expected = nx.floyd_warshall_numpy(graph)[:4, :4]
    np.testing.assert_allclose(geometry.distance(points, points[:3]), expected[:, :3], atol=0.1)
    np.testing.assert_allclose(geometry.distance(points[:3], points), expected[:3], atol=0.1)

    seen = [
        [not any(meets(wall, c, p) for wall in walls) for p in points] for c in geometry.centres
    ]
    squares = ((geometry.centres[:, None] - points) ** 2).sum(axis=2)
    expected = seen * (1 - squares / 18**2).clip(0) ** 3 * geometry.inside[:, None]
    np.testing.assert_allclose(
        geometry.smooth(points, np.eye(4).__getitem__, 4, 6), expected, atol=1e-6
    )


@pytest.mark.parametrize("wall_x", [45, 44, 43.5], ids=["between bins", "in a bin", "on centres"])
def test_a_field_on_one_side_of_a_wall_leaks_nothing(wall_x):
    arena = Arena(x=(0, 90), y=(0, 90), walls=[[[wall_x, 0], [wall_x, 60]]])
    time = 0.04 * np.arange(8000)
    left, right = sweep(time[:4000], high=(wall_x, 90)), sweep(time[:4000], (wall_x, 0), (90, 90))
    path = np.r_[left, right]
    inside = (np.abs(path[:, 1] - 25) < 15) & (path[:, 0] > 20) & (np.arange(8000) < 4000)
    frames = cleaned(arena, time, path, a=time[inside])
    rates, (x, y) = maps_of(frames)[:, 0], arena.geometry.centres.T
    assert np.nanmax(rates[x > wall_x]) == 0
    np.testing.assert_allclose(rates[(x == 40.5) & (y == 25.5)], 25, rtol=1e-5)
    assert np.isfinite(rates[(x == 46.5) & (y < 50)]).all()
    states, chain = chain_of(frames)
    (x, y), (next_x, next_y) = (states.coordinates[at].T for at in chain.nonzero())
    across = (x < wall_x) != (next_x < wall_x)
    assert (y + (next_y - y) * np.abs(wall_x - x) / 3)[across].min() > 60


def test_a_head_over_the_wall_is_dropped_and_runs_through_it_are_refused():
    time, path = through([[20, 20], [44, 20], [47, 20], [44, 21], [20, 22]])
    frames = cleaned(DIVIDED, time, path)
    assert (frames.usable == (path[:, 0] < 45)).all()
    with pytest.raises(InputError, match=r"runs through the wall \[\[45.0, 0.0\], .* 13 times"):
        cleaned(DIVIDED, *through([[20.3, 20], [70, 30]] * 7))


@pytest.mark.parametrize("policy", ["random", "goal_seeking"])
def test_a_walker_goes_round_the_wall(policy):
    chain = Gridworld(rewards=[(43, 10)], policy=policy).build(DIVIDED)
    values = chain.process(10).true_value(0.95)
    behind, by_the_gap = chain.states.nearest(np.array([[47, 10], [47, 58]]))
    assert 0 < values[behind] < values[by_the_gap] / 2


def test_a_wall_that_nearly_meets_the_rim_closes_it():
    arena = Arena(x=(0, 90), y=(0, 90), shape="circle", walls=[[[30, 3.5], [30, 86.5]]])
    assert np.isinf(arena.geometry.distance(np.array([20.0, 45]), np.array([[60.0, 45]])))
    states = Gridworld(rewards=[(60, 45)], policy="goal_seeking").build(arena).states
    assert states.coordinates[:, 0].min() > 30


def test_a_block_is_solid():
    arena = Arena(x=(0, 150), y=(0, 150), walls=BLOCK)
    assert len(arena.states()) == 2500 - 100
    way = arena.geometry.distance(np.array([20.0, 45]), np.array([[70.0, 45]]))
    assert way == pytest.approx(30 + 2 * np.hypot(10, 15), abs=0.1)
    for site in ((45, 45), (30, 40)):
        with pytest.raises(InputError, match=r"rewards: .* lies inside a wall"):
            arena.states(rewards=[site])


def test_fields_fall_off_with_the_way_round_under_jax_too():
    states = DIVIDED.states()
    x, y = states.coordinates.T
    fields = Place(centres=[[40, 50]], width=15).parametric(states)
    straight = np.hypot(x - 40, y - 50)
    in_sight = (x < 45) | (50 + (y - 50) * 5 / (x - 40) > 60)
    way = np.where(in_sight, straight, np.hypot(5, 10) + np.hypot(x - 45, y - 60))
    found = jax.jit(fields.formula)(fields.layout, fields.values)[:, 0]
    np.testing.assert_allclose(found, np.exp(-0.5 * (way / 15) ** 2), atol=2e-3)
    slope = jax.jit(jax.grad(lambda values: fields.formula(fields.layout, values).sum()))
    assert slope(fields.values)["centres"][0, 1] > 0


def test_grid_fields_stop_at_a_wall():
    grid = Grid(spacing=[60], count=1, orientation=[0], phases=[(42, 20)], width=4)
    open_field = DIVIDED.model_copy(update={"walls": None}).states()
    walled, plain = grid.matrix(DIVIDED.states())[:, 0], grid.matrix(open_field)[:, 0]
    x, y = open_field.coordinates.T
    behind = (x > 45) & (x < 55) & (y < 35)
    assert walled[behind].max() < 1e-6 < 0.3 < plain[behind].max()
    np.testing.assert_allclose(walled[x < 45], plain[x < 45], atol=1e-6)
