"""Which parts of the theory a sweep gets, and in what pieces."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeVar, get_args

from tdray.core.errors import InputError
from tdray.core.settings import Settings
from tdray.experiments.sweep.predictions.problem import Problem
from tdray.experiments.sweep.predictions.work import Part, Piece
from tdray.td.grid import TDSetting
from tdray.theory.cost import Cost

T = TypeVar("T")
Model = Literal["mean", "gaussian", "exact"]
PlateauMethod = Literal["floor", "small_rate", "exact"]
METHODS: tuple[str, ...] = get_args(PlateauMethod)

FREE_SECONDS = 3.0  # the theory's allowance, in core-seconds, beside the smallest sweep
SHARE_OF_SWEEP = 0.25
PIECE_SECONDS = 10.0
PIECE_ENTRIES = 2**20  # of all its learners' states
ROW_SECONDS = 1e-6
FLOOR = Part("plateau", "floor")
OPTIONAL = (  # most wanted first
    Part("plateau", "small_rate"),
    Part("models", "mean"),
    Part("spectrum"),
    Part("plateau", "exact"),
    Part("models", "exact"),
    Part("models", "gaussian"),
)


class TheorySettings(Settings):
    """The `[theory]` section. An empty one asks for all that is within the limits."""

    models: list[Model] | None = None
    plateau: PlateauMethod | None = None
    spectrum: bool | None = None

    def asks_for(self, part: Part) -> bool | None:
        """None leaves it to the cost."""
        if part.key == "models":
            return None if self.models is None else part.value in self.models
        if part.key == "spectrum":
            return self.spectrum
        if self.plateau is None:
            return None
        return METHODS.index(part.value) <= METHODS.index(self.plateau)


def _groups(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


class Case(NamedTuple):
    """A problem at one discount, so with one A."""

    problem: Problem
    points: list[TDSetting]
    cost: Cost

    def seconds(self, piece: Piece) -> float:
        """Without the noise, which is set up once for all pieces."""
        (key, value), points, cost = piece.part, piece.points, self.cost
        if key == "spectrum":
            return cost.spectrum + len(points) * (cost.size + 100) * ROW_SECONDS
        if key == "models":
            learners = {(p.learning_rate, p.decay, value == "mean" or p.batch_size) for p in points}
            seconds = cost.curves(value, len(learners), max(p.updates for p in points))
            return seconds + 100 * len(points) * ROW_SECONDS
        if value == "exact":
            return cost.stability + 100 * len(points) * ROW_SECONDS
        return cost.small_rate if value == "small_rate" else 0.0

    def pieces(self, part: Part) -> Iterator[Piece]:
        """Set by the grid alone, since curves that are solved together share their strides."""
        points = self.points
        if part.key == "spectrum":
            yield Piece(part, [same[0] for same in _groups(points, lambda p: p.learning_rate)])
        elif part == Part("plateau", "exact"):
            yield from (Piece(part, same) for same in _groups(points, lambda p: p.batch_size))
        elif part.key == "plateau":
            yield Piece(part, points)
        else:
            entries = self.cost.size ** (1 if part.value == "mean" else 2) * len(points)
            seconds = min(self.seconds(Piece(part, points)), 1e9)
            longest = max(PIECE_SECONDS, 2 * self.cost.build(part.noise))
            count = max(1, seconds / longest, entries / PIECE_ENTRIES, len(points) / 1000)
            width = math.ceil(len(points) / count)
            for first in range(0, len(points), width):
                yield Piece(part, points[first : first + width])


class Plan(NamedTuple):
    cases: list[Case]
    parts: dict[str, list[Part]]  # by feature set
    notes: list[str]


def _duration(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds < 100 else (seconds / 60, "min")
    return f"about {float(f'{max(value, 1):.1g}'):,.0f} {unit} of one core"


def _request(part: Part) -> str:
    values = {"models": f'["{part.value}"]', "plateau": f'"{part.value}"', "spectrum": "true"}
    return f"{part.key} = {values[part.key]}"


def _extra_seconds(cases: list[Case], part: Part, chosen: list[Part]) -> float:
    if not all(case.cost.has_floor for case in cases):
        return math.inf
    seconds = sum(case.seconds(piece) for case in cases for piece in case.pieces(part))
    if all(part.noise != other.noise for other in chosen):
        seconds += sum(case.cost.build(part.noise) for case in cases)
    if part == Part("plateau", "exact") and OPTIONAL[0] not in chosen:
        seconds += sum(case.cost.small_rate for case in cases)
    return seconds


def plan(
    settings: TheorySettings | None, problems: Sequence[Problem], sweep_seconds: float
) -> Plan:
    """Everything asked for, and then whatever fits in the allowance."""
    cases = []
    for problem in problems:
        cost = Cost.of(problem.process, problem.features)
        cases += [
            Case(problem, same, cost) for same in _groups(problem.points, lambda p: p.discount)
        ]
    sets = _groups(cases, lambda case: case.problem.feature_set)
    everything = settings is not None and settings == TheorySettings()
    allowance = math.inf if everything else FREE_SECONDS + SHARE_OF_SWEEP * sweep_seconds
    asks_for = (settings or TheorySettings()).asks_for

    parts: dict[str, list[Part]] = {group[0].problem.feature_set: [] for group in sets}
    left_out: dict[str, list[str]] = defaultdict(list)
    wanted = [(a, p) for a in (True, None) for p in OPTIONAL if asks_for(p) is a]
    for asked, part in [(None, FLOOR), *wanted]:
        for (name, chosen), group in zip(parts.items(), sets, strict=True):
            seconds = _extra_seconds(group, part, chosen)
            if asked and math.isinf(seconds):
                raise InputError(
                    f"theory.{part.key}: features {name!r} are past the size limit for the {part} "
                    f"({group[0].cost.size:,} features on {group[0].cost.states:,} states)"
                )
            if math.isinf(seconds):
                left_out[name].append(f"{part} (past the size limit)")
            elif asked or part == FLOOR or seconds <= allowance:
                chosen.append(part)
                allowance -= 0 if asked else seconds
            else:
                left_out[name].append(f"{part} ({_request(part)}, {_duration(seconds)})")
    notes = [
        f"Theory left out for {name!r}: {'; '.join(missing)}." for name, missing in left_out.items()
    ]
    if any("of one core" in item for missing in left_out.values() for item in missing):
        notes[-1] += " Ask for them in a [theory] section."
    return Plan(cases, parts, notes)
