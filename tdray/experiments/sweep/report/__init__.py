"""The report of a sweep."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tdray.experiments.sweep.report.conditions import read_conditions
from tdray.experiments.sweep.report.curves import curve_blocks
from tdray.experiments.sweep.report.learners import learner_blocks
from tdray.experiments.sweep.report.scaling import scaling_blocks
from tdray.experiments.sweep.report.theory.sections import theory_sections
from tdray.experiments.sweep.report.values import value_blocks
from tdray.report.parts import Section

if TYPE_CHECKING:
    from tdray.results.reader import Results


def sections(results: "Results") -> Iterator[Section]:
    conditions = read_conditions(results) if "learners" in results.tables else None
    if not conditions:
        yield Section("Learners", ["No learner has finished yet."])
        return
    yield Section("Learners", learner_blocks(results, conditions))
    yield Section("Learning curves", curve_blocks(results, conditions))
    yield Section("Scaling of the plateau", scaling_blocks(results, conditions))
    yield Section("Value functions", value_blocks(results, conditions))
    yield from theory_sections(results)
