"""The report of a comparison. The page opens with the answer; this is the evidence for it."""

from collections.abc import Iterator

from tdray.experiments.compare.report import controlled, thesis
from tdray.experiments.maps.report import map_sections
from tdray.experiments.maps.report.selection import Recordings, listed
from tdray.report.parts import DataTable, Notice, Section, counted
from tdray.results.reader import Results


def sections(results: Results) -> Iterator[Section]:
    """Yield the sections on the latest job's recordings, though the folder may hold others."""
    recordings = listed(results)
    left = recordings.table(
        "select recording, animal, status, reason from comparisons where status != 'ok'"
    )
    if len(left):
        notice = Notice(f"No result below includes {counted(len(left), 'recording')}.")
        yield Section("Left out", [notice, DataTable(left, "Which, and why.")])

    if contrasts := recordings.grid(
        """select recording, pre_epoch as pre, post_epoch as post from comparisons
        where (pre_epoch, post_epoch) != ('pre', 'post')""",
        "The epochs that are compared, which the comparison's figures call pre and post.",
    ):
        yield Section("The contrast", contrasts)
    names = recordings.table("from comparisons where status = 'ok'")["recording"].to_pylist()
    for protocol, module in {"controlled": controlled, "thesis": thesis}.items():
        if names and protocol in results.job["protocol"]:
            yield from module.sections(Recordings(results, names))
    yield from map_sections(recordings)
