"""A walk along a line that ends at either side, as in Sutton and Barto's examples."""

from typing import Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from tdray.core.errors import InputError
from tdray.tasks.arena import Arena
from tdray.tasks.base import TaskSettings
from tdray.tasks.chain import Chain
from tdray.tasks.user_chain import checked_chain

MAX_MOVES = 20_000_000


class RandomWalk(TaskSettings):
    """The `[task]` section of a walk on states 1 to `states`. The two beyond them are terminal."""

    default_discount = 1.0
    default_episode_length = 1000

    type: Literal["random_walk"] = "random_walk"
    states: int = Field(default=19, ge=1)
    jump: int = Field(default=1, ge=1)  # a step goes from 1 to this far, to either side
    rewards: tuple[float, float] = (-1.0, 1.0)  # for leaving on the left, and on the right
    right: float = Field(default=0.5, ge=0, le=1)  # the chance of going right
    reward_sd: float = Field(default=0.0, ge=0)

    def build(self, arena: Arena | None) -> Chain:
        self._refuse(arena)
        if 2 * self.jump * self.states > MAX_MOVES:
            raise InputError(f"task: 2 x jump x states is past the limit of {MAX_MOVES:,} moves")
        size, live = self.states + 2, np.arange(1, self.states + 1)
        steps = np.r_[-self.jump : 0, 1 : self.jump + 1]
        chances = np.tile(np.where(steps > 0, self.right, 1 - self.right) / self.jump, len(live))
        moves = live.repeat(len(steps)), (live[:, None] + steps).clip(0, size - 1).ravel()
        exits = np.tile(live, 2), np.repeat([0, size - 1], len(live))
        arrays = {
            "transitions": sparse.csr_array((chances, moves), shape=(size, size)),
            "rewards": sparse.csr_array((np.repeat(self.rewards, len(live)), exits), (size, size)),
            "start": np.arange(size) == (self.states + 1) // 2,
            "terminal": ~np.isin(np.arange(size), live),
            "reward_sd": np.array(self.reward_sd),
        }
        return checked_chain(arrays, "task")
