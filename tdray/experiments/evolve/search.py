"""The `[search]` section."""

from pkgutil import resolve_name
from typing import Any, Literal, Self, TypeAlias, get_args

from pydantic import PositiveFloat, field_validator, model_validator

from tdray.core.settings import Axis, suggest
from tdray.search.base import METHODS, Method, Tuning

Control: TypeAlias = Literal["random_scores", "shifted_rewards", "random_search"]
Score: TypeAlias = Literal["final", "area", "plateau", "random"]

CONTROLS: tuple[Control, ...] = get_args(Control)
NO_CONTROL = "none"


class Search(Tuning):
    """What evolves, by which method and score, and with which controls."""

    method: str = "cross_entropy"
    score: Score = "final"
    evolve: Axis[str] | None = None
    spread: dict[str, PositiveFloat] = {}
    bounds: dict[str, tuple[float, float]] = {}
    match_power: bool | None = None
    controls: list[Control] = []

    @field_validator("method")
    @classmethod
    def _check_method(cls, name: str) -> str:
        if name not in METHODS:
            raise ValueError(f"unknown method {name!r}; {suggest(name, METHODS)}")
        return name

    @field_validator("spread", mode="before")
    @classmethod
    def _number_is_of_centres(cls, given: Any) -> Any:
        return {"centres": given} if isinstance(given, int | float) else given

    @field_validator("controls", mode="before")
    @classmethod
    def _all_or_none(cls, given: Any) -> Any:
        if isinstance(given, bool):
            return list(CONTROLS) if given else []
        return [given] if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, (low, high) in self.bounds.items():
            if low >= high:
                raise ValueError(f"bounds.{name} should be [low, high], not [{low:g}, {high:g}]")
            if name in ("widths", "amplitudes") and low <= 0:
                raise ValueError(f"bounds.{name} should be above 0")
        if self.match_power is False and {"widths", "amplitudes"} & set(self.evolve or ()):
            raise ValueError(
                "match_power cannot be false when widths or amplitudes evolve: "
                "they would only raise the learning rate"
            )
        return self

    @property
    def method_class(self) -> type[Method]:
        """The class that `method` names."""
        method: type[Method] = resolve_name(METHODS[self.method])
        return method

    def under(self, control: str) -> Self:
        """Return the search that a control runs, or with `NO_CONTROL` this one."""
        changes: dict[str, object] = {"controls": []}
        if control == "random_search":
            changes |= {"method": "random", "population": self.method_class.evaluations(self)}
        return self.model_copy(update=changes)
