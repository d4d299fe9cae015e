"""The controlled protocol for one recording: its work items, and the rows that they give."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from tdray.arrays import Floats
from tdray.experiments.compare.endpoint import MANY_CELLS, Endpoint, log_ratio, p_value, split
from tdray.experiments.compare.null import Null
from tdray.experiments.compare.pair import FOLDS, Pair
from tdray.experiments.compare.settings import EPOCHS, POLICIES, Controls, Learning, Policy
from tdray.experiments.compare.shams import sham_sites
from tdray.theory.dynamics import Dynamics

SHAM_DRAWS = 3
ITEM_DRAWS = {"few cells": 120, "many cells": 20}  # about a second, and up to about 20

Rows: TypeAlias = dict[str, list[dict[str, Any]]]  # by table
Item: TypeAlias = tuple[Callable[..., Rows], tuple[Any, ...]]  # the first argument is left out


@dataclass(eq=False)
class Case:
    """What all of a recording's items need. An actor keeps it, with whatever it has derived."""

    pair: Pair
    learning: Learning = field(default_factory=Learning)
    controls: Controls = field(default_factory=Controls)

    @cached_property
    def null(self) -> Null:
        return Null(self.pair, self.controls.seed)

    def endpoint(self, policy: Policy) -> Endpoint:
        chains = [self.pair.transitions(policy, fold) for fold in FOLDS]
        return Endpoint(self.pair.states, chains, self.learning, self.controls.seed)


def items(case: Case) -> Iterator[Item]:
    controls = case.controls
    size = ITEM_DRAWS["few cells" if case.pair.cells <= MANY_CELLS else "many cells"]
    for policy in POLICIES:
        yield observe, (policy,)
        draws = controls.draws if policy == POLICIES[0] else controls.secondary_draws
        for first in range(0, draws, size):
            yield draw_nulls, (policy, range(first, min(first + size, draws)))
    size //= 1 + SHAM_DRAWS
    for first in range(0, controls.shams, size):
        yield try_shams, (range(first, min(first + size, controls.shams)),)


def observe(case: Case, policy: Policy) -> Rows:
    endpoint, maps = case.endpoint(policy), case.pair.maps
    tuned = endpoint.tune([maps])
    areas, floors = endpoint.areas(tuned)[0], _floors(endpoint, maps)
    by_floor, by_speed = split(areas, floors)
    effect = {
        "protocol": "controlled",
        "policy": policy,
        "normalisation": "power",
        "effect": float(log_ratio(areas)),
        "floor_effect": by_floor,
        "speed_effect": by_speed,
    }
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


def _floors(endpoint: Endpoint, maps: Floats) -> Floats:
    """[epoch]: the error of TD's fixed point; NaN if there is none."""
    floors = [
        [Dynamics(fold.process, features, fold.discount).floor_error for features in pair]
        for fold, pair in zip(
            endpoint.folds, (endpoint.features(maps, fold) for fold in FOLDS), strict=True
        )
    ]
    return np.asarray(np.array(floors, float).mean(axis=0))


def draw_nulls(case: Case, policy: Policy, draws: range) -> Rows:
    effects = case.endpoint(policy).null_effects(case.null, draws).tolist()
    rows = zip(draws, effects, strict=True)
    return {"null_draws": [{"policy": policy, "draw": n, "effect": effect} for n, effect in rows]}


def try_shams(case: Case, numbers: range) -> Rows:
    """The same maps and chains, with only the rewards elsewhere."""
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
        endpoint = Endpoint(states, chains, case.learning, controls.seed)
        draws = range(number * SHAM_DRAWS, (number + 1) * SHAM_DRAWS)
        rows.append(
            {
                "sham": number,
                "x": places[:, 0].tolist(),
                "y": places[:, 1].tolist(),
                "occupancy_ratio": visits[sites].sum() / visits[pair.states.rewarded].sum(),
                "effect": endpoint.effects([pair.maps])[0],
                "null_mean": endpoint.null_effects(case.null, draws).mean(),
            }
        )
    return {"shams": rows}


def judged(effect: Mapping[str, Any], rows: Rows) -> dict[str, Any]:
    """The row of `observe`, with what the recording's other `rows` say of it."""
    policy = effect["policy"]
    draws = np.array([row["effect"] for row in rows["null_draws"] if row["policy"] == policy])
    shams = [row["effect"] - row["null_mean"] for row in rows.get("shams", [])]
    return {
        **effect,
        "p_value": p_value(effect["effect"], draws),
        "draws": len(draws),
        "null_mean": draws.mean(),
        "net_effect": effect["effect"] - draws.mean(),
        "sham_effect": np.mean(shams) if shams and policy == POLICIES[0] else None,
    }
