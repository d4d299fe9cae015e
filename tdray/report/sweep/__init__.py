"""The report of a sweep."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tdray.report import theory
from tdray.report.parts import Section
from tdray.report.sweep.conditions import read_conditions
from tdray.report.sweep.curves import curve_blocks
from tdray.report.sweep.learners import learner_blocks
from tdray.report.sweep.scaling import scaling_blocks
from tdray.report.sweep.values import value_blocks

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
    yield from theory.sections(results)
