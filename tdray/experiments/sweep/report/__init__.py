"""The report of a sweep."""

from collections.abc import Iterator

from tdray.experiments.sweep.conditions import read_conditions
from tdray.experiments.sweep.report.curves import curve_blocks
from tdray.experiments.sweep.report.learners import learner_blocks
from tdray.experiments.sweep.report.phases import phase_blocks
from tdray.experiments.sweep.report.scaling import scaling_blocks
from tdray.experiments.sweep.report.theory.parts import part_blocks, plateau_blocks
from tdray.experiments.sweep.report.theory.spectrum import spectrum_blocks
from tdray.experiments.sweep.report.values import value_blocks
from tdray.report.parts import Section
from tdray.results.reader import Results


def sections(results: Results) -> Iterator[Section]:
    """Yield the sections on the learners, and then those on the theory."""
    if not (conditions := read_conditions(results)):
        yield Section("Learners", ["No learner has finished yet."])
        return
    yield Section("Learners", learner_blocks(results, conditions))
    if phases := list(phase_blocks(results, conditions)):
        yield Section("Phases", phases)
    yield Section("Learning curves", curve_blocks(results, conditions))
    yield Section("Scaling of the plateau", scaling_blocks(results, conditions))
    yield Section("Value functions", value_blocks(results, conditions))
    if "plateaus" in results.tables:
        yield Section("Predicted plateaus", plateau_blocks(results, conditions))
    if parts := list(part_blocks(results, conditions)):
        yield Section("Floor, transient and noise", parts)
    if spectra := list(spectrum_blocks(results)):
        yield Section("Spectrum and alignment", spectra)
