"""The `[maps]` section."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from tdray.core.settings import Settings, optional


class MapSettings(Settings):
    """How frames are cleaned, which cells count, and how maps and chains are made of them."""

    sigma: PositiveFloat = 3.0  # cm, eq. 2.6
    min_speed: NonNegativeFloat = 3.0  # cm/s; 0 keeps every frame
    speed_window: NonNegativeFloat = 0.25  # s; 0 measures speed from frame to frame
    min_time: NonNegativeFloat = 0.1  # kernel-weighted seconds near a valid bin
    max_speed: PositiveFloat = 300.0  # cm/s; a faster step is a jump of the tracker
    max_gap: PositiveFloat = 0.25  # s, and at least three frames; a longer interval is a gap
    max_frozen: PositiveFloat = 4.0  # s at exactly one position
    max_outside: float = Field(default=0.1, ge=0, le=1)  # share of tracked frames off the arena
    estimator: Literal["crossings", "triweight"] = "crossings"
    chain_sigma: float = Field(default=2.0, ge=0.5, le=10)  # bins, eq. 2.8
    min_rate: float | None = optional()  # a cell's mean while running, in Hz or the activity's unit
    max_rate: float | None = optional()
    min_reliability: float | None = optional(ge=-1, le=1)

    @model_validator(mode="after")
    def _check_rates(self) -> Self:
        if (
            self.min_rate is not None
            and self.max_rate is not None
            and self.min_rate > self.max_rate
        ):
            raise ValueError("min_rate is above max_rate")
        return self
