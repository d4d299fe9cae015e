"""A recording's cells across its epochs, and those that are left out."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from tdray.core.errors import InputError
from tdray.geometry.base import Geometry
from tdray.recordings.frames import Frames, clean
from tdray.recordings.readers.cells import NOISE
from tdray.recordings.readers.epoch import check_cells
from tdray.recordings.readers.keys import ReadOptions
from tdray.recordings.recording import EmptyEpochError, Recording, cell_order
from tdray.recordings.selection.registration import Ids, Registration
from tdray.recordings.settings import MapSettings

REASONS = {  # why a cell is left out, and how a sentence says it
    "noise": "labelled as noise",
    "label": "by label",
    "unregistered": "not in the table of registered cells",
    "missing": "missing from an epoch",
    "rate": "by mean rate",
    "reliability": "by reliability",
}


def left_out_text(counts: Mapping[str, int | None]) -> str:
    """Return such as "3 labelled as noise, 1 by mean rate", from the counts by reason."""
    return ", ".join(f"{counts[k]:,} {words}" for k, words in REASONS.items() if counts.get(k))


@dataclass
class Roster:
    """Who is who. A cell that an epoch's `ids` lack is missing there, which is not silent."""

    ids: Ids
    matched_by: str | None  # "id", "row number" or "table"; None for a lone epoch
    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by name

    @classmethod
    def by_id(cls, epochs: Mapping[str, Recording]) -> Self:
        """Return the roster of epochs whose cells have one id in all.

        A file of spikes need not list a silent cell. A cell that was not imaged is missing.
        """
        names = cell_order(cell for recording in epochs.values() for cell in recording.cells)
        ids = {
            epoch: {cell: cell for cell in (cell_order(each.cells) if each.activity else names)}
            for epoch, each in epochs.items()
        }
        imaged = {epoch: each.activity for epoch, each in epochs.items() if each.activity}
        if len(imaged) < 2 or not all(_numbered(c) for each in imaged.values() for c in each.cells):
            return cls(ids, "id" if len(epochs) > 1 else None)
        listed = {
            e: frozenset(filter(_numbered, (*a.cells, *a.unchosen))) for e, a in imaged.items()
        }
        if len(set(listed.values())) > 1:
            sizes = " and ".join(f"{len(cells):,} in {epoch}" for epoch, cells in listed.items())
            raise InputError(
                f"the imaged cells have other numbers in each epoch ({sizes}), as if numbered "
                "afresh; set `registration` to the table of registered cells, or to "
                '{ format = "ids" } if a number means one cell in all epochs'
            )
        return cls(ids, "row number")

    @classmethod
    def by_table(cls, epochs: Mapping[str, Recording], ids: Ids) -> Self:
        """Return the roster that a table of registered cells gives."""
        roster = cls({e: {name: ids[e][name] for name in cell_order(ids[e])} for e in ids}, "table")
        for epoch, recording in epochs.items():
            for cell in cell_order(set(recording.cells) - set(ids[epoch].values())):
                noise = recording.labels.get(cell) == NOISE
                roster.left_out[f"{epoch}:{cell}"] = "noise" if noise else "unregistered"
        return roster

    @property
    def names(self) -> tuple[str, ...]:
        """Return the cells that count, in order."""
        return cell_order(name for own in self.ids.values() for name in own)

    def leave_out(self, names: Iterable[str], reason: str | None) -> None:
        """Take these cells out of every epoch. Without a `reason` they are not counted."""
        for name in names:
            found = [own.pop(name, None) for own in self.ids.values()]
            if reason and any(each is not None for each in found):
                self.left_out[name] = reason

    def choose_by_label(
        self, epochs: Mapping[str, Recording], wanted: Collection[str] | None, named: bool
    ) -> None:
        """Keep the cells with a `wanted` label in every epoch that labels its cells and has them.

        By default, that is any but "noise", unless the cells are `named` by the key `cells`.
        """
        known = {label for recording in epochs.values() for label in recording.labels.values()}
        if wanted and known.isdisjoint(wanted):
            raise InputError(f"labels: no cell has one of {[*wanted]}; known: {sorted(known)}")
        labels = defaultdict(set)
        for epoch, recording in epochs.items():
            present = set(recording.cells) if recording.labels else set()
            for name, cell in self.ids[epoch].items():
                if cell in present:
                    labels[name].add(recording.labels.get(cell))
        if not named and NOISE not in (wanted or ()):
            self.leave_out([name for name, own in labels.items() if NOISE in own], "noise")
        if wanted:
            unwanted = (n for n in self.names if not labels[n] or not labels[n] <= set(wanted))
            self.leave_out(unwanted, "label")

    def frames(
        self, epoch: str, recording: Recording, geometry: Geometry, settings: MapSettings
    ) -> Frames:
        """Return an epoch's frames with the cells that count, under their names."""
        if not self.ids[epoch]:
            raise EmptyEpochError(f"{recording.name}: no cell is left ({self.left_out_text()})")
        frames = clean(recording, geometry, settings, list(self.ids[epoch].values()))
        return replace(frames, cells=tuple(self.ids[epoch]))

    def counts(self) -> dict[str, int]:
        """Return the number of cells that are left out for each of REASONS."""
        reasons = list(self.left_out.values())
        return {reason: reasons.count(reason) for reason in REASONS}

    def left_out_text(self) -> str:
        """Return the counts in words."""
        return f"left out: {left_out_text(self.counts()) or 'none'}"


def roster_of(
    epochs: Mapping[str, Recording],
    keys: Mapping[str, ReadOptions],
    registration: Registration | None = None,
) -> Roster:
    """Return the cells that each epoch's `keys` choose, by `cells` and by `labels`.

    With a `registration` the epochs must hold all their cells. Without, `cells` is one list.
    """
    first = next(iter(keys.values()))
    named = any(own.cells for own in keys.values())
    if registration is None:
        check_cells(first.cells, list(epochs.values()))
        roster = Roster.by_id(epochs)
    else:
        roster = Roster.by_table(epochs, registration.ids(epochs))
        roster.matched_by = "id" if registration.format == "ids" else "table"
        for epoch, own in keys.items():
            if own.cells:
                check_cells(own.cells, [epochs[epoch]])
                chosen = {name for name, cell in roster.ids[epoch].items() if cell in own.cells}
                roster.leave_out(set(roster.names) - chosen, None)
    roster.choose_by_label(epochs, first.labels, named)
    return roster


def _numbered(cell: str) -> bool:
    """Return whether an id, such as 3 or C003, may only count one segmentation's regions."""
    return cell[-1:].isdigit()
