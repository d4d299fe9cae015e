import pickle
from types import SimpleNamespace

import jax
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdray.analysis.cells.approach import Moves
from tdray.analysis.remapping.shams import sham_sites
from tdray.core.errors import InputError
from tdray.features.place import Place
from tdray.recordings.behaviour import balanced_chain, crossings, leaps_of, move_weights
from tdray.recordings.movement import Movement, with_matched_occupancy
from tdray.tasks.arena import Arena
from tdray.tasks.gridworld import Gridworld
from tests.geometry.shapes import BELT, LINE, W_MAZE, W_NODES, chain_of, cleaned, maps_of, through

TO_AND_FRO = through([0, 180] * 10)
LAPS = through([0, 1800])
ALTERNATION = through(np.array(W_NODES)[[0, 1, 2, 3, 2, 4, 5, 4, 2, 3, 2, 1] * 3 + [0]])


def random_track(seed):
    """A tree with a loop in it, whose edges point either way."""
    rng = np.random.default_rng(seed)
    edges = {(int(rng.integers(node)), node) for node in range(1, 6)} | {(0, 5)}
    edges = [tuple(rng.permutation(edge).tolist()) for edge in sorted(edges)]
    return Arena(shape="track", nodes=rng.uniform(0, 60, (6, 2)).tolist(), edges=edges, bin=5)


def unturning_ways(track):
    """The oracle: [bin, bin], the length of the shortest run of moves ahead."""
    sizes, graph = track._sizes[track.places[:, 0].astype(int)], nx.DiGraph()
    graph.add_nodes_from(range(len(sizes)))
    half = ((1 - 2 * track.directions) * sizes / 2)[:, None] * [0, 1, 0]
    ends, starts = track.points(track.places + half), track.points(track.places - half)
    for here, there in np.argwhere(np.linalg.norm(ends[:, None] - starts, axis=2) < 1e-6):
        if here // 2 != there // 2:
            graph.add_edge(here, there, weight=(sizes[here] + sizes[there]) / 2)
    return graph, nx.floyd_warshall_numpy(graph)


@given(seed=st.integers(0, 999), sigma=st.floats(1, 5))
def test_distances_and_smoothing_equal_shortest_paths_over_the_bins(seed, sigma):
    track = random_track(seed).geometry
    graph, ways = unturning_ways(track)
    assert set(zip(*(track.adjacency.nonzero()), strict=True)) == {
        *graph.edges,
        *graph.reverse().edges,
        *((node, node) for node in graph),
    }
    count = track.shape[0]
    either = ways.reshape(count, 2, count, 2).min(axis=(1, 3))
    centres = track.centres[::2]
    np.testing.assert_allclose(track.distance(centres, centres), either, atol=1e-6)
    smoothed = track.smooth(track.places, np.eye(2 * count).__getitem__, 2 * count, sigma)
    expected = (1 - (np.minimum(ways, ways.T) / (3 * sigma)) ** 2).clip(0) ** 3
    np.testing.assert_allclose(smoothed, expected, atol=1e-6)


def test_a_map_between_centres_equals_the_equation():
    track, rng = BELT.geometry, np.random.default_rng(0)
    places = np.column_stack([np.zeros(200), rng.uniform(0, 180, 200), rng.integers(2, size=200)])
    ways = np.abs((track.centres[:, :1] - places[:, 1] + 90) % 180 - 90)
    same, values = track.directions[:, None] == places[:, 2], rng.normal(size=(200, 2))
    expected = (same * (1 - ways**2 / 81).clip(0) ** 3) @ values
    np.testing.assert_allclose(track.smooth(places, values.__getitem__, 2, 3), expected, atol=1e-5)
    linear = same * (1 - ways / 3).clip(0)
    np.testing.assert_allclose(track.interpolation(places).toarray().T, linear, atol=1e-6)


def test_directional_fields_are_recovered_and_leak_nothing():
    time, x = TO_AND_FRO
    forward = np.gradient(x[:, 0]) > 0
    out, back = (
        time[way & (np.abs(x[:, 0] - at) < 15)] for way, at in ((forward, 60), (~forward, 99))
    )
    noisy = x + np.random.default_rng(0).normal(0, 0.5, x.shape)
    rates = maps_of(cleaned(LINE, time, noisy, back=back, out=out)).reshape(60, 2, 2)
    np.testing.assert_allclose([rates[20, 0, 1], rates[33, 1, 0]], 25, rtol=1e-3)
    assert not rates[:, 0, 0].any()
    assert not rates[:, 1, 1].any()


@pytest.mark.parametrize("counted_on", [False, True], ids=["wrapping", "the whole distance"])
def test_a_field_lies_across_a_belts_seam(counted_on):
    time, run = LAPS
    spikes = time[np.abs((run[:, 0] + 90) % 180 - 90) < 12]
    frames = cleaned(BELT, time, run if counted_on else run % 180, a=spikes)
    assert frames.kept.all()
    np.testing.assert_allclose(Movement.of(frames).speed, 25)
    forward, backward = maps_of(frames).reshape(60, 2).T
    np.testing.assert_allclose(forward[[0, -1]], 25, rtol=1e-3)
    assert not forward[8:-8].any()
    assert np.isnan(backward).all()
    np.testing.assert_array_equal(chain_of(frames)[1].toarray(), np.roll(np.eye(60), 1, axis=1))


@pytest.mark.parametrize("pause", [False, True])
@pytest.mark.parametrize("way", [1, -1])
def test_a_corridors_leap_is_a_move_that_nothing_is_smoothed_across(way, pause):
    time, run = LAPS
    x = (10 + run % 160)[::way].copy()
    spikes = time[x[:, 0] > 160]
    if pause:
        x[np.abs(x - 90) > 77.5] = np.nan
    frames = cleaned(LINE, time, x, a=spikes)
    assert frames.tally["frames_jump"] == frames.tally["frames_slow"] == 0
    assert np.nanmax(maps_of(frames)[:90]) == 0
    states, chain = chain_of(frames)
    for each in (chain, balanced_chain(move_weights(frames), states, leaps_of(frames))):
        np.testing.assert_allclose(each.toarray(), np.roll(np.eye(len(states)), way, 1), atol=0.01)


def test_an_animal_that_is_carried_back_to_the_start_leaps_there():
    maze = Arena(
        shape="track", nodes=[[0, 0], [0, 90], [-45, 90], [45, 90]], edges=[[0, 1], [1, 2], [1, 3]]
    )
    trials = [through([[0, 0], [0, 90], [side, 90]])[1] for side in (-45, 45, 45) * 3]
    points = np.vstack([part for trial in trials for part in (trial, np.full((50, 2), np.nan))])
    frames = cleaned(maze, 0.04 * np.arange(len(points)), points)
    states, chain = chain_of(frames)
    start, left, right = states.nearest(np.array([[0, 0], [-45, 90], [45, 90]]))
    for each in (chain, balanced_chain(move_weights(frames), states, leaps_of(frames))):
        assert nx.is_strongly_connected(nx.DiGraph(each))
        np.testing.assert_allclose(each.toarray()[[left, right], start], 1)


def test_a_stretch_that_is_always_hidden_is_leapt_in_each_direction():
    time, x = TO_AND_FRO
    states, chain = chain_of(cleaned(LINE, time, np.where(np.abs(x - 90) < 20, np.nan, x)))
    assert nx.is_strongly_connected(nx.DiGraph(chain))
    here, there = chain.nonzero()
    leap = np.abs(states.coordinates[here, 0] - states.coordinates[there, 0]) > 3
    assert (states.bins[here[leap]] % 2 == states.bins[there[leap]] % 2).all()


def test_a_corridor_that_is_declared_too_long_keeps_its_leap():
    frames = cleaned(Arena(shape="track", length=400), LAPS[0], LAPS[1] % 180)
    assert frames.linked[:-1].all()
    assert nx.is_strongly_connected(nx.DiGraph(chain_of(frames)[1]))


def test_a_belt_that_was_resampled_across_its_seam_is_taken():
    time, run = LAPS
    frames = cleaned(BELT, time, np.interp(time + 0.02, time, run[:, 0] % 180)[:, None])
    assert len(chain_of(frames)[0]) == 60


@pytest.mark.parametrize("second_edge", [[1, 2], [2, 1]])
def test_fields_are_matched_however_the_edges_are_written(second_edge):
    track = Arena(shape="track", nodes=[[0, 0], [90, 0], [180, 0]], edges=[[0, 1], second_edge])

    def field(x, rightward):
        centre = np.array([[x, 0.0]])
        backward = (x > 90 and second_edge == [2, 1]) == rightward
        bins = track.geometry.bins_under(centre)[:, int(backward)]
        return SimpleNamespace(cell=np.zeros(1), centre=centre, bin=bins, cut_off=[False])

    assert Moves.of(track.geometry, field(84, True), field(96, True)).distance == pytest.approx(
        [12]
    )
    assert not len(Moves.of(track.geometry, field(60, True), field(120, False)).distance)


def test_a_glitch_and_an_untracked_run_are_no_leaps():
    time, x = TO_AND_FRO
    x = x.copy()
    x[170], x[540:720] = 2, np.nan
    frames = cleaned(LINE, time, x)
    assert frames.tally["frames_jump"] == 1
    states, chain = chain_of(frames)
    assert np.abs(np.diff(states.coordinates[np.array(chain.nonzero()), 0], axis=0)).max() == 3


def test_a_swaying_head_turns_nothing_and_a_retreat_does():
    frames = cleaned(LINE, *through([0, 90, 82, 91, 83, 140, 110, 180]))
    counts = crossings(frames)
    assert LINE.geometry.columns(np.flatnonzero(counts[:, 0]))["x"].tolist() == [109.5, 139.5]
    assert not frames.place[: np.argmax(frames.position[:, 0] > 137), 2].any()
    # Each step back is made good, so the way out to the first turn is run exactly once.
    assert counts[:, 2].any()
    np.testing.assert_array_equal(counts[:70:2, 1] - counts[2:72:2, 2], 1)


def test_a_chain_turns_where_the_ends_are_never_tracked():
    time, x = through([0, 160, 156, 180] * 6)
    states, chain = chain_of(cleaned(LINE, time, np.where(np.abs(x - 90) > 70, np.nan, x)))
    assert nx.is_strongly_connected(nx.DiGraph(chain))
    assert len(states) > 90


def test_a_head_that_leans_over_the_next_arm_stays_on_its_own():
    time, points = ALTERNATION
    middle = (points[:, 0] == 109) & (points[:, 1] > 80)
    leaning = points + (middle * 19 * np.sin((points[:, 1] - 80) / 40 * np.pi))[:, None] * [1, 0]
    frames = cleaned(W_MAZE, time, leaning, a=time[middle])
    assert (frames.place[middle, 0] == 2).all()
    track = W_MAZE.geometry
    assert np.nanmax(maps_of(frames)[track.places[:, 0] != 2]) == 0
    states, chain = chain_of(frames)
    here, there = chain.nonzero()
    assert track.distance(states.coordinates, states.coordinates)[here, there].max() < 3.2
    # From the middle arm it goes left and right in turn, and from the others only to the middle.
    leaving = (track.places[states.bins, 0] == 2) & (states.coordinates[:, 1] < 50)
    assert sorted(chain[leaving & (states.bins % 2 == 1)].data) == [0.5, 0.5]


def test_matched_epochs_share_out_their_time_alike():
    time, run = LAPS
    slowed = run - 20 * np.sin(run * 2 * np.pi / 180)
    epochs = [cleaned(BELT, time, x % 180) for x in (run, slowed)]

    def dwell(frames):
        return np.bincount(BELT.geometry.bin_of(frames.place[frames.kept]) // 2, minlength=60)

    assert np.abs(dwell(epochs[0]) - dwell(epochs[1])).max() > 30
    assert np.abs(np.subtract(*map(dwell, with_matched_occupancy(epochs)))).max() <= 1


def test_a_gridworld_rewards_both_directions_and_its_values_follow_the_track():
    random, seeking = (
        Gridworld(rewards=[(111, 119)], policy=policy).build(W_MAZE)
        for policy in ("random", "goal_seeking")
    )
    states = random.states
    assert states.columns["direction"][states.rewarded].tolist() == ["forward", "backward"]
    np.testing.assert_allclose(random.transitions.sum(axis=0), 1)
    values = seeking.process(10).true_value(0.9)
    across_gap, down_arm = states.nearest(np.array([[143, 120], [109, 80]]))
    assert values[across_gap] < values[down_arm] / 100


def test_sham_sites_keep_their_distance_along_the_track():
    states = W_MAZE.states(rewards=[(109, 120), (75, 120)])
    for number in range(5):
        sites = states.coordinates[sham_sites(states, np.ones(len(states)), 60, 0, number)]
        assert len(sites) == 2
        assert states.reward_distance(sites).min() >= 60


@pytest.mark.parametrize("profile", ["gaussian", "exponential"])
def test_a_place_field_wraps_round_a_belt_and_has_a_gradient(profile):
    states = BELT.states()
    place = Place(centres=[0, 100], width=10, profile=profile)
    ways = np.abs((states.coordinates[:, :1] - [0, 100] + 90) % 180 - 90) / 10
    expected = np.exp(-(ways**2) / 2 if profile == "gaussian" else -ways)
    np.testing.assert_allclose(place.matrix(states), expected, atol=1e-12)
    fields = place.parametric(states)

    def at_seam(layout, values):
        return fields.formula(layout, values)[-1, 0]

    slope = jax.jit(jax.grad(at_seam, 1))(fields.layout, fields.values)["centres"]
    by_hand = -expected[-1, 0] * (1.5 / 100 if profile == "gaussian" else 1 / 10)
    np.testing.assert_allclose(slope, [[by_hand], [0]], rtol=1e-4)


def test_a_directional_field_turns_the_corner_and_crosses_no_gap():
    # The edges meet head to head, so the way on from a forward bin is a backward one.
    arena = Arena(
        shape="track", nodes=[[0, 0], [60, 0], [60, 6], [0, 6]], edges=[[0, 1], [2, 1], [2, 3]]
    )
    states = arena.states()
    near_corner, far_along = Place(centres=[[57, 0], [9, 0]], directional=True).matrix(states).T
    edge, _, direction = arena.geometry.places.T
    onward = direction == (edge == 1)
    assert near_corner[onward & (edge > 0)].max() > 0.9
    assert not near_corner[~onward].any()
    assert far_along[edge == 2].max() < 1e-6


def test_a_track_pickles_small_and_draws_every_bin():
    track = W_MAZE.geometry
    image = track.draw(np.arange(len(track.centres), dtype=float))
    assert set(image[np.isfinite(image)]) == set(range(len(track.centres)))
    assert len(pickle.dumps(track)) < 1000
    bins = np.arange(len(track.centres))
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(track)).bin_at(track.columns(bins)), bins
    )


@pytest.mark.parametrize(
    ("arena", "points", "message"),
    [
        (W_MAZE, ALTERNATION[1][:1800] / 0.3, r"100% of the frames lie more than arena.margin"),
        (W_MAZE, LAPS[1], "has x alone"),
        (Arena(shape="track", nodes=W_NODES), ALTERNATION[1], "6 times where no edge leads"),
        (W_MAZE, ALTERNATION[1] * [1, -1] + [0, 167], "times where no edge leads"),
        (Arena(shape="track", length=165), TO_AND_FRO[1], "past an end of the track, by up to 15"),
        (LINE, LAPS[1], "set arena.loop = true"),
        (BELT, LAPS[1] * 10, "the belt runs at 250 cm/s"),
        (LINE, ALTERNATION[1][:1800], "give arena.nodes"),
        (LINE, LAPS[1] % 180 * 10, "x = 1\\d to 17\\d\\d, and the track x = 0 to 180"),
        (LINE, LAPS[1] % 180 / 100, "look like metres"),
        (BELT, LAPS[1] % 150, "starts again after 149 cm"),
        (BELT, LAPS[1] % 180 * 10, "starts again after 179. cm"),
    ],
)
def test_a_path_that_is_not_on_the_track_is_refused(arena, points, message):
    with pytest.raises(InputError, match=message):
        cleaned(arena, 0.04 * np.arange(len(points)), points)
