"""Where a task's states lie."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tdray.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class States:
    """Some or all bins of a regular lattice. States without geometry lie on a line."""

    shape: tuple[int, ...]
    bins: Ints  # [state]: the flat, C-order index of the state's bin
    coordinates: Floats  # [state, axis]: bin centres
    axes: tuple[str, ...]  # column names, such as ("x", "y")
    reward_sites: Floats | None = None  # [reward, axis]: in an arena, the rewarded bins' centres

    def __len__(self) -> int:
        return len(self.bins)

    @property
    def rewarded(self) -> Bools:
        """[state]: whether it is one of the reward sites."""
        rewarded = np.zeros(len(self), bool)
        for site in () if self.reward_sites is None else self.reward_sites:
            rewarded |= (self.coordinates == site).all(axis=1)
        return rewarded

    @classmethod
    def numbered(cls, count: int) -> Self:
        numbers = np.arange(count)
        return cls((count,), numbers, numbers[:, None].astype(float), ("index",))

    @classmethod
    def boxed(
        cls, low: Floats, high: Floats, shape: tuple[int, ...], axes: tuple[str, ...]
    ) -> Self:
        """Every bin of a box that is cut into equal bins."""
        places = np.indices(shape).reshape(len(shape), -1).T
        return cls(shape, np.arange(len(places)), low + (places + 0.5) * (high - low) / shape, axes)
