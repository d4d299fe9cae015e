"""Successor features: place fields as predictions of where the policy leads."""

from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt
from scipy import sparse
from scipy.sparse.linalg import splu

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.features.base import FeatureSettings, check_size
from tdray.tasks.base import Task
from tdray.tasks.chain import Chain
from tdray.tasks.phases import ever_live, tasks_of
from tdray.tasks.states import States

_NEEDS = "features.type: successor features need a chain, a gridworld or a recording as the task"


class Successor(FeatureSettings):
    """The `[features]` section of columns of (I - discount P)^-1.

    Feature j of a state is the expected discounted number of visits from there to state j.
    """

    type: Literal["successor"] = "successor"
    discount: float = Field(default=0.9, ge=0, lt=1)
    count: PositiveInt | None = None  # of states j, drawn at random; None for all
    seed: int = Field(default=0, ge=0)

    def matrix(self, states: States) -> Floats:
        raise InputError(_NEEDS)

    def build(self, task: Task, whole: bool = True) -> Floats:
        if not isinstance(first := tasks_of(task)[0], Chain):
            raise InputError(_NEEDS)
        goals, size = np.flatnonzero(ever_live(task)), len(task.states)
        if self.count is not None:
            if self.count > len(goals):
                raise InputError(f"features.count: the task has only {len(goals):,} states")
            goals = np.sort(np.random.default_rng(self.seed).choice(goals, self.count, False))
        check_size(size, len(goals), "features.count")
        visited = np.zeros((size, len(goals)))
        visited[goals, np.arange(len(goals))] = 1
        operator = sparse.csc_array(sparse.eye_array(size) - self.discount * first.continuing)
        return np.ascontiguousarray(splu(operator).solve(visited))
