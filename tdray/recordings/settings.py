"""The `[maps]` section."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from tdray.core.settings import Settings


class MapSettings(Settings):
    """How frames are cleaned, and how maps and chains are made of them."""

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
