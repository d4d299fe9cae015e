"""The report of a comparison. The page opens with the answer; this is the evidence for it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tdray.experiments.compare.report import controlled, thesis
from tdray.experiments.maps.report import epochs_section, recordings_section
from tdray.report.parts import Grid, Notice, Section, counted

if TYPE_CHECKING:
    from tdray.results.reader import Results


def sections(results: "Results") -> Iterator[Section]:
    listed = [recording["name"] for recording in results.job["recording"]]
    own = """from comparisons where list_contains($listed, recording) and status {} 'ok'
        order by list_position($listed, recording)"""
    left_out = results.sql(
        f"select recording, animal, status, reason {own.format('!=')}", {"listed": listed}
    )
    if len(left_out):
        notice = Notice(f"No result below includes {counted(len(left_out), 'recording')}.")
        yield Section("Left out", [notice, Grid(left_out, "Which, and why.")])

    compared = results.sql(f"select recording {own.format('=')}", {"listed": listed})
    if names := compared["recording"].to_pylist():
        if "controlled" in results.job["protocol"]:
            yield from controlled.sections(results, names)
        if "thesis" in results.job["protocol"]:
            yield from thesis.sections(results, names)
    yield epochs_section(results)
    yield recordings_section(results)
