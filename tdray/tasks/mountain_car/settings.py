"""The `[task]` section of MountainCar."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from tdray.core.inputs import Input
from tdray.tasks.arena import Arena
from tdray.tasks.base import TaskSettings
from tdray.tasks.mountain_car.greedy import ACTIONS, POSITIONS, VELOCITIES, MountainCarTask
from tdray.tasks.mountain_car.q_learning import QLearning
from tdray.tasks.q_table import TableKind, read_policy_table


class MountainCar(TaskSettings):
    """The `[task]` section of the thesis's MountainCar."""

    default_discount: ClassVar[float] = 0.99

    type: Literal["mountain_car"] = "mountain_car"
    policy: Input | None = None
    policy_table: TableKind | None = None
    q_learning: QLearning | None = None
    reference_episodes: int | None = Field(None, ge=2, le=10_000_000)  # of a stochastic policy

    @model_validator(mode="after")
    def _one_policy(self) -> Self:
        if self.policy is not None and self.q_learning is not None:
            raise ValueError("q_learning trains a policy, so leave out one of it and policy")
        if self.policy is None and (self.policy_table or self.reference_episodes):
            raise ValueError("policy_table and reference_episodes need a policy")
        return self

    def build(self, arena: Arena | None) -> MountainCarTask:
        self._refuse(arena)
        if self.policy is None:
            return MountainCarTask(self.q_learning or QLearning())
        table = read_policy_table(self.policy, (POSITIONS, VELOCITIES, ACTIONS), self.policy_table)
        if not table.stochastic:
            return MountainCarTask(table.entries)
        # Gymnasium, which this needs, is slow to import.
        from tdray.tasks.mountain_car.stochastic import StochasticCarTask

        return StochasticCarTask(table, self.reference_episodes)
