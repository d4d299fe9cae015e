"""The `[td]` and `[compare]` sections of a comparison."""

from typing import Literal, TypeAlias

from pydantic import Field

from tdray.core.settings import Settings, optional
from tdray.tasks.base import TaskSettings

PolicyName: TypeAlias = Literal["random", "pre", "post"]
EPOCHS = ("pre", "post")
POLICIES: tuple[PolicyName, ...] = ("post", "pre", "random")  # the first is the declared one


class Learning(Settings):
    """The `[td]` section. Each update reads one episode."""

    discount: float = Field(default=TaskSettings.default_discount, ge=0, lt=1)
    episode_length: int = Field(default=TaskSettings.default_episode_length, ge=1, le=10_000)
    updates: int = Field(default=200, ge=1, le=100_000)
    learning_rate: float = Field(default=1.0, gt=0, le=1e30)  # the thesis's protocol only


class Controls(Settings):
    """The `[compare]` section."""

    draws: int = Field(default=199, ge=19, le=99_999)  # fewer could never reach p = 0.05
    secondary_draws: int = Field(default=39, ge=19, le=99_999)
    shams: int = Field(default=19, ge=0, le=999)
    sham_distance: float = Field(default=20.0, gt=0)  # cm from every reward
    stop_distance: float = Field(default=4.0, ge=0)  # cm: a second with less headway is a stop
    rate_scale: float | None = Field(default=None, gt=0, le=1e6)  # the thesis's protocol only
    # Seconds in which the calcium indicator decays by e; 0 for none. It is measured by default.
    decay: float | None = optional(ge=0, le=10)
    seed: int = Field(default=0, ge=0, lt=2**32)
