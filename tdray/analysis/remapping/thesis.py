"""The thesis's protocol, faults included: pre's bins, no cross-fitting and one learning rate."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from tdray.analysis.curves import area, final_level
from tdray.analysis.remapping.controlled import Case, Item, RowsByTable
from tdray.analysis.remapping.pair import Pair, rewarded_states
from tdray.analysis.remapping.settings import EPOCHS, POLICIES, PolicyName
from tdray.core.arrays import Bools, Floats, Ints
from tdray.core.power import power
from tdray.recordings.behaviour import recorded_chain
from tdray.recordings.frames import Frames
from tdray.recordings.peaks import peak_scaled, peak_states
from tdray.recordings.rate_maps import (
    Normalisation,
    above_floor,
    map_sums,
    valid_bins,
)
from tdray.tasks.chain import Chain, ChainProcess
from tdray.tasks.gridworld import random_policy
from tdray.tasks.states import States
from tdray.td.curves import Curves
from tdray.theory.dynamics import Dynamics
from tdray.theory.spectrum import Spectrum

NORMALISATIONS: tuple[Normalisation, ...] = ("raw", "peak")
RECORDS = 41


def items(seeds: Sequence[int]) -> Iterator[Item]:
    """Yield the work of one comparison, as functions and their arguments."""
    for policy in POLICIES:
        yield simulate, (policy, seeds)


def chain_on_pre(pair: Pair, policy: PolicyName) -> Chain:
    """Return the chain on pre's valid bins. The arena's others are states that it never enters.

    Every recording then has the same shape, and so shares the compiled learners.
    """
    valid = valid_bins(pair.frames[0])
    states = rewarded_states(pair.rewards, valid, pair.frames[0])[0]
    if policy == "random":
        transitions = random_policy(states)
    else:
        transitions = recorded_chain(pair.frames[EPOCHS.index(policy)], states)
    embed = sparse.eye_array(len(valid), format="csr")[states.bins]
    whole = embed.T @ transitions @ embed + sparse.diags_array(1.0 * ~valid)
    lattice = replace(
        States.of(pair.geometry, np.ones_like(valid)), reward_sites=states.reward_sites
    )
    return Chain(lattice, sparse.csr_array(whole), 1.0 * lattice.rewarded, valid / valid.sum())


@lru_cache(maxsize=1)
def shared_by_policies(
    case: Case,
) -> tuple[dict[PolicyName, ChainProcess], list[tuple[Floats, Ints]], float]:
    """Return each policy's process, each epoch's `zero_filled` maps, and the factor on all rates.

    Rates in Hz diverge at the thesis's learning rate of 1. By default they are scaled so that the
    features' greatest power, over the epochs and the policies, is 1.
    """
    pair, length = case.pair, case.learning.episode_length
    processes = {policy: chain_on_pre(pair, policy).process(length) for policy in POLICIES}
    maps = [zero_filled(frames, processes["pre"].chain.start > 0) for frames in pair.frames]
    greatest = max(power(rates, each.visits) for rates, _ in maps for each in processes.values())
    return processes, maps, case.controls.rate_scale or float(greatest**-0.5)


def zero_filled(frames: Frames, valid: Bools) -> tuple[Floats, Ints]:
    """Return an epoch's rates [bin, cell] where `valid`, or 0, and the bins of their peaks."""
    sums = map_sums(frames)
    known, rates = np.flatnonzero(valid & sums.valid(frames)), np.zeros(sums.spikes.shape)
    own = sums.rates(known)
    rates[known] = above_floor(own, sums.well_sampled(known)) if frames.imaged else own
    return rates, known[peak_states(frames, sums, known)]


def simulate(case: Case, policy: PolicyName, seeds: Sequence[int]) -> RowsByTable:
    """Return the rows of the learners that run under one policy."""
    from tdray.td.learners import SharedEpisodes  # JAX stays off the driver

    processes, maps, scale = shared_by_policies(case)
    process, td = processes[policy], case.learning
    valid = process.chain.start > 0
    updates = np.unique(np.linspace(0, td.updates, RECORDS).round().astype(int))
    by_seed = [
        SharedEpisodes(
            process,
            seed=seed,
            discount=td.discount,
            batch_size=1,
            updates=td.updates,
            record=updates,
        )
        for seed in seeds
    ]
    where = process.states.in_arena.columns(np.flatnonzero(valid))
    rows: RowsByTable = defaultdict(list, comparisons=[{"rate_scale": scale}])
    rows["thesis_true_values"] = _rows(
        {"policy": policy}, **where, true_value=process.true_value(td.discount)[valid]
    )
    for how in NORMALISATIONS:
        errors = []
        for epoch, (rates, peaks) in zip(EPOCHS, maps, strict=True):
            key = {"policy": policy, "normalisation": how, "epoch": epoch}
            features = scale * rates if how == "raw" else peak_scaled(rates, peaks)
            runs = [episodes.run(features, [td.learning_rate]) for episodes in by_seed]
            curves = Curves(*map(np.concatenate, zip(*runs, strict=True)))
            errors.append(curves.value_error.mean(axis=0))
            _add_learners(rows, key, seeds, updates, curves)

            stable = curves.diverged_at < 0
            if policy == POLICIES[0] and stable.any():
                learned = curves.values[stable].mean(axis=0)[valid]
                rows["thesis_learned_values"] += _rows(key, **where, learned=learned)
            spectrum = Spectrum(Dynamics(process, features, td.discount))
            share = spectrum.alignment(td.learning_rate).alignment
            rows["thesis_alignment"] += _rows(key, mode=1 + np.arange(len(share)), alignment=share)
        row = {"protocol": "thesis", "policy": policy, "normalisation": how}
        rows["effects"].append(row | read_by_eye(np.array(errors), updates))
    return dict(rows)


def read_by_eye(errors: Floats, updates: Ints) -> dict[str, Any]:
    """Return the thesis's verdict on mean curves [epoch, record], NaN after a divergence."""
    measures = np.array([area(errors, updates), final_level(errors, updates)])
    effect = float(np.log(measures[0, 0] / measures[0, 1]))
    if np.isnan(measures).all():
        return {"effect": None, "faster_or_lower": None}
    pre, post = np.nan_to_num(measures, nan=np.inf).T
    return {"effect": effect, "faster_or_lower": bool((post < pre).any())}


def _add_learners(
    rows: RowsByTable, key: dict[str, str], seeds: Sequence[int], updates: Floats, curves: Curves
) -> None:
    for seed, errors, at in zip(
        seeds, curves.value_error, curves.diverged_at.tolist(), strict=True
    ):
        learner = {**key, "seed": seed}
        fate = {"status": "ok"} if at < 0 else {"status": "diverged", "diverged_at": at}
        rows["thesis_learners"].append({**learner, **fate, "final_error": float(errors[-1])})
        seen = np.isfinite(errors)
        rows["thesis_curves"] += _rows(learner, update=updates[seen], value_error=errors[seen])


def _rows(key: dict[str, Any], **columns: Any) -> list[dict[str, Any]]:
    values = zip(
        *(column.tolist() for column in np.broadcast_arrays(*columns.values())), strict=True
    )
    return [key | dict(zip(columns, row, strict=True)) for row in values]
