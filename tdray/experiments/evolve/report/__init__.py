"""The report of `kind = "evolve"`."""

from collections.abc import Iterator
from itertools import chain

from tdray.experiments.evolve.report import fields, grid_cells, learning, overview
from tdray.experiments.evolve.report.condition import read_conditions
from tdray.report.conditions import spread
from tdray.report.parts import Notice, Section
from tdray.results.reader import Results

IN_FULL = 3  # conditions


def sections(results: Results) -> Iterator[Section]:
    """Yield the sections on all conditions together, and then on a few in full."""
    conditions, every = read_conditions(results)
    if not every:
        yield Section("Evolutions", [Notice("No evolution has finished yet.")])
        return
    yield Section("Scores", overview.scores(results, conditions))
    if any(each.shift for each in every):
        yield Section("Movement toward rewards", overview.shifts(conditions, every))
    if len(every) > IN_FULL:
        note = (
            f"The tables hold all {len(every):,} conditions. Three follow in full: those with the "
            "largest, the middle and the smallest shift."
        )
        yield Section("Single conditions", [note])
        every.sort(key=lambda each: -(each.shift or {"shift": 0})["shift"])
    for each in spread(every, IN_FULL):
        blocks = chain(fields.blocks(each), grid_cells.blocks(each), learning.blocks(each))
        yield Section(conditions.describe(each.settings) or "The evolution", blocks)
