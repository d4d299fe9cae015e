"""A recorded path as a task, and recorded cells as features."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.features.base import FeatureSettings
from tdray.recordings.behaviour import behaviour_chain, move_weights
from tdray.recordings.frames import clean
from tdray.recordings.misuse import refuse_track
from tdray.recordings.rate_maps import (
    Normalisation,
    map_sums,
    peak_scaled,
    power_scaled,
    valid_bins,
)
from tdray.recordings.readers.epoch import EpochKeys, EpochSettings, check_cells
from tdray.recordings.settings import MapSettings
from tdray.tasks.arena import Arena, Point
from tdray.tasks.base import TaskSettings
from tdray.tasks.chain import Chain
from tdray.tasks.gridworld import POLICIES
from tdray.tasks.states import States


@dataclass(frozen=True, eq=False, kw_only=True)
class RecordedStates(States):
    """States with what `recorded` features need to be mapped on them. Actors get plain ones."""

    task: "RecordingTask"
    visits: Floats

    def __reduce__(self) -> tuple[Any, ...]:
        return States, tuple(getattr(self, name) for name in States.__dataclass_fields__)


class RecordingTask(EpochSettings, TaskSettings):
    """The `[task]` section of a recorded path, whose states are the epoch's valid bins."""

    type: Literal["recording"] = "recording"
    rewards: list[Point] = Field(min_length=1)
    policy: Literal["recorded", "random", "goal_seeking"] = "recorded"
    maps: MapSettings = MapSettings()

    def build(self, arena: Arena | None) -> Chain:
        if arena is None:
            raise InputError("a recording task needs an [arena] section")
        frames = clean(self.read(with_spikes=False), arena.geometry, self.maps)
        if not arena.open:
            refuse_track([frames])
        states = arena.states(valid_bins(frames), self.rewards)
        if self.policy == "recorded":
            transitions = behaviour_chain(move_weights(frames), states)
        else:
            transitions = POLICIES[self.policy](states)
        visits = Chain.in_arena(states, transitions).process(self.default_episode_length).visits
        known = RecordedStates(**vars(states), task=self, visits=visits)
        return Chain.in_arena(known, transitions)


class RecordedFeatures(EpochKeys, FeatureSettings):
    """Rate maps. Without `position` they are the task's epoch's, whose options these override."""

    type: Literal["recorded"] = "recorded"
    normalise: Normalisation = "power"
    maps: MapSettings | None = None

    def matrix(self, states: States) -> Floats:
        recorded = states if isinstance(states, RecordedStates) else None
        if states.geometry is None:
            raise InputError("features: recorded cells need a task in an [arena]")
        maps = self.maps or (recorded.task.maps if recorded else MapSettings())
        epoch = self._epoch(recorded.task if recorded else None)
        recording = epoch.read()
        check_cells(epoch.cells, [recording])
        sums = map_sums(clean(recording, states.geometry, maps))
        # A rate of 0 there would be made up, and would count in every error.
        if unknown := np.count_nonzero(sums.time[states.bins] < 1e-12):
            raise InputError(
                f"{recording.name}: the cells' rates are unknown in {unknown:,} of the task's "
                f"{len(states):,} states, which this path never came near; use "
                'task.type = "recording" with this path, whose `policy` may be "random" or '
                '"goal_seeking", or a job of kind "compare"'
            )
        rates = sums.rates(states.bins)
        if not rates.any():
            raise InputError(f"{recording.name}: no cell fires in the task's states")
        if self.normalise == "peak":
            return peak_scaled(rates, sums.well_sampled(states.bins))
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
