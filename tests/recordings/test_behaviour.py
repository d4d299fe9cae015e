import numpy as np
import pytest

from tdray.geometry.open_field import MOVES
from tdray.recordings.behaviour import (
    balanced_chain,
    behaviour_chain,
    crossings,
    move_weights,
)
from tdray.recordings.frames import clean
from tdray.recordings.rate_maps import valid_bins
from tdray.recordings.settings import MapSettings
from tdray.tasks.arena import Arena
from tdray.tasks.chain import short_walks
from tests.recordings.builders import BOX, evidence, recording, sweep


def chain(made, estimator="crossings"):
    frames = clean(made, BOX.geometry, MapSettings(estimator=estimator))
    states = BOX.states(valid_bins(frames))
    return states, behaviour_chain(move_weights(frames), states)


def loop(frame, speed, direction=1):
    time = np.arange(3000) * frame
    angle = direction * speed / 50 * time
    return recording(time, 75 + 50 * np.column_stack([np.cos(angle), np.sin(angle)]))


def turning(states, transitions):
    """The mean anticlockwise step about the centre, in bins."""
    here, step = states.coordinates - 75, transitions @ states.coordinates - states.coordinates
    return np.mean((here[:, 0] * step[:, 1] - here[:, 1] * step[:, 0]) / np.hypot(*here.T)) / 3


@pytest.mark.parametrize(("sigma", "frame"), [(2, 0.04), (1.3, 0.2), (0.7, 0.04)])
def test_the_triweight_chain_equals_the_equations(sigma, frame):
    arena, time = Arena(x=(0, 45), y=(0, 60)), np.arange(400) * frame
    position = sweep(2 * time, high=(45, 60))
    steps = np.column_stack([position[:-1], position[1:]]) / 3
    centres, joint = arena.geometry.centres / 3, np.zeros((300, 300))
    for here, there in np.argwhere(np.linalg.norm(centres[:, None] - centres, axis=2) < 1.5):
        squared = ((np.r_[centres[here], centres[there]] - steps) ** 2).sum(axis=1)
        near = squared[squared < 9 * sigma**2]
        joint[here, there] = (
            20 / np.pi**2 / (3 * sigma) ** 4 * (1 - near / 9 / sigma**2) ** 3
        ).sum()
    np.fill_diagonal(joint, 0)
    seen = joint.any(axis=1)

    weights = evidence(recording(time, position), "triweight", arena, chain_sigma=sigma)
    found = behaviour_chain(weights, arena.states()).toarray()[seen]
    np.testing.assert_allclose(found, joint[seen] / joint[seen].sum(1, keepdims=True), atol=1e-9)
    inner = 7 * 20 + 10
    np.testing.assert_allclose(weights[inner], joint[inner, inner + MOVES @ [20, 1]], atol=1e-12)


def test_crossings_equal_a_count_by_hand_and_are_smoothed_by_the_kernel():
    time = np.arange(3000) * 0.02
    frames = clean(recording(time, sweep(time)), BOX.geometry, MapSettings(min_speed=0))
    expected, places = np.zeros((2500, 8)), (frames.position // 3).astype(int).clip(max=49)
    for here, move in zip(places, np.diff(places, axis=0), strict=False):
        expected[here @ [50, 1]] += (move == MOVES).all(axis=1)
    np.testing.assert_array_equal(crossings(frames), expected)
    squared = ((BOX.geometry.centres[::9, None] - BOX.geometry.centres) ** 2).sum(axis=2) / 18**2
    np.testing.assert_allclose(move_weights(frames)[::9], (1 - squared).clip(0) ** 3 @ expected)
    early = time < 31
    np.testing.assert_array_equal(crossings(frames, early) + crossings(frames, ~early), expected)


@pytest.mark.parametrize("estimator", ["crossings", "triweight"])
def test_a_chain_moves_to_neighbours_only(estimator):
    states, transitions = chain(loop(0.04, 30), estimator)
    here, there = transitions.nonzero()
    assert set(np.abs(states.coordinates[here] - states.coordinates[there]).max(axis=1)) == {3}
    np.testing.assert_allclose(transitions.sum(axis=1), 1)


def test_crossings_keep_the_direction_that_the_triweight_erases():
    assert turning(*chain(loop(0.0256, 20))) > 0.7
    assert turning(*chain(loop(0.0256, 20, -1))) < -0.7
    assert 0 < turning(*chain(loop(0.0256, 20), "triweight")) < 0.05


def test_steps_of_five_bins_still_follow_the_path():
    states, transitions = chain(loop(0.2, 75))
    assert turning(states, transitions) > 0.7
    walked = (
        states.coordinates[
            short_walks(transitions, np.array([0]), np.random.default_rng(0).random((400, 1)))[0]
        ]
        - 75
    )
    angle = np.unwrap(np.arctan2(walked[:, 1], walked[:, 0]))
    assert angle[-1] - angle[0] > 4 * np.pi
    assert turning(*chain(loop(0.2, 75), "triweight")) > 0.1


def test_states_without_evidence_move_evenly_and_lone_ones_stay():
    valid = np.isin(np.arange(2500), [0, 1, 50, 1000])
    found = behaviour_chain(np.zeros((2500, 8)), BOX.states(valid)).toarray()
    expected = [[0, 0.5, 0.5, 0], [0.5, 0, 0.5, 0], [0.5, 0.5, 0, 0], [0, 0, 0, 1]]
    np.testing.assert_allclose(found, expected)


def test_a_balanced_chain_has_no_trap_and_keeps_a_one_way_loop():
    arena = Arena(x=(0, 30), y=(0, 30))
    states = arena.states()
    offsets = (states.coordinates - 15) @ [1, 1j]
    moves = MOVES @ [1, 1j]
    # Round the centre, and inward: the plain chain spirals in and stays there.
    weights = np.exp(2 * np.cos(np.angle(moves / offsets[:, None]) - 0.7 * np.pi))
    plain, balanced = (
        np.linalg.matrix_power(chain(weights, states).toarray(), 2000)[0] * len(states)
        for chain in (behaviour_chain, balanced_chain)
    )
    assert plain.max() > 8
    np.testing.assert_allclose(balanced, 1, atol=0.1)
    chain = balanced_chain(weights, states)
    np.testing.assert_allclose(chain.sum(axis=1), 1)
    assert np.angle(chain @ offsets / offsets).min() > 0
