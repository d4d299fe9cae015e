"""A source of an agent's fields from outside the package: one class, and one registering line."""

from typing import Literal

import numpy as np

from tdray.agents.frame import Population
from tdray.agents.place import FirstFields
from tdray.experiments.catalogue import FIRST_FIELDS
from tests.experiments.agent.small import column, run


class Ladder(FirstFields):
    type: Literal["ladder"] = "ladder"
    scales: int = 2

    def population(self, arena, seed):
        widths = arena.length / 2.0 ** np.arange(1, self.scales + 1)
        return Population(widths[:, None], widths, np.ones(self.scales))


def test_agents_start_from_its_fields(tmp_path, monkeypatch):
    monkeypatch.setitem(FIRST_FIELDS, "ladder", f"{__name__}:Ladder")
    results = run(tmp_path, {"features": {"type": "ladder", "scales": 3}, "seeds": 1})
    query = "select width from agent_fields where trial = 0 order by feature"
    assert column(results, query) == [100, 50, 25]
