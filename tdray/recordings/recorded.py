"""A recorded path as a task, and recorded cells as features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field, PrivateAttr, ValidationError, model_validator

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.features.base import FeatureSettings
from tdray.recordings.behaviour import recorded_chain
from tdray.recordings.frames import clean
from tdray.recordings.misuse import refuse_track
from tdray.recordings.peaks import peak_scaled, peak_states
from tdray.recordings.rate_maps import (
    Normalisation,
    above_floor,
    map_sums,
    power_scaled,
    valid_bins,
)
from tdray.recordings.readers.epoch import EpochKeys, EpochSettings
from tdray.recordings.selection.roster import roster_of
from tdray.recordings.selection.rules import chosen_frames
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
            transitions = recorded_chain(frames, states)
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

    # The keys that override the task's although they have their default values. It is filled in,
    # so that ids tell such a key from one that is left out, as does a job with every default.
    overrides: list[str] = Field(default=[], exclude_if=lambda keys: not keys)
    _remark: str = PrivateAttr("")

    @model_validator(mode="before")
    @classmethod
    def _note_overrides(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or given.get("position") is not None:
            return given
        if given.keys() >= {key for key, f in cls.model_fields.items() if not f.exclude_if}:
            return given  # a stored job, which spells out every default
        keys = [
            key
            for key, field in EpochKeys.model_fields.items()
            if key in given and key != "position" and _is_default(given[key], field.default)
        ]
        maps = given.get("maps")
        keys += [f"maps.{key}" for key in sorted(maps)] if isinstance(maps, Mapping) else []
        return {**given, "overrides": sorted({*keys, *given.get("overrides", ())})}

    @property
    def remark(self) -> str:
        """Return what `matrix` left out, if anything."""
        return self._remark

    def matrix(self, states: States) -> Floats:
        recorded = states if isinstance(states, RecordedStates) else None
        if (geometry := states.geometry) is None:
            raise InputError("features: recorded cells need a task in an [arena]")
        task = recorded.task if recorded else None
        epoch, maps = self._epoch(task), self._maps(task)
        recording = epoch.read()
        roster = roster_of({"": recording}, {"": epoch})
        frames = chosen_frames(roster, lambda _: roster.frames("", recording, geometry, maps))[""]
        sums = map_sums(frames)
        # A rate of 0 there would be made up, and would count in every error.
        if unknown := np.count_nonzero(sums.time[states.bins] < 1e-12):
            advice = (
                "set task.window to the time that was imaged"
                if frames.tally["frames_unimaged"] and task and self.position is None
                else 'use task.type = "recording" with this path, whose `policy` may be "random" '
                'or "goal_seeking", or a job of kind "compare"'
            )
            raise InputError(
                f"{recording.name}: the cells' rates are unknown in {unknown:,} of the task's "
                f"{len(states):,} states, which this path never came near; {advice}"
            )
        rates, well_sampled = sums.rates(states.bins), sums.well_sampled(states.bins)
        if (lacking := np.isnan(rates).any(axis=0)).any():
            roster.leave_out(np.array(frames.cells)[lacking].tolist(), "missing")
            rates = rates[:, ~lacking]
        if frames.imaged and self.normalise != "raw":
            rates = above_floor(rates, well_sampled)
        if roster.left_out:
            self._remark = f"Cells of the features {self.label!r} {roster.left_out_text()}."
        if not rates.any():
            raise InputError(
                f"{recording.name}: no cell fires in the task's states. {self.remark}".strip(". ")
            )
        if self.normalise == "peak":
            return peak_scaled(rates, peak_states(frames, sums, states.bins)[~lacking])
        if self.normalise == "power":
            return power_scaled(rates, recorded.visits if recorded else None)
        return rates

    def _epoch(self, task: RecordingTask | None) -> EpochSettings:
        def given(section: EpochKeys) -> dict[str, Any]:
            keys = section.model_fields_set & EpochKeys.model_fields.keys()
            return {key: getattr(section, key) for key in keys}

        if self.position is not None:
            return EpochSettings.model_validate(given(self))
        if task is None:
            raise InputError('features: set `position`, or use task.type = "recording"')
        own = {
            key: getattr(self, key)
            for key, field in EpochKeys.model_fields.items()
            if key in self.overrides or getattr(self, key) != field.default
        }
        inherited = given(task)
        for kind, other in (("spikes", "activity"), ("activity", "spike")):
            if own.get(kind):  # it takes the place of the other, and of the other's keys
                stems = (other, "sampling_rate") if kind == "activity" else other
                inherited = {k: v for k, v in inherited.items() if not k.startswith(stems)}
        try:
            return EpochSettings.model_validate(inherited | own)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise InputError(f"features, with the task's keys: {problem}") from error

    def _maps(self, task: RecordingTask | None) -> MapSettings:
        keys = [key.removeprefix("maps.") for key in self.overrides if key.startswith("maps.")]
        if task and self.maps and keys:
            return task.maps.model_copy(update={key: getattr(self.maps, key) for key in keys})
        return self.maps or (task.maps if task else MapSettings())


def _is_default(given: Any, default: Any) -> bool:
    if given is None or default is None:
        return given is default
    return bool(np.array_equal(given, default))
