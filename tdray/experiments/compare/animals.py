"""Statistics with the animal as the unit. Its recordings share cells and habits."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from tdray.core.statistics import half_width

ALPHA = 0.05
CORRELATIONS = ("correlation_between", "correlation_within")
MEASURES = (
    "net_effect",
    "beyond_sham",
    "net_floor_effect",
    "net_speed_effect",
    "map_change",
    *CORRELATIONS,
)
# Over the comparisons that $ids lists. The maps' measures stand with the declared policy.
ANIMAL_MEANS = f"""
    select animal, policy, count(*) as recordings, count_if(p_value <= {ALPHA}) as significant,
        {", ".join(f"avg({each} order by recording) as {each}" for each in ("effect", *MEASURES))}
    from (select *, net_effect - sham_effect as beyond_sham from effects) left join (
        select comparison_id, true as "primary", map_change, {", ".join(CORRELATIONS)}
        from comparisons
    ) using (comparison_id, "primary")
    where protocol = 'controlled' and list_contains($ids, comparison_id)
    group by all order by policy, animal"""


def sign_p_value(agreeing: int, count: int) -> float:
    """The chance that at least `agreeing` of `count` fair coins show heads."""
    return float(special.bdtrc(agreeing - 1, count, 0.5))


def over_animals(means: Sequence[float]) -> dict[str, Any]:
    """The mean, its 95% t interval, a one-sided sign test, and the verdict on "is it above 0?".

    Yes and No each need both the interval and a sign test. The interval alone gives a Probably.
    """
    count, mean = len(means), float(np.mean(means))
    positive, negative = (sum(sign * each > 0 for each in means) for sign in (1, -1))
    low = high = None
    verdict = "Not shown"
    if count > 1:
        half = float(half_width(np.std(means, ddof=1), count))
        low, high = mean - half, mean + half
        if low > 0:
            verdict = "Yes" if sign_p_value(positive, count) <= ALPHA else "Probably"
        elif high < 0:
            verdict = "No" if sign_p_value(negative, count) <= ALPHA else "Probably not"
    return {
        "animals": count,
        "mean": mean,
        "low": low,
        "high": high,
        "positive": int(positive),
        "sign_p_value": sign_p_value(positive, count),
        "verdict": verdict,
    }


def cohort_rows(animals: Sequence[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """The table `cohort`, from the rows of `animals`."""
    for policy in sorted({row["policy"] for row in animals}):
        for measure in MEASURES:
            means = {row["animal"]: row[measure] for row in animals if row["policy"] == policy}
            means = {animal: mean for animal, mean in means.items() if mean is not None}
            unjudged = {"verdict": None} if measure in CORRELATIONS else {}
            for left_out in (None, *means):
                if kept := [mean for animal, mean in means.items() if animal != left_out]:
                    key = {"policy": policy, "measure": measure, "left_out": left_out}
                    yield key | over_animals(kept) | unjudged
