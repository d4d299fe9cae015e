"""The `[measures]` section."""

from pydantic import Field, NonNegativeFloat

from tdray.core.settings import Settings


class MeasureSettings(Settings):
    """How cells are tested for spatial tuning, and what counts as a field."""

    shifts: int = Field(default=1000, ge=20, le=10_000)  # of the circular-shift test
    field_threshold: float = Field(default=0.3, gt=0, lt=1)  # from a map's floor to its peak
    field_width: NonNegativeFloat = 10.0  # cm: the least diameter, or on a track the least length
    # These two are of spikes only: imaged activity has no zero and no unit.
    field_rate: NonNegativeFloat = 1.0  # Hz: the least peak of a cell with fields
    field_information: NonNegativeFloat = 0.2  # and its least bits per spike
