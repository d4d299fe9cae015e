"""The state of unfinished units, as one .npz file each."""

import io
from collections.abc import Callable, Mapping, Set
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from tdray.results import checksum
from tdray.results.folder import Folder


class Checkpoints:
    """A folder's checkpoints, by key."""

    def __init__(self, folder: Folder, note: Callable[[str], None]) -> None:
        self._folder, self._note = folder, note
        names = folder.files("checkpoints")
        self._saved = {unquote(n.removeprefix("checkpoints/").removesuffix(".npz")) for n in names}
        self._spent: set[str] = set()

    def save(self, key: str, arrays: Mapping[str, Any]) -> None:
        """Write a checkpoint in place of the last one of that key."""
        stream = io.BytesIO()
        np.savez(stream, allow_pickle=False, **arrays)
        # After the archive, whose own checksums leave out its table of contents.
        self._folder.write(_name(key), checksum.sealed(stream.getvalue() + checksum.BLANK))
        self._saved.add(key)
        self._spent.discard(key)

    def load(self, key: str) -> dict[str, Any] | None:
        """The arrays saved under `key`; None if there are none, or they are damaged."""
        data = self._folder.read(_name(key)) if key in self._saved else None
        if data is None:
            return None
        if not checksum.matches(data):
            self._note(f"{self._folder.location(_name(key))} is damaged: its work starts again")
            return None
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            return dict(arrays)

    def spend(self, keys: Set[str]) -> None:
        """Mark each KEY and KEY/... for `sweep`, which must wait until their rows are safe."""
        self._spent |= {key for key in self._saved if key in keys or key.partition("/")[0] in keys}

    def sweep(self) -> None:
        """Delete the checkpoints that `spend` has marked."""
        for key in list(self._spent):
            self._folder.delete(_name(key))
            self._saved.discard(key)
            self._spent.discard(key)


def _name(key: str) -> str:
    return f"checkpoints/{quote(key, safe='')}.npz"
