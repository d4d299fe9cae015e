"""What a summary says of each epoch, and of the cells that were matched or left out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from tdray.recordings.selection.roster import REASONS, left_out_text

Row: TypeAlias = Mapping[str, Any]

NOTABLE_SHARE = 0.05
MAX_NAMED = 5
BY_ROW = (
    "That is right only if the rows are the same cells in every epoch; if not, set `registration`."
)


def some(names: Sequence[str]) -> str:
    """Return the first few of `names`, and how many follow."""
    more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return ", ".join(names[:MAX_NAMED]) + more


def epoch_line(row: Row) -> str:
    """Return a row of `epochs` in words."""
    imaged = row["samples"] is not None
    cells = f"imaged cells ({row['unit']})" if imaged else "cells"
    line = (
        f"{row['recording']}, {row['epoch']}: {row['cells']:,} {cells}, "
        f"{row['kept_time']:,.0f} of {row['duration']:,.0f} s kept, "
        f"{row['coverage']:.0%} of the arena covered"
    )
    if row["missing_cells"]:
        line += f"; {row['missing_cells']:,} more not found in this epoch"
    if imaged:
        share = row["frames_unimaged"] / (row["frames_unimaged"] + row["data_points"])
        problem = "of the tracked frames were not imaged"
    else:
        spikes = sum(count for column, count in row.items() if column.startswith("spikes_"))
        share = row["spikes_untracked"] / max(1, spikes - row["spikes_outside_window"])
        problem = "of the spikes fall in no frame"
    if share > NOTABLE_SHARE:
        line += f"; {share:.0%} {problem} (do the clocks agree?)"
    return line


def cell_lines(recordings: Sequence[Row]) -> Iterator[str]:
    """Yield what rows of `recordings` say of cells that were left out, or matched by their rows."""
    counts = {reason: sum(row[f"cells_{reason}"] for row in recordings) for reason in REASONS}
    if any(counts.values()):
        yield f"Cells left out: {left_out_text(counts)}. The table `recordings` lists them."
    if by_row := [row["recording"] for row in recordings if row["matched_by"] == "row number"]:
        yield f"Imaged cells were matched by their row numbers in {some(by_row)}. {BY_ROW}"
