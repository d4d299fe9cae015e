"""Which parts of the theory a sweep gets, and in what pieces."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple, get_args

from tdray.core.arrays import Matrix
from tdray.core.errors import InputError
from tdray.core.settings import Settings
from tdray.experiments.sweep.predictions.work import Piece
from tdray.tasks.base import Process
from tdray.td.grid import UPDATE_KEYS, TDSetting, grouped
from tdray.theory.cost import noise_seconds, part_seconds
from tdray.theory.parts import EXACT_PLATEAU, MEAN, PARTS, SPECTRUM, Part, Sizes

PlateauMethod = Literal["floor", "small_rate", "exact"]
METHODS: tuple[str, ...] = get_args(PlateauMethod)

MOST_NOTES = 6
PIECE_SECONDS = 10.0
PIECE_ENTRIES = 2**20  # of all its learners' states


class TheorySettings(Settings):
    """The `[theory]` section. An empty one asks for all that is within the limits."""

    models: list[Literal["mean", "gaussian", "exact"]] | None = None
    plateau: PlateauMethod | None = None
    spectrum: bool | None = None

    def asks_for(self, part: Part) -> bool | None:
        """Return whether the section asks for the part, or None if it does not say."""
        if part.key == "models":
            return None if self.models is None else part.value in self.models
        if part == SPECTRUM:
            return self.spectrum
        if self.plateau is None:
            return None
        return METHODS.index(part.value) <= METHODS.index(self.plateau)


class PointGroup(NamedTuple):
    """Points of one feature set that agree in the `UPDATE_KEYS`, and the parts that they get."""

    feature_set: str
    points: list[TDSetting]
    sizes: Sizes
    parts: list[Part]

    def seconds(self, piece: Piece) -> float:
        """Return an estimate without the noise, which is set up once for all pieces."""
        updates = max(point.updates for point in piece.points)
        return part_seconds(self.sizes, piece.part, len(piece.points), updates)

    def pieces(self, part: Part) -> Iterator[Piece]:
        """Yield pieces set by the grid alone: curves that are solved together share strides."""
        points = self.points
        if part == SPECTRUM:
            yield Piece(part, [same[0] for same in grouped(points, "learning_rate")])
        elif part == EXACT_PLATEAU:
            yield from (Piece(part, same) for same in grouped(points, "batch_size"))
        elif part.key == "plateau":
            yield Piece(part, points)
        else:
            entries = self.sizes.features ** (1 if part == MEAN else 2) * len(points)
            longest = max(PIECE_SECONDS, 2 * noise_seconds(self.sizes, part.noise))
            shares = self.seconds(Piece(part, points)) / longest, entries / PIECE_ENTRIES
            width = math.ceil(len(points) / max(1, *shares, len(points) / 1000))
            for first in range(0, len(points), width):
                yield Piece(part, points[first : first + width])


def plan(
    settings: TheorySettings | None,
    processes: Mapping[int, Process],
    features: Mapping[str, Matrix],
    points: list[TDSetting],
) -> tuple[list[PointGroup], list[str]]:
    """Return groups with the parts asked for or due by default, and notes on the other parts."""
    everything, settings = settings == TheorySettings(), settings or TheorySettings()
    groups, unknown = [], defaultdict[str, dict[str, None]](dict)
    left_out = defaultdict[str, dict[Part, list[PointGroup]]](lambda: defaultdict(list))
    for name, same in itertools.product(features, grouped(points, *UPDATE_KEYS)):
        first, rule = same[0], same[0].learning_rule
        sizes = Sizes.of(processes[first.episode_length], features[name], first.trace)
        groups.append(group := PointGroup(name, same, sizes, []))
        where = repr(name) + f" at episode_length = {sizes.length}" * (len(processes) > 1)
        for part in PARTS:
            if (asked := settings.asks_for(part)) is False:
                continue
            if not part.holds_for(rule):
                unknown[str(rule)][str(part)] = None
            elif sizes.fits(part) and (asked or everything or sizes.by_default(part)):
                group.parts.append(part)
            elif asked:
                raise InputError(
                    f"theory.{part.key}: features {name!r} are past the size limit for the "
                    f"{part} ({sizes})"
                )
            else:
                left_out[where + " with traces or n steps" * bool(sizes.slots)][part].append(group)
    notes = [
        f"Theory left out for {where}: {'; '.join(itertools.starmap(_offer, parts.items()))}."
        for where, parts in left_out.items()
    ]
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"Theory is also left out in {len(notes) - MOST_NOTES:,} more cases."]
    notes += [f"No theory holds for {rule}: {', '.join(parts)}." for rule, parts in unknown.items()]
    return groups, notes


def _offer(part: Part, groups: list[PointGroup]) -> str:
    """The part, the key that asks for it, and its cost."""
    if not all(group.sizes.fits(part) for group in groups):
        return f"{part} (past the size limit)"
    seconds = sum(
        noise_seconds(group.sizes, part.noise) + sum(map(group.seconds, group.pieces(part)))
        for group in groups
    )
    time, unit = (seconds, "s") if seconds < 100 else (seconds / 60, "min")
    value = {"models": f'["{part.value}"]', "plateau": f'"{part.value}"', "spectrum": "true"}
    cost = f"about {float(f'{max(time, 1):.1g}'):,.0f} {unit} of one core"
    return f"{part} (theory.{part.key} = {value[part.key]}, {cost})"
