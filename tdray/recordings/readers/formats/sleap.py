"""SLEAP's analysis file in HDF5. Its analysis CSV is a plain table."""

import json
from typing import Any

import numpy as np

from tdray.core.errors import InputError
from tdray.recordings.readers.base import PositionReader, Positions
from tdray.recordings.readers.cells import cell_id
from tdray.recordings.readers.columns.arrays import ArrayColumns, is_hdf5, open_hdf5
from tdray.recordings.readers.keys import Keys
from tdray.recordings.readers.positions import read_positions


class Sleap(PositionReader):
    """`tracks`, `point_scores` and the names of their tracks and nodes."""

    def recognises(self) -> bool:
        if not is_hdf5(self.path):
            return False
        with open_hdf5(self.path, self.name) as file:
            return "pred_points" in file or ("tracks" in file and "node_names" in file)

    def positions(self, keys: Keys) -> Positions:
        with open_hdf5(self.path, self.name, "SLEAP analysis") as file:
            if "tracks" not in file:
                raise InputError(
                    f"{self.name}: is a SLEAP project, a binary format that tdray does not read; "
                    "export its analysis file, as HDF5 or CSV"
                )
            points = _in_order(file["tracks"], ["track", "xy", "node", "frame"])
            scores = file.get("point_scores")
            scores = None if scores is None else _in_order(scores, ["track", "node", "frame"])
            tracks = [cell_id(name) for name in file["track_names"][()]]
            tracks += [f"track_{track}" for track in range(len(tracks), len(points))]
            arrays = {"frame_idx": np.arange(points.shape[-1])}
            for track, individual in enumerate(tracks):
                for node, part in enumerate(map(cell_id, file["node_names"][()])):
                    stem = f"{individual}/{part}"
                    arrays |= {
                        f"{stem}.x": points[track, 0, node],
                        f"{stem}.y": points[track, 1, node],
                    }
                    arrays |= {} if scores is None else {f"{stem}.score": scores[track, node]}
        return read_positions(ArrayColumns(self.name, arrays), keys)


def _in_order(dataset: Any, axes: list[str]) -> Any:
    """sleap-io can store the axes in any order, and names them."""
    stored = json.loads(dataset.attrs["dims"]) if "dims" in dataset.attrs else axes
    return dataset[()].transpose([stored.index(axis) for axis in axes])
