from dataclasses import replace

import numpy as np
import pytest

from tdray.analysis.remapping.pair import BLOCKS, IncomparableError, Pair, rewarded_states
from tdray.analysis.remapping.settings import Controls
from tdray.tasks.arena import Arena
from tests.analysis.remapping import small


def test_blocks_hold_equal_running_time():
    pair = small.case().pair
    frames = pair.travelling[1]
    seconds = np.bincount(pair.blocks[1], frames.duration * frames.kept)
    assert len(seconds) == BLOCKS
    assert np.ptp(seconds) < 0.1


def test_an_animal_that_never_travels_cannot_be_compared():
    with pytest.raises(IncomparableError, match=r"in pre the animal travels .*stop_distance"):
        Pair(small.epochs(), small.rat().rewards, Controls(stop_distance=200))


def test_clocks_that_are_seconds_apart_are_named():
    epochs = {"pre": small.epochs(cells=20)["pre"], "post": small.epochs(cells=20, lag=2)["post"]}
    with pytest.raises(IncomparableError, match=r"in post .* about 2 s late; do the two clocks"):
        small.case(epochs)


def test_a_folds_chain_knows_nothing_of_that_folds_path():
    pair = small.case().pair
    before = [pair.transitions("post", fold).toarray() for fold in (0, 1)]
    post = pair.frames[1]
    pair.frames[1] = replace(post, linked=post.linked & (pair.blocks[1] % 2 == 1))
    assert (pair.transitions("post", 0).toarray() == before[0]).all()
    assert (pair.transitions("post", 1).toarray() != before[1]).any()


def test_epochs_whose_cells_take_turns_cannot_be_compared():
    epochs = small.epochs()
    for frames, silent in zip(epochs.values(), (slice(3), slice(3, None)), strict=True):
        frames.counts[:, silent] = 0
    with pytest.raises(IncomparableError, match="no cell fires in both"):
        Pair(epochs, small.rat().rewards, Controls())


def test_a_reward_is_moved_onto_the_ground_only_within_the_kernels_reach():
    frames, left = small.epochs()["pre"], small.ARENA.geometry.centres[:, 0] < 75
    states, shift = rewarded_states([(37.5, 45), (78.75, 78.75)], left, frames)
    assert (states.reward_sites.tolist(), shift) == ([[41.25, 48.75], [71.25, 78.75]], 7.5)
    with pytest.raises(IncomparableError, match=r"reward at \[120, 75\]"):
        rewarded_states([(40, 40), (120, 75)], left, frames)


def test_a_reward_may_lie_in_a_bin_whose_centre_is_past_the_wall():
    frames = replace(small.epochs()["pre"], geometry=Arena(x=(0, 100), y=(0, 100), bin=3).geometry)
    states, shift = rewarded_states([(99.5, 50)], np.ones(34 * 34, bool), frames)
    assert (states.coordinates[states.rewarded].tolist(), shift) == ([[100.5, 49.5]], 0)
