"""Statistics with the animal as the unit. Its recordings share cells and habits."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

ALPHA = 0.05
MEASURES = ("net_effect", "beyond_sham")
ANIMAL_MEANS = f"""
    select animal, policy, count(*) as recordings, count_if(p_value <= {ALPHA}) as significant,
        avg(effect order by recording) as effect, avg(net_effect order by recording) as net_effect,
        avg(net_effect - sham_effect order by recording) as beyond_sham
    from effects where protocol = 'controlled' group by all order by policy, animal"""


def over_animals(means: Sequence[float]) -> dict[str, Any]:
    """The mean, its 95% t interval, and a one-sided sign test."""
    count, mean = len(means), float(np.mean(means))
    positive = sum(each > 0 for each in means)
    row = {"animals": count, "mean": mean, "low": None, "high": None, "positive": positive}
    if count > 1:
        half = special.stdtrit(count - 1, 1 - ALPHA / 2) * np.std(means, ddof=1) / np.sqrt(count)
        row |= {"low": mean - half, "high": mean + half}
    return row | {"sign_p_value": float(special.bdtrc(positive - 1, count, 0.5))}


def cohort_rows(animals: Sequence[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """The table `cohort`, from the rows of `animals`."""
    for policy in sorted({row["policy"] for row in animals}):
        for measure in MEASURES:
            means = {row["animal"]: row[measure] for row in animals if row["policy"] == policy}
            means = {animal: mean for animal, mean in means.items() if mean is not None}
            for left_out in (None, *means):
                if kept := [mean for animal, mean in means.items() if animal != left_out]:
                    key = {"policy": policy, "measure": measure, "left_out": left_out}
                    yield key | over_animals(kept)
