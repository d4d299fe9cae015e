"""Any registered Gymnasium environment with discrete actions and few numbers to observe."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import gymnasium
import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    PositiveInt,
    SerializationInfo,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.core.inputs import Input
from tdray.tasks.arena import Arena
from tdray.tasks.base import Process, Task, TaskSettings
from tdray.tasks.gymnasium.bins import bin_space, lay_out
from tdray.tasks.gymnasium.episodes import Policy, episode_draws
from tdray.tasks.gymnasium.lockstep import can_play_together
from tdray.tasks.gymnasium.modules import lies_in
from tdray.tasks.gymnasium.recipe import EnvironmentCode, Recipe, is_gymnasiums
from tdray.tasks.gymnasium.stepping import (
    FIRST_EPISODES,
    MAX_REFERENCE_STEPS,
    Environment,
    SteppedProcess,
    check_reference,
    trial_episodes,
)
from tdray.tasks.gymnasium.table import TableProcess, TransitionTable
from tdray.tasks.gymnasium.trust import Audit, is_unchanged, same_tables, table_of
from tdray.tasks.mountain_car.q_learning import QLearning
from tdray.tasks.q_table import PolicyTable, TableKind, read_policy_table
from tdray.tasks.states import States

AUDIT_EPISODES, AUDIT_STEPS = 10_000, 200_000
MAX_Q_ENTRIES = 20_000_000
PROBE_EPISODES, PROBE_STEPS = 8, 100
_Listed = BeforeValidator(
    lambda given: np.atleast_1d(given).tolist() if given is not None else None
)


class Gymnasium(TaskSettings):
    """The `[task]` section of a Gymnasium environment."""

    default_discount: ClassVar[float] = 0.99

    type: Literal["gymnasium"] = "gymnasium"
    id: str
    module: str | None = None  # its name, after its folder if it lies beside the job
    options: dict[str, JsonValue] = Field(default_factory=dict)
    bins: Annotated[list[PositiveInt] | None, Field(min_length=1), _Listed] = None
    low: Annotated[list[float] | None, Field(min_length=1), _Listed] = None
    high: Annotated[list[float] | None, Field(min_length=1), _Listed] = None
    axes: list[str] | None = None
    policy: Literal["random", "q_learning"] | Input = Field("random", union_mode="left_to_right")
    policy_table: TableKind | None = None
    epsilon: float = Field(0.0, ge=0, le=1)
    q_learning: QLearning | None = None
    reference_episodes: int | None = Field(None, ge=2, le=10_000_000)

    _recipe: Recipe | None = None  # the latest, whose code is the code that will run

    @field_validator("id", "module", mode="before")
    @classmethod
    def _as_written(cls, given: Any) -> Any:
        return given.setting if isinstance(given, EnvironmentCode) else given

    @field_validator("module")
    @classmethod
    def _locate(cls, given: str | None, info: ValidationInfo) -> str | None:
        if given is None:
            return None
        path = ((info.context or {}).get("folder", Path()) / Path(given).expanduser()).absolute()
        path = path.with_suffix("") if path.suffix == ".py" and path.is_file() else path
        if not re.fullmatch(r"\w+(\.\w+)*", path.name):
            raise ValueError(f'should be the name of a module, such as "lab_envs", not {given!r}')
        return str(path) if given != path.name or lies_in(path.parent, path.name) else given

    @field_serializer("id", "module")
    def _as_input(self, given: str | None, info: SerializationInfo) -> Any:
        """The user's code counts as an input, so that results from before an edit are not mixed."""
        describe = (info.context or {}).get("input")
        owner = "module" if self.module else None if is_gymnasiums(self.id) else "id"
        if describe is None or given is None or getattr(info, "field_name", None) != owner:
            return given
        return describe(EnvironmentCode(given, lambda: self._recipe or self._read()))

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
        if self.policy_table and not isinstance(self.policy, Input):
            raise ValueError("policy_table needs a policy that is a table's file")
        if self.epsilon and self.policy == "random":
            raise ValueError('epsilon needs policy = "q_learning" or a table')
        if "render_mode" in self.options:
            raise ValueError("options: leave out render_mode, since episodes are never drawn")
        return self

    @property
    def default_episode_length(self) -> int:  # type: ignore[override]
        """The environment's time limit."""
        return self._read().time_limit or TaskSettings.default_episode_length

    def _read(self) -> Recipe:
        self._recipe = Recipe(self.id, Path(self.module) if self.module else None, self.options)
        return self._recipe

    def build(self, arena: Arena | None) -> "GymnasiumTask":
        self._refuse(arena)
        recipe = self._read()
        with recipe.faults_named():
            task = self._inspect(recipe)
        if isinstance(self.policy, Input):
            shape = (*task.states.shape, task.environment.actions)
            task.policy_table = read_policy_table(self.policy, shape, self.policy_table)
        return task

    def _inspect(self, recipe: Recipe) -> "GymnasiumTask":
        with recipe.make() as env, recipe.make() as twin:
            if not isinstance(env.action_space, gymnasium.spaces.Discrete):
                raise InputError(f"its actions are {env.action_space}, which is not discrete")
            binning = bin_space(env.observation_space, self.bins, self.low, self.high)
            states, actions = lay_out(env, binning, self.bins, self.axes), int(env.action_space.n)
            unchanged, together = is_unchanged(env), can_play_together(env, recipe.entry_point)
            (table, start), (twin_table, _) = table_of(env), table_of(twin)
        environment = Environment(recipe, binning, states, actions, together)
        if self.policy == "q_learning" and len(states) * actions > MAX_Q_ENTRIES:
            raise InputError(f"its Q table would have more than {MAX_Q_ENTRIES:,} entries")

        # Workers make their own copies and step any episodes in any order: all must agree.
        random = Policy(np.zeros(len(states), int), 1.0, actions)
        draws = episode_draws(0, 0, 0, PROBE_EPISODES, environment.steps(PROBE_STEPS))
        episodes, backward = (
            environment.play(random, d, PROBE_STEPS) for d in (draws, draws[::-1])
        )
        repeats = all(map(np.array_equal, episodes, (part[::-1] for part in backward)))
        if not (repeats and same_tables(table, twin_table)):
            raise InputError("its episodes depend on more than the seed that reset() is given")
        return GymnasiumTask(self, environment, states, table, start, needs_audit=not unchanged)


@dataclass(eq=False)
class GymnasiumTask(Task):
    """An environment that has been made and checked, and its policy."""

    settings: Gymnasium
    environment: Environment
    states: States
    table: TransitionTable | None
    start: Floats | None
    needs_audit: bool  # the user's code has a part in the steps, and may depart from the table
    policy_table: PolicyTable | None = None  # if the user gave one

    @cached_property
    def policy(self) -> Policy:
        settings = self.settings
        if settings.policy == "random":
            return Policy(np.zeros(len(self.states), np.int32), 1.0, self.environment.actions)
        table = self.policy_table or PolicyTable(
            self.environment.train(settings.q_learning or QLearning()), stochastic=False
        )
        return Policy.of(table, settings.epsilon)

    def check(self, episode_length: int) -> None:
        # How long a trained policy's episodes are is known only in `process`.
        if self.start is None and self.settings.policy != "q_learning":
            count = self.settings.reference_episodes
            check_reference(self.environment, self.policy, episode_length, count)

    def process(self, episode_length: int) -> Process:
        count, steps = self.settings.reference_episodes, self.environment.steps(episode_length)
        table, start = self._audited(episode_length)
        if table is None or start is None:
            check_reference(self.environment, self.policy, episode_length, count)
            return SteppedProcess(self.environment, self.policy, table, episode_length, count)
        count = min(count or FIRST_EPISODES, MAX_REFERENCE_STEPS // episode_length)
        return TableProcess(self.states, table, start, episode_length, steps, count)

    def _audited(self, episode_length: int) -> tuple[TransitionTable | None, Floats | None]:
        """The table under the policy, and the start, unless real episodes contradict them."""
        table, start = self.table and self.table.under(self.policy), self.start
        if table is None or not self.needs_audit:
            return table, start
        audit = Audit(len(self.states), self.environment.steps(episode_length))
        for episodes in trial_episodes(
            self.environment, self.policy, episode_length, AUDIT_EPISODES, AUDIT_STEPS
        ):
            audit.add(episodes)
        if not audit.allows_table(table):
            return None, None
        return table, start if start is not None and audit.allows_start(start) else None
