"""Any registered Gymnasium environment with discrete actions and few numbers to observe."""

import importlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from pydantic import BeforeValidator, Field, JsonValue, PositiveInt, model_validator

from tdray.arrays import Floats
from tdray.errors import InputError
from tdray.inputs import Input
from tdray.settings import suggest
from tdray.tasks.arena import Arena
from tdray.tasks.base import Process, Task, TaskSettings
from tdray.tasks.gymnasium_bins import bin_space, lay_out
from tdray.tasks.gymnasium_episodes import Policy, episode_draws
from tdray.tasks.gymnasium_stepping import Environment, SteppedProcess
from tdray.tasks.gymnasium_table import Table, TableProcess, read_start, read_table
from tdray.tasks.q_learning import QLearning
from tdray.tasks.q_table import read_q_table
from tdray.tasks.states import States

MAX_REFERENCE_STEPS = 50_000_000
MAX_Q_ENTRIES = 20_000_000
PROBE_EPISODES, PROBE_STEPS = 8, 100
_Listed = BeforeValidator(
    lambda given: np.atleast_1d(given).tolist() if given is not None else None
)


class Gymnasium(TaskSettings):
    default_discount: ClassVar[float] = 0.99

    type: Literal["gymnasium"] = "gymnasium"
    id: str
    module: str | None = Field(None, pattern=r"^\w+(\.\w+)*$")
    options: dict[str, JsonValue] = Field(default_factory=dict)
    bins: Annotated[list[PositiveInt] | None, Field(min_length=1), _Listed] = None
    low: Annotated[list[float] | None, Field(min_length=1), _Listed] = None
    high: Annotated[list[float] | None, Field(min_length=1), _Listed] = None
    axes: list[str] | None = None
    policy: Literal["random", "q_learning"] | Input = Field("random", union_mode="left_to_right")
    epsilon: float = Field(0.0, ge=0, le=1)
    q_learning: QLearning | None = None
    reference_episodes: int = Field(5000, ge=2, le=10_000_000)

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if ":" in self.id:
            module, _, name = self.id.partition(":")
            raise ValueError(
                f"the id {self.id!r} would import a module, which runs its code; if you mean "
                f"that, write id = {name!r} and module = {module!r}"
            )
        path = self.policy.path if isinstance(self.policy, Input) else None
        if path and not path.suffix and not path.exists():
            raise ValueError(
                f'policy should be "random", "q_learning" or a Q table\'s file, not {path.name!r}'
            )
        if self.q_learning is not None and self.policy != "q_learning":
            raise ValueError('[task.q_learning] needs policy = "q_learning"')
        if self.epsilon and self.policy == "random":
            raise ValueError('epsilon needs policy = "q_learning" or a Q table')
        if "render_mode" in self.options:
            raise ValueError("options: leave out render_mode, since episodes are never drawn")
        return self

    @property
    def default_episode_length(self) -> int:  # type: ignore[override]
        """The environment's time limit."""
        limit = self.options.get("max_episode_steps", self._registered().max_episode_steps)
        return (
            limit if isinstance(limit, int) and limit > 0 else TaskSettings.default_episode_length
        )

    def _registered(self) -> EnvSpec:
        if self.module is not None:
            try:
                importlib.import_module(self.module)
            except ImportError as error:
                raise InputError(f"task.module: cannot import {self.module!r}: {error}") from error
        if self.id not in gymnasium.registry:
            name = self.id.split("-v")[0].lower()
            versions = [each for each in gymnasium.registry if each.split("-v")[0].lower() == name]
            hint = f"did you mean {versions[-1]!r}?" if versions else None
            raise InputError(
                f"task.id: no Gymnasium environment is named {self.id!r}; "
                f"{hint or suggest(self.id, gymnasium.registry)}"
            )
        return gymnasium.registry[self.id]

    def build(self, arena: Arena | None) -> "GymnasiumTask":
        self._refuse(arena)
        spec = replace(self._registered(), disable_env_checker=True)
        try:
            task = self._inspect(spec)
        except InputError as error:
            raise InputError(f"{self.id}: {error}") from error
        except Exception as error:  # an environment is other people's code, and may raise anything
            reason = str(error).split(" was raised from the environment creator")[0]
            given = f" with options {self.options}" if self.options else ""
            raise InputError(
                f"{self.id} cannot run{given}: {type(error).__name__}: {reason}"
            ) from error
        if isinstance(self.policy, Input):
            shape = (*task.states.shape, task.environment.actions)
            task.q_table = read_q_table(self.policy, shape).reshape(len(task.states), -1)
        return task

    def _inspect(self, spec: EnvSpec) -> "GymnasiumTask":
        options: dict[str, Any] = self.options
        with gymnasium.make(spec, **options) as env, gymnasium.make(spec, **options) as twin:
            if not isinstance(env.action_space, gymnasium.spaces.Discrete):
                raise InputError(f"its actions are {env.action_space}, which is not discrete")
            binning = bin_space(env.observation_space, self.bins, self.low, self.high)
            states, actions = lay_out(env, binning, self.bins, self.axes), int(env.action_space.n)
            table, twin_table = read_table(env), read_table(twin)
            start = None if table is None else read_start(env)
            assert env.spec is not None
            environment = Environment(env.spec, binning, states, actions)
        if self.policy == "q_learning" and len(states) * actions > MAX_Q_ENTRIES:
            raise InputError(f"its Q table would have more than {MAX_Q_ENTRIES:,} entries")

        # Workers make their own copies and step any episodes in any order: all must agree.
        random = Policy(np.zeros(len(states), int), 1.0, actions)
        draws = episode_draws(0, 0, 0, PROBE_EPISODES, environment.steps(PROBE_STEPS))
        episodes, backward = (
            environment.play(random, d, PROBE_STEPS) for d in (draws, draws[::-1])
        )
        pairs = [
            *zip(episodes, (part[::-1] for part in backward), strict=True),
            *zip(table or (), twin_table or (), strict=False),
        ]
        if not all(np.array_equal(*pair) for pair in pairs):
            raise InputError("its episodes depend on more than the seed that reset() is given")
        if table is not None and not table.allows(episodes):
            table = start = None
        if start is not None and not start[episodes.states[:, 0]].all():
            start = None
        return GymnasiumTask(self, environment, states, table, start)


@dataclass(eq=False)
class GymnasiumTask(Task):
    settings: Gymnasium
    environment: Environment
    states: States
    table: Table | None
    start: Floats | None
    q_table: Floats | None = None  # [state, action], if the user gave one

    @cached_property
    def policy(self) -> Policy:
        settings, actions = self.settings, self.environment.actions
        if settings.policy == "random":
            return Policy(np.zeros(len(self.states), np.int32), 1.0, actions)
        values = self.q_table
        if values is None:
            values = self.environment.train(settings.q_learning or QLearning())
        return Policy(values.argmax(axis=1).astype(np.int32), settings.epsilon, actions)

    def check(self, episode_length: int) -> None:
        count, steps = self.settings.reference_episodes, self.environment.steps(episode_length)
        if self.start is None and count * steps > MAX_REFERENCE_STEPS:
            raise InputError(
                f"task.reference_episodes: {count:,} episodes of up to {steps:,} steps are past "
                f"the limit of {MAX_REFERENCE_STEPS:,} steps"
            )

    def process(self, episode_length: int) -> Process:
        count, steps = self.settings.reference_episodes, self.environment.steps(episode_length)
        table = None if self.table is None else self.table.under(self.policy)
        if table is None or self.start is None:
            return SteppedProcess(self.environment, self.policy, table, episode_length, count)
        count = min(count, MAX_REFERENCE_STEPS // episode_length)
        return TableProcess(self.states, table, self.start, episode_length, steps, count)
