"""The report of `kind = "evolve"`."""

from collections.abc import Iterator

from tdray.experiments.evolve.report import fields, grid_cells, learning, overview
from tdray.experiments.evolve.report.condition import Condition, conditions
from tdray.report.parts import Block, Notice, Section
from tdray.results.reader import Results

IN_FULL = 3  # conditions


def sections(results: Results) -> Iterator[Section]:
    every = conditions(results)
    if not every:
        yield Section("Evolutions", [Notice("No evolution has finished yet.")])
        return
    yield Section("Scores", overview.scores(results, every))
    if any(condition.shift for condition in every):
        yield Section("Movement toward rewards", overview.shifts(every))
    if len(every) > IN_FULL:
        note = (
            f"The tables hold all {len(every):,} conditions. Three follow in full: those with the "
            "largest, the middle and the smallest shift."
        )
        yield Section("Single conditions", [note])
    for condition in _shown(every):
        yield Section(condition.title if len(every) > 1 else "The evolution", _in_full(condition))


def _shown(every: list[Condition]) -> list[Condition]:
    if len(every) <= IN_FULL:
        return every
    ranked = sorted(every, key=lambda condition: -(condition.shift or {"shift": 0})["shift"])
    return [ranked[0], ranked[len(ranked) // 2], ranked[-1]]


def _in_full(condition: Condition) -> Iterator[Block]:
    yield from fields.blocks(condition)
    yield from grid_cells.blocks(condition)
    yield from learning.blocks(condition)
