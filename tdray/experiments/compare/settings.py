"""The keys of a comparison's job file."""

from typing import Literal, Self

from pydantic import Field, model_validator

from tdray.analysis.remapping.settings import Controls, Learning
from tdray.core.settings import Axis
from tdray.experiments.maps.experiment import MapsJob
from tdray.td.grid import Seeds


class CompareSettings(MapsJob):
    """The keys of a maps job, and those of the comparison."""

    kind: Literal["compare"] = "compare"  # type: ignore[assignment]
    protocol: Axis[Literal["controlled", "thesis"]] = ["controlled"]
    seeds: Seeds = Field(list(range(5)), max_length=1000)  # of the thesis's protocol
    td: Learning = Learning()
    compare: Controls = Controls()

    @model_validator(mode="after")
    def _check_recordings(self) -> Self:
        for recording in self.recording:
            (first, last), name = recording.compared, recording.name
            if first == last:
                lacking = "a second epoch" if recording.epochs else "`post`"
                raise ValueError(f"recording {name!r} needs {lacking} to be compared")
            if not recording.rewards_of(last):
                raise ValueError(f"recording {name!r} needs `rewards` in {last} to be compared")
        unnamed = [recording.name for recording in self.recording if not recording.animal]
        if 0 < len(unnamed) < len(self.recording):
            raise ValueError(
                f"recording {unnamed[0]!r} needs an `animal`, as others have one; it would count "
                "as one more animal"
            )
        spellings: dict[str, str] = {}
        for animal in filter(None, (recording.animal for recording in self.recording)):
            first = spellings.setdefault("".join(animal.casefold().split()), animal)
            if first != animal:
                raise ValueError(
                    f"the animals {first!r} and {animal!r} differ only in case or spaces; spell "
                    "one animal one way, or it would count twice"
                )
        return self
