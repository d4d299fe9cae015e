"""A recorded path as a task, and recorded cells as features."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.features.base import FeatureSettings, Sites
from tdray.recordings.behaviour import behaviour_chain, move_weights
from tdray.recordings.frames import clean
from tdray.recordings.rate_maps import (
    Normalisation,
    map_sums,
    peak_scaled,
    power_scaled,
    valid_bins,
)
from tdray.recordings.readers.base import ReadOptions
from tdray.recordings.readers.epoch import EpochSettings, check_cells
from tdray.recordings.readers.source import Source
from tdray.recordings.settings import MapSettings
from tdray.tasks.arena import Arena, Point
from tdray.tasks.base import TaskSettings
from tdray.tasks.chain import Chain
from tdray.tasks.gridworld import goal_seeking_policy, random_policy
from tdray.tasks.states import States


@dataclass(frozen=True, eq=False, kw_only=True)
class RecordedStates(States):
    """They carry what `recorded` features need to be mapped on them. Actors get plain states."""

    task: "RecordingTask"
    arena: Arena
    visits: Floats

    def __reduce__(self) -> tuple[Any, ...]:
        return States, tuple(getattr(self, name) for name in States.__dataclass_fields__)


class RecordingTask(EpochSettings, TaskSettings):
    """The states are the epoch's valid bins."""

    type: Literal["recording"] = "recording"
    rewards: list[Point] = Field(min_length=1)
    policy: Literal["recorded", "random", "goal_seeking"] = "recorded"
    maps: MapSettings = MapSettings()

    def build(self, arena: Arena | None) -> Chain:
        if arena is None:
            raise InputError("a recording task needs an [arena] section")
        frames = clean(self.read(with_spikes=False), arena, self.maps)
        states = arena.states(valid_bins(frames), self.rewards)
        if self.policy == "recorded":
            transitions = behaviour_chain(move_weights(frames), states)
        elif self.policy == "random":
            transitions = random_policy(states)
        else:
            transitions = goal_seeking_policy(states, arena.bin)
        visits = Chain.in_arena(states, transitions).process(self.default_episode_length).visits
        known = RecordedStates(**vars(states), task=self, arena=arena, visits=visits)
        return Chain.in_arena(known, transitions)


class RecordedFeatures(ReadOptions, FeatureSettings):
    """Rate maps. Without `position` they are the task's epoch's, whose options these override."""

    type: Literal["recorded"] = "recorded"
    position: Source | None = None
    spikes: Source | None = None
    normalise: Normalisation = "power"
    maps: MapSettings | None = None

    def matrix(self, sites: Sites) -> Floats:
        recorded = sites if isinstance(sites, RecordedStates) else None
        arena = recorded.arena if recorded else _arena_of(sites)
        maps = self.maps or (recorded.task.maps if recorded else MapSettings())
        epoch = self._epoch(recorded.task if recorded else None)
        recording = epoch.read()
        check_cells(epoch.cells, [recording])
        sums = map_sums(clean(recording, arena, maps))
        # A rate of 0 there would be made up, and would count in every error.
        if unknown := np.count_nonzero(sums.time[sites.bins] < 1e-12):
            raise InputError(
                f"{recording.name}: the cells' rates are unknown in {unknown:,} of the task's "
                f"{len(sites.bins):,} states, which this path never came near; use "
                'task.type = "recording" with this path, whose `policy` may be "random" or '
                '"goal_seeking", or a job of kind "compare"'
            )
        rates = sums.rates(sites.bins)
        if not rates.any():
            raise InputError(f"{recording.name}: no cell fires in the task's states")
        if self.normalise == "peak":
            return peak_scaled(rates, sums.well_sampled(sites.bins))
        if self.normalise == "power":
            return power_scaled(rates, recorded.visits if recorded else None)
        return rates

    def _epoch(self, task: RecordingTask | None) -> EpochSettings:
        fields = type(self).model_fields
        own = {
            key: getattr(self, key)
            for key in EpochSettings.model_fields
            if getattr(self, key) != fields[key].default
        }
        if self.position is not None:
            return EpochSettings.model_validate(own)
        if task is None:
            raise InputError('features: set `position`, or use task.type = "recording"')
        return task.model_copy(update=own)


def _arena_of(sites: Sites) -> Arena:
    """The rectangle of square bins on which the `sites` lie."""
    if len(sites.shape) == 2:
        places = np.column_stack(np.unravel_index(sites.bins, sites.shape))
        widths = np.ptp(sites.coordinates, axis=0) / np.maximum(np.ptp(places, axis=0), 1)
        if widths[0] > 0 and np.isclose(*widths):
            low = sites.coordinates[0] - (places[0] + 0.5) * widths[0]
            high = low + np.array(sites.shape) * widths[0]
            return Arena(x=(low[0], high[0]), y=(low[1], high[1]), bin=widths[0])
    raise InputError("features: recorded cells need a task in an [arena]")
