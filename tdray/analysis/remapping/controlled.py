"""The controlled protocol for one recording: its work items, and the rows that they give."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from tdray.analysis.remapping.cell_maps import CellMaps
from tdray.analysis.remapping.endpoint import MANY_CELLS, EffectScorer, log_ratio, p_value, split
from tdray.analysis.remapping.exchange import exchanged_maps, exchanges
from tdray.analysis.remapping.map_change import map_change
from tdray.analysis.remapping.null import Null
from tdray.analysis.remapping.pair import FOLDS, Pair
from tdray.analysis.remapping.settings import EPOCHS, POLICIES, Controls, Learning, PolicyName
from tdray.analysis.remapping.shams import sham_sites
from tdray.core.arrays import Bools, Floats

BASELINE_DRAWS, FLOOR_DRAWS = 6, 3  # each gives two versions of the maps
ITEM_DRAWS = {"few cells": 120, "many cells": 40}  # about a second, and up to about 15

RowsByTable: TypeAlias = dict[str, list[dict[str, Any]]]
Item: TypeAlias = tuple[Callable[..., RowsByTable], tuple[Any, ...]]  # arguments after the case


@dataclass(eq=False)
class Case:
    """One recording's comparison. An actor keeps it, with whatever it has derived."""

    pair: Pair
    learning: Learning = field(default_factory=Learning)
    controls: Controls = field(default_factory=Controls)
    _endpoints: dict[PolicyName, EffectScorer] = field(default_factory=dict, init=False)

    @cached_property
    def cells(self) -> CellMaps:
        """Return the maps that are compared."""
        return CellMaps(self.pair)

    @cached_property
    def null(self) -> Null:
        """Return the draws of those maps had no cell changed."""
        return Null(self.cells, self.controls.seed)

    def endpoint(self, policy: PolicyName) -> EffectScorer:
        """Return the scorer of maps under a policy."""
        if policy not in self._endpoints:
            chains = [self.pair.transitions(policy, fold) for fold in FOLDS]
            seed = self.controls.seed
            self._endpoints[policy] = EffectScorer(self.pair.states, chains, self.learning, seed)
        return self._endpoints[policy]

    def draws(self, policy: PolicyName) -> int:
        """Return the number of draws that each test takes under a policy."""
        return self.controls.draws if policy == POLICIES[0] else self.controls.secondary_draws

    def exchanges(self, policy: PolicyName) -> Bools:
        """Return [draw, cell]: whether the cell's two maps change places."""
        cells = self.cells
        return exchanges(cells.maps, cells.weights, self.draws(policy), self.controls.seed)


def items(case: Case, policies: Sequence[PolicyName] = POLICIES) -> Iterator[Item]:
    """Yield the work of one comparison, as functions and their arguments."""
    for policy in policies:
        yield from policy_items(case, policy)
    yield describe_cells, ()
    yield from ((try_shams, (numbers,)) for numbers in _pieces(case, case.controls.shams, cost=3))


def policy_items(case: Case, policy: PolicyName) -> Iterator[Item]:
    """Yield the work of the effect under one policy, and of its two tests."""
    yield observe, (policy,)
    for function in (draw_nulls, draw_exchanges):
        yield from ((function, (policy, draws)) for draws in _pieces(case, case.draws(policy)))


def _pieces(case: Case, count: int, cost: int = 1) -> Iterator[range]:
    size = ITEM_DRAWS["few cells" if case.pair.cells <= MANY_CELLS else "many cells"] // cost
    return (range(first, min(first + size, count)) for first in range(0, count, size))


def observe(case: Case, policy: PolicyName) -> RowsByTable:
    """Return the real maps' effect, what the two paths alone give, and the expected curves."""
    endpoint, maps = case.endpoint(policy), case.cells.maps
    tuned = endpoint.tune([maps])
    areas, floors = endpoint.areas(tuned)[0], endpoint.floors(maps)
    by_floor, by_speed = split(areas, floors)
    unchanged: list[Floats] = []

    def baselines() -> Iterator[Floats]:
        """Yield the maps under no change, and note the first ones' floors in `unchanged`.

        To keep the maps for a second pass would take too much memory.
        """
        for version in case.null.baseline_maps(range(BASELINE_DRAWS)):
            if policy == POLICIES[0] and len(unchanged) < 2 * FLOOR_DRAWS:
                unchanged.append(endpoint.floors(version))
            yield version

    effect = {
        "protocol": "controlled",
        "policy": policy,
        "normalisation": "power",
        "effect": float(log_ratio(areas)),
        "floor_effect": by_floor,
        "speed_effect": by_speed,
        "null_mean": endpoint.effects(baselines()).mean(),
    }
    if unchanged:
        effect["net_floor_effect"] = split(areas, floors - np.mean(unchanged, axis=0))[0]
    rates, total, noise = (
        part.mean(axis=0)[0].tolist() for part in (tuned.rates, tuned.total, tuned.noise)
    )
    curves = [
        {
            "policy": policy,
            "epoch": epoch,
            "learning_rate": rates[number],
            "update": update,
            "value_error": total[number][record],
            "noise_error": noise[number][record],
            "floor_error": floors[number],
        }
        for number, epoch in enumerate(EPOCHS)
        for record, update in enumerate(endpoint.folds[0].records.tolist())
    ]
    return {"effects": [effect], "expected_curves": curves}


def describe_cells(case: Case) -> RowsByTable:
    """Return each cell's part in the features, and how far the maps changed."""
    weights = case.cells.weights
    shares = zip(case.pair.frames[0].cells, (weights / weights.sum()).tolist(), strict=True)
    return {
        "comparisons": [map_change(case.null)],
        "cell_weights": [{"cell": cell, "share": share} for cell, share in shares],
    }


def draw_nulls(case: Case, policy: PolicyName, draws: range) -> RowsByTable:
    """Return the effects of some `draws` in which no cell changed."""
    effects = case.endpoint(policy).effects(case.null.maps(draws)).tolist()
    rows = zip(draws, effects, strict=True)
    return {"null_draws": [{"policy": policy, "draw": n, "effect": effect} for n, effect in rows]}


def draw_exchanges(case: Case, policy: PolicyName, draws: range) -> RowsByTable:
    """Return the effects of some `draws` of exchanges. Few cells have fewer than that."""
    cells, chosen = case.cells, case.exchanges(policy)[draws.start : draws.stop]
    effects = case.endpoint(policy).effects(exchanged_maps(cells.maps, each) for each in chosen)
    shares = chosen @ cells.weights / cells.weights.sum()
    rows = zip(draws, effects.tolist(), shares.tolist(), strict=False)
    return {
        "exchange_draws": [
            {"policy": policy, "draw": n, "effect": effect, "exchanged": share}
            for n, effect, share in rows
        ]
    }


def try_shams(case: Case, numbers: range) -> RowsByTable:
    """Return the effects of the same maps and chains, with only the rewards elsewhere."""
    pair, controls = case.pair, case.controls
    processes = [fold.process for fold in case.endpoint(POLICIES[0]).folds]
    chains = [process.chain.transitions for process in processes]
    visits = np.mean([process.visits for process in processes], axis=0)
    rows = []
    for number in numbers:
        sites = sham_sites(pair.states, visits, controls.sham_distance, controls.seed, number)
        if sites is None:
            continue
        places = pair.states.coordinates[sites]
        states = replace(pair.states, reward_sites=places)
        endpoint = EffectScorer(states, chains, case.learning, controls.seed)
        effect, *unchanged = endpoint.effects([case.cells.maps, *case.null.baseline_maps([number])])
        rows.append(
            {
                "sham": number,
                "x": places[:, 0].tolist(),
                "y": places[:, 1].tolist(),
                "occupancy_ratio": visits @ states.rewarded / (visits @ pair.states.rewarded),
                "effect": effect,
                "null_mean": np.mean(unchanged),
            }
        )
    return {"shams": rows}


def judged(effect: Mapping[str, Any], rows: RowsByTable) -> dict[str, Any]:
    """Return the row of `observe`, with the p-values that the recording's other `rows` give."""
    policy = effect["policy"]

    def column(table: str, name: str) -> Any:
        return np.array([row[name] for row in rows[table] if row["policy"] == policy])

    unchanged = column("null_draws", "effect")
    net = effect["effect"] - effect["null_mean"]
    # What the two paths alone give turns round with the cells that are exchanged.
    by_paths = effect["null_mean"] * (1 - 2 * column("exchange_draws", "exchanged"))
    exchanged = column("exchange_draws", "effect") - by_paths
    unchanged_p = p_value(effect["effect"], unchanged)
    shams = [row["effect"] - row["null_mean"] for row in rows.get("shams", [])]
    net_floor = effect.get("net_floor_effect")
    return {
        **effect,
        # Exchanges allow for drift, and the null draws for noise that the cells share.
        "p_value": max(p_value(net, exchanged), unchanged_p),
        "unchanged_p_value": unchanged_p,
        "least_p_value": 1 / (1 + len(exchanged)),
        "draws": len(unchanged),
        "net_effect": net,
        "net_effect_error": max(unchanged.std(ddof=1), np.sqrt(np.mean(exchanged**2))),
        "net_speed_effect": None if net_floor is None else net - net_floor,
        "sham_effect": np.mean(shams) if shams and policy == POLICIES[0] else None,
    }
