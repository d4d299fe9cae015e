"""The sections that follow a sweep's own: plateaus, the parts of the curves, and spectra."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tdray.experiments.sweep.report.theory.overlay import Predictions
from tdray.experiments.sweep.report.theory.parts import part_blocks, plateau_blocks
from tdray.experiments.sweep.report.theory.spectrum import spectrum_blocks
from tdray.report.parts import Section

if TYPE_CHECKING:
    from tdray.results.reader import Results


def theory_sections(results: "Results") -> Iterator[Section]:
    if "plateaus" not in results.tables:
        return
    yield Section("Predicted plateaus", plateau_blocks(results))
    if parts := list(part_blocks(results, Predictions(results))):
        yield Section("Floor, transient and noise", parts)
    if spectra := list(spectrum_blocks(results)):
        yield Section("Spectrum and alignment", spectra)
