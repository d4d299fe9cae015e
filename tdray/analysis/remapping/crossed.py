"""The crossed design, where the reward moved: both epochs' cells on the new site and on the old.

Cells that only got better, or worse, gain or lose alike at both sites. Cells that follow the reward
gain at the new one and lose at the old. So the difference of the two effects is the measure. Each
site is scored under the policy of the epoch in which it was rewarded.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any

import numpy as np

from tdray.analysis.curves import area
from tdray.analysis.remapping import controlled
from tdray.analysis.remapping.controlled import Case, Item, RowsByTable, judged
from tdray.analysis.remapping.pair import IncomparableError, rewarded_states
from tdray.analysis.remapping.settings import EPOCHS, PolicyName
from tdray.tasks.arena import Point

OLD = "at the old site: "  # before the names of the tables that only `crossed_rows` reads
NEW_POLICY: PolicyName = "post"
OLD_POLICY: PolicyName = "pre"
DRAWS = "null_draws", "exchange_draws"
KEPT = "effect", "null_mean", "net_effect", "net_effect_error", "p_value"


def items(case: Case, old_rewards: Sequence[Point]) -> Iterator[Item]:
    """Yield the work at the old site. It takes the very draws that the declared endpoint takes."""
    for function, arguments in controlled.policy_items(case, NEW_POLICY):
        yield at_old_site, (old_rewards, function, OLD_POLICY, *arguments[1:])


def at_old_site(
    case: Case, rewards: Sequence[Point], function: Callable[..., RowsByTable], *arguments: Any
) -> RowsByTable:
    """Return what `function` gives for the same maps with other `rewards`."""
    pair = copy(case.pair)
    try:
        pair.states, _ = rewarded_states(rewards, pair.common, pair.frames[0])
    except IncomparableError as error:
        return {f"{OLD}faults": [{"reason": str(error)}]}
    controls = case.controls.model_copy(update={"secondary_draws": case.controls.draws})
    old = Case(pair, case.learning, controls)
    old.cells, old.null = case.cells, case.null
    return {OLD + table: rows for table, rows in function(old, *arguments).items()}


def crossed_rows(rows: RowsByTable) -> list[dict[str, Any]]:
    """Return the table `crossed`, and take what `at_old_site` gave out of a recording's `rows`."""
    old = {name.removeprefix(OLD): rows.pop(name) for name in list(rows) if name.startswith(OLD)}
    if not old or "faults" in old:
        return [{"site": "old"} | fault for fault in old.get("faults", [])[:1]]
    new = {name: [row for row in rows[name] if row["policy"] == NEW_POLICY] for name in old}
    difference = {
        name: [_less(one, other) for one, other in zip(new[name], old[name], strict=False)]
        for name in ("effects", *DRAWS)
    }
    result = []
    for site, own in {"new": new, "old": old, "difference": difference}.items():
        found = judged(own["effects"][0], own)
        result.append({"site": site} | {name: found[name] for name in KEPT})
        for epoch in EPOCHS if site != "difference" else ():
            curve = [
                (r["value_error"], r["update"])
                for r in own["expected_curves"]
                if r["epoch"] == epoch
            ]
            result[-1][f"{epoch}_area"] = float(area(*np.transpose(curve)))
    return result


def _less(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    return one | {name: one[name] - other[name] for name in ("effect", "null_mean") if name in one}
