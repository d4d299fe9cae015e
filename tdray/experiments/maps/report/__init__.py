"""The report of a maps job: what each epoch holds, the measures, and the paths and maps."""

from collections.abc import Iterator

from tdray.experiments.maps.report.measures import measure_sections
from tdray.experiments.maps.report.recordings import epoch_blocks, recording_blocks
from tdray.experiments.maps.report.selection import Recordings, listed
from tdray.report.parts import Section
from tdray.report.queries import arrays
from tdray.results.reader import Results


def sections(results: Results) -> Iterator[Section]:
    """Yield the sections on every recording in the folder, those of the latest job first."""
    stored = arrays(results, "select recording from recordings order by all")["recording"]
    return map_sections(Recordings(results, list(dict.fromkeys([*listed(results).names, *stored]))))


def map_sections(recordings: Recordings) -> Iterator[Section]:
    """Yield what each epoch holds, its cells' measures, and then the paths and the maps."""
    yield Section("Epochs", epoch_blocks(recordings))
    yield from measure_sections(recordings)
    yield Section("Paths and rate maps", recording_blocks(recordings))
