"""A toy format: a line of JSON for each frame, with its tick and its point."""

import json

import numpy as np

from tdray.recordings.readers.base import PositionReader, Positions, Timing, whole


class JsonLines(PositionReader):
    def recognises(self):
        return self.path.suffix == ".jsonl"

    def positions(self, keys):
        with whole(self.name, "JSON lines"):
            frames = [json.loads(line) for line in self.path.read_text().splitlines()]
            ticks, points = (np.array([f[key] for f in frames], float) for key in ("tick", "at"))
        return Positions(points, Timing(time=ticks))
