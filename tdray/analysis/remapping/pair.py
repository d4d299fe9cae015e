"""Two epochs on the ground that they share, each cut into blocks of time and two folds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from tdray.analysis.remapping.settings import EPOCHS, Controls, Policy
from tdray.core.arrays import Bools, Ints, Sparse
from tdray.recordings import kernel
from tdray.recordings.behaviour import balanced_chain, move_weights
from tdray.recordings.frames import Frames
from tdray.recordings.lag import aligned, spike_lags
from tdray.recordings.movement import without_stops
from tdray.recordings.rate_maps import time_sums, valid_bins
from tdray.tasks.arena import Point
from tdray.tasks.gridworld import random_policy
from tdray.tasks.states import States

BLOCKS = 24  # of each epoch. Long ones hold slow changes of excitability whole.
FOLDS = (0, 1)  # the even blocks and the odd ones
MIN_TRAVEL = 10.0  # s
MIN_BINS = 25
MIN_SHARE = 0.2  # of the ground of the epoch that covers less


class IncomparableError(Exception):
    """The epochs have no cell or too little ground in common. The recording is skipped."""


def time_blocks(frames: Frames) -> Ints:
    """[frame]: consecutive blocks that hold equal shares of the running time."""
    elapsed = np.cumsum(frames.duration * frames.kept)
    return np.asarray(np.minimum(elapsed / elapsed[-1] * BLOCKS, BLOCKS - 1), np.int64)


class Pair:
    """Lists run over EPOCHS. Raises IncomparableError.

    `frames` are as recorded, and give the behaviour. `travelling` give the controlled protocol's
    maps: the path is aligned with the spikes, and only frames between stops are kept.
    """

    def __init__(
        self, epochs: Mapping[str, Frames], rewards: Sequence[Point], controls: Controls
    ) -> None:
        self.frames = [epochs[epoch] for epoch in EPOCHS]
        self.arena, self.settings = self.frames[0].arena, self.frames[0].settings
        self.cells = len(self.frames[0].cells)
        moving = [without_stops(frames, controls.stop_distance) for frames in self.frames]
        for epoch, frames in zip(EPOCHS, moving, strict=True):
            if frames.duration[frames.kept].sum() < MIN_TRAVEL:
                raise IncomparableError(
                    f"in {epoch} the animal travels for under {MIN_TRAVEL:g} s; the rest are "
                    "stops, as compare.stop_distance defines them"
                )
        self.lags, far = spike_lags(*moving)
        for epoch, lag in zip(EPOCHS, far, strict=True):
            if lag is not None:
                raise IncomparableError(
                    f"in {epoch} the spikes fit the path far better if they are about "
                    f"{abs(lag):.0f} s {'late' if lag > 0 else 'early'}; do the two clocks agree?"
                )
        self.travelling = list(map(aligned, moving, self.lags))
        self.blocks = [time_blocks(frames) for frames in self.travelling]
        self.ground = self._common_ground()
        firing = [self._fires_on_ground(frames) for frames in self.travelling]
        self.common_cells = int(np.count_nonzero(firing[0] & firing[1]))
        if not self.common_cells:
            raise IncomparableError(
                "no cell fires in both epochs on their common ground; cells are matched by id"
            )
        self.rewards = rewards
        self.states, self.reward_shift = rewarded_states(rewards, self.ground, self.frames[0])

    def _common_ground(self) -> Bools:
        pre, post = (
            valid_bins(frames) & (time_sums(travelling).time > self.settings.min_time)
            for frames, travelling in zip(self.frames, self.travelling, strict=True)
        )
        ground = pre & post
        needed = max(MIN_BINS, int(np.ceil(MIN_SHARE * min(pre.sum(), post.sum()))))
        if ground.sum() < needed:
            raise IncomparableError(
                f"too little ground in common: pre covers {pre.sum():,} bins and post "
                f"{post.sum():,}, but they share {ground.sum():,}, and {needed:,} are needed"
            )
        return ground

    def _fires_on_ground(self, frames: Frames) -> Bools:
        kept = np.flatnonzero(frames.kept)
        on_ground = kept[self.ground[self.arena.bin_of(frames.position[kept])]]
        return np.asarray(frames.counts[on_ground].max(axis=0, initial=0) > 0)

    def transitions(self, policy: Policy, fold: int) -> Sparse:
        """The chain on which the maps of `fold` are tried. It comes from the other fold's path."""
        if policy == "random":
            return random_policy(self.states)
        epoch = EPOCHS.index(policy)
        weights = move_weights(self.frames[epoch], self.blocks[epoch] % 2 != fold)
        return balanced_chain(weights, self.states)


def rewarded_states(
    rewards: Sequence[Point], ground: Bools, frames: Frames
) -> tuple[States, float]:
    """The `ground` as states, with any reward just off it moved on, and the longest such move."""
    arena, sites = frames.arena, np.array(rewards, float)
    states, bins = arena.states(ground), arena.bin_of(sites)
    distances, nearest = KDTree(states.coordinates).query(sites)
    on = ground[bins]
    distances[on], nearest[on] = 0, np.searchsorted(states.bins, bins[on])
    if distances.max() > kernel.REACH * frames.settings.sigma:
        x, y = rewards[int(distances.argmax())]
        raise IncomparableError(
            f"too little ground in common: the reward at [{x:g}, {y:g}] lies "
            f"{distances.max():.0f} cm from the nearest bin that can be compared"
        )
    return replace(states, reward_sites=states.coordinates[nearest]), float(distances.max())
