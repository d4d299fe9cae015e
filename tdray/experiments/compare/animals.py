"""Statistics with the animal as the unit. Its recordings share cells and habits."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tdray.analysis.samples import ALPHA, over_animals

CORRELATIONS = ("correlation_between", "correlation_within")
MEASURES = (
    "net_effect",
    "beyond_sham",
    "net_floor_effect",
    "net_speed_effect",
    "map_change",
    *CORRELATIONS,
    "crossed_effect",
    "field_approach",
    "old_site_approach",
)
# What unequal behaviour leaves in the effects of imaged cells, either way, in synthetic recordings.
IMAGED_MARGIN = 0.01
EFFECTS = ("net_effect", "beyond_sham", "net_floor_effect", "net_speed_effect", "crossed_effect")
# Over the comparisons that $ids lists. The maps' measures stand with the declared policy.
ANIMAL_MEANS = f"""
    select animal, policy, count(*) as recordings, count_if(p_value <= {ALPHA}) as significant,
        {", ".join(f"avg({each} order by recording) as {each}" for each in ("effect", *MEASURES))}
    from (select *, net_effect - sham_effect as beyond_sham from effects) left join (
        select comparison_id, true as "primary", map_change, {", ".join(CORRELATIONS)},
            (select net_effect from crossed x
                where x.comparison_id = c.comparison_id and site = 'difference') as crossed_effect,
            (select net_approach from approaches a where a.recording = c.recording and contrast
                and rewards_of = epoch) as field_approach,
            (select net_approach from approaches a where a.recording = c.recording and contrast
                and rewards_of = reference) as old_site_approach
        from comparisons c
    ) using (comparison_id, "primary")
    where protocol = 'controlled' and list_contains($ids, comparison_id)
    group by all order by policy, animal"""


def cohort_rows(
    animals: Sequence[Mapping[str, Any]], imaged: bool = False
) -> Iterator[dict[str, Any]]:
    """Yield the rows of the table `cohort`, from the rows of `animals`."""
    for policy in sorted({row["policy"] for row in animals}):
        for measure in MEASURES:
            own = (r for r in animals if r["policy"] == policy and r.get(measure) is not None)
            means = {row["animal"]: row[measure] for row in own}
            unjudged = {"verdict": None} if measure in CORRELATIONS else {}
            margin = IMAGED_MARGIN if imaged and measure in EFFECTS else 0.0
            for left_out in (None, *means):
                if kept := [mean for animal, mean in means.items() if animal != left_out]:
                    key = {"policy": policy, "measure": measure, "left_out": left_out}
                    yield key | over_animals(kept, margin) | {"margin": margin} | unjudged
