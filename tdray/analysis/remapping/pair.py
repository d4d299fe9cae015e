"""Two epochs on the bins that they share, each cut into blocks of time and two folds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tdray.analysis.remapping.settings import EPOCHS, Controls, PolicyName
from tdray.core.arrays import Bools, Ints, Sparse
from tdray.geometry import kernel
from tdray.recordings.behaviour import balanced_chain, leaps_of, move_weights
from tdray.recordings.frames import Frames
from tdray.recordings.imaging.background import without_background
from tdray.recordings.imaging.decay import measured_decays
from tdray.recordings.lag import aligned, spike_lags
from tdray.recordings.movement import with_matched_occupancy, without_stops
from tdray.recordings.rate_maps import time_sums, valid_bins
from tdray.tasks.arena import Point
from tdray.tasks.gridworld import random_policy
from tdray.tasks.states import States, written

BLOCKS = 24  # of each epoch. Long ones hold slow changes of excitability whole.
FOLDS = (0, 1)  # the even blocks and the odd ones
MIN_TRAVEL = 10.0  # s
MIN_BINS = 25
MIN_SHARE = 0.2  # of the bins of the epoch that covers less
# Seconds. A deconvolution's noise cancels between successive frames, but a track drops some.
TRACK_SMOOTHING = 0.06


class IncomparableError(Exception):
    """The epochs have no cell or too little ground in common. The recording is skipped."""


def time_blocks(frames: Frames) -> Ints:
    """Return [frame]: its block, of BLOCKS that hold equal shares of the running time."""
    elapsed = np.cumsum(frames.duration * frames.kept)
    return np.asarray(np.minimum(elapsed / elapsed[-1] * BLOCKS, BLOCKS - 1), np.int64)


class Pair:
    """Two epochs and their `common` bins. Lists run over EPOCHS. Raises IncomparableError.

    `frames` are as recorded, and give the behaviour. `travelling` give the controlled protocol's
    maps: the path is aligned with the spikes, and only frames between stops are kept. Imaged
    activity is also deconvolved, and rid of its background.
    """

    def __init__(
        self, epochs: Mapping[str, Frames], rewards: Sequence[Point], controls: Controls
    ) -> None:
        self.frames = [epochs[epoch] for epoch in EPOCHS]
        self.geometry, self.settings = self.frames[0].geometry, self.frames[0].settings
        self.cells = len(self.frames[0].cells)
        moving = [without_stops(frames, controls.stop_distance) for frames in self.frames]
        for epoch, frames in zip(EPOCHS, moving, strict=True):
            if frames.duration[frames.kept].sum() < MIN_TRAVEL:
                raise IncomparableError(
                    f"in {epoch} the animal travels for under {MIN_TRAVEL:g} s; the rest are "
                    "stops, as compare.stop_distance defines them"
                )
        self.imaged = self.frames[0].imaged
        if self.frames[1].imaged != self.imaged:
            raise IncomparableError("one epoch has spikes, and the other imaged activity")
        self.decays: Sequence[float | None] = [controls.decay if self.imaged else None] * 2
        if self.imaged:
            if controls.decay is None:
                self.decays = measured_decays([frames.counts for frames in moving])
            smoothing = TRACK_SMOOTHING if self.geometry.dimensions == 1 else 0.0
            moving = [
                replace(frames, counts=frames.counts.deconvolved(decay, smoothing))
                for frames, decay in zip(moving, self.decays, strict=True)
            ]
        self.lags, far = spike_lags(*self._cells_alone(moving))
        for epoch, lag in zip(EPOCHS, far, strict=True):
            if lag is not None:
                raise IncomparableError(
                    f"in {epoch} the spikes fit the path far better if they are about "
                    f"{abs(lag):.0f} s {'late' if lag > 0 else 'early'}; do the two clocks agree?"
                )
        self.travelling = self._cells_alone(map(aligned, moving, self.lags))
        if self.geometry.dimensions == 1:
            # Every lap stops at the reward, which leaves a hole there that would bend each map.
            self.travelling = with_matched_occupancy(self.travelling)
        self.blocks = [time_blocks(frames) for frames in self.travelling]
        self.common = self._common_bins()
        firing = [self._fires_in_common(frames) for frames in self.travelling]
        self.common_cells = int(np.count_nonzero(firing[0] & firing[1]))
        if not self.common_cells:
            raise IncomparableError(
                "no cell fires in both epochs on their common ground; cells are matched by id"
            )
        self.rewards = rewards
        self.states, self.reward_shift = rewarded_states(rewards, self.common, self.frames[0])

    def _cells_alone(self, epochs: Iterable[Frames]) -> list[Frames]:
        return [without_background(frames) if self.imaged else frames for frames in epochs]

    def _common_bins(self) -> Bools:
        pre, post = (
            valid_bins(frames) & (time_sums(travelling).time > self.settings.min_time)
            for frames, travelling in zip(self.frames, self.travelling, strict=True)
        )
        common = pre & post
        needed = max(MIN_BINS, int(np.ceil(MIN_SHARE * min(pre.sum(), post.sum()))))
        if common.sum() < needed:
            raise IncomparableError(
                f"too little ground in common: pre covers {pre.sum():,} bins and post "
                f"{post.sum():,}, but they share {common.sum():,}, and {needed:,} are needed"
            )
        return common

    def _fires_in_common(self, frames: Frames) -> Bools:
        kept = np.flatnonzero(frames.kept)
        there = kept[self.common[self.geometry.bin_of(frames.place[kept])]]
        return np.asarray(frames.counts[there].max(axis=0, initial=0) > 0)

    def transitions(self, policy: PolicyName, fold: int) -> Sparse:
        """Return the chain on which `fold`'s maps are tried, from the other fold's path."""
        if policy == "random":
            return random_policy(self.states)
        epoch = EPOCHS.index(policy)
        frames, other = self.frames[epoch], self.blocks[epoch] % 2 != fold
        return balanced_chain(move_weights(frames, other), self.states, leaps_of(frames, other))


def rewarded_states(rewards: Sequence[Point], valid: Bools, frames: Frames) -> tuple[States, float]:
    """Return the `valid` bins as states, with rewards just off them moved on, and how far."""
    geometry, sites = frames.geometry, np.array(rewards, float)
    if not len(sites):
        return States.of(geometry, valid), 0.0
    states, bins = States.of(geometry, valid), geometry.bin_at_site(sites, valid)
    ways, on = geometry.distance(sites, states.coordinates), valid[bins]
    distances = np.where(on, 0, ways.min(axis=1))
    nearest = np.where(on, np.searchsorted(states.bins, bins), ways.argmin(axis=1))
    if distances.max() > kernel.REACH * frames.settings.sigma:
        site = written(rewards[int(distances.argmax())])
        raise IncomparableError(
            f"too little ground in common: the reward at {site} lies "
            f"{distances.max():.0f} cm from the nearest bin that can be compared"
        )
    return replace(states, reward_sites=states.coordinates[nearest]), float(distances.max())
