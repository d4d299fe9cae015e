"""The report of `kind = "agent"`."""

from collections.abc import Iterator
from itertools import chain

from tdray.experiments.agent.report import behaviour, fields, learning
from tdray.experiments.agent.report.cohort import Cohort
from tdray.experiments.agent.summary import read_conditions
from tdray.report.conditions import spread
from tdray.report.parts import Notice, Section
from tdray.results.reader import Results

IN_FULL = 3  # conditions


def sections(results: Results) -> Iterator[Section]:
    """Yield the section on all conditions together, and then those on a few in full."""
    conditions = read_conditions(results)
    if not len(conditions):
        yield Section("Agents", [Notice("No agent has finished yet.")])
        return
    yield Section("Learning", learning.blocks(results, conditions))
    rows = [row for row in conditions.table.to_pylist() if row["seeds"]]
    if len(rows) > IN_FULL:
        note = (
            f"The tables hold all {len(conditions):,} conditions. Three follow in full: those with "
            "the highest, the middle and the lowest reward a step at the end."
        )
        yield Section("Single conditions", [note])
        rows.sort(key=lambda row: -row["last_reward"] / row["last_steps"])
    for row in spread(rows, IN_FULL):
        cohort = Cohort(results, row)
        blocks = chain(behaviour.blocks(cohort), fields.blocks(cohort))
        yield Section(conditions.describe(row) or "The agents", blocks)
