"""How often does the controlled comparison say yes, when it should and when it should not?

    python jobs/studies/compare.py calibration      # synthetic rats, with no pull toward rewards
    python jobs/studies/compare.py power            # synthetic rats whose fields are pulled
    python jobs/studies/compare.py real-spikes --data DATA
    python jobs/studies/compare.py calcium          # imaged rats, and cells chosen by rule

DATA holds stensola2012-mec/ and alme2014-rat19251/. Each recording gets the declared endpoint, with
39 null draws and 39 exchanges, which stop early once p <= 0.05 is out of reach. Results go to a log
as they come, and a second run does only what the log lacks.
The method was developed on seeds below 300,000.
"""

import argparse
import json
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tdray.analysis.remapping import controlled, thesis
from tdray.analysis.remapping.comparison import gathered
from tdray.analysis.remapping.pair import IncomparableError, Pair
from tdray.analysis.remapping.settings import EPOCHS, Controls
from tdray.analysis.samples import ALPHA, over_animals
from tdray.cluster.pool import Work, open_pool
from tdray.experiments.compare.animals import IMAGED_MARGIN
from tdray.recordings.frames import clean
from tdray.recordings.movement import speeds_by_rewards
from tdray.recordings.rate_maps import map_sums, valid_bins
from tdray.recordings.readers.epoch import EpochSettings
from tdray.recordings.recording import cell_order
from tdray.recordings.selection.roster import Roster
from tdray.recordings.selection.rules import chosen_frames
from tdray.recordings.settings import MapSettings
from tdray.recordings.simulator.rat import NO_NUISANCES, Rat, simulate
from tdray.tasks.arena import Arena

DRAWS, DRAWS_AT_ONCE = 39, 4
FIRST_SEEDS = {"real-spikes": 400_000, "calibration": 500_000, "power": 600_000, "calcium": 700_000}
SEEDS_A_CONDITION = 1000
COHORTS = 4000  # dealt at random from the recordings of a condition
DEALT_BLOCK, SPEED_BLOCK = 30.0, 2.0  # s
NEAR = 20.0  # cm from a site

RISING = {"speed_tuning": 0.9, "falling_share": 0}
FALLING = {"speed_tuning": 0.9, "falling_share": 1}
FAST_UNIT = {"cells": 21, "interneurons": 1, "interneuron_rate": 150}
NUISANCES = {  # the variants of a kind take turns
    "rate rises with speed": [RISING],
    "rate falls with speed": [FALLING],
    "heading": [{"heading_tuning": 1}],
    "drift": [{"drift": 8}],
    "cells gained and lost": [{"turnover": 0.3}],
    "interneuron": [FAST_UNIT],
    "bursts at rest": [{"ripples": 0.3, "sway": 1}, {"ripples": 0.5, "sway": 2}],
    "theta": [{"theta": 0.5}],
    "tracking lost at the wells": [{"lost_at_wells": 0.8}],
    "lag": [{"lag": -0.2}, {"lag": 0.2}],
    "coverage, gain, duration, bursts": [
        {"post_coverage": 0.4},
        {"gain": 2, "burstiness": 3},
        {"pre_duration": 900, "post_duration": 2700},
        {"pre_coverage": 0.5, "pre_duration": 1800, "post_duration": 900},
    ],
}
NUISANCES["all together"] = [
    {key: value for kind in list(NUISANCES.values())[:-1] for key, value in kind[0].items()}
    | {"falling_share": share}
    for share in (0, 0.5, 1)
]
NUISANCES["global remapping, unequal epochs"] = [
    {"remapping": 1, "pre_duration": 1800, "post_duration": 600}
]
DEFAULTS = {key: Rat.model_fields[key].default for key in NO_NUISANCES}
PULLS = {  # the rat, and its share of --count. Those of one group share their seeds.
    "plain": {
        "untuned": ({}, 2),
        "rate rises with speed": (RISING, 2),
        "rate falls with speed": (FALLING, 2),
        "untuned, and a 150 Hz unit": (FAST_UNIT, 0.5),
        "rate rises with speed, and drift": (RISING | {"drift": 8}, 2),
    },
    "default": {"every default nuisance": (DEFAULTS, 2)},
    "size": {
        "pull 0.1": ({"pull": 0.1}, 1),
        "pull 0.5": ({"pull": 0.5}, 1),
        "5 cells": ({"cells": 5}, 1),
        "80 cells": ({"cells": 80}, 1),
    },
}
SLOW_INDICATOR = {"calcium": "dff", "decay": 1.5, "rise": 0.2}
SPARSE_EVENTS = {"calcium": "events", "detected": 0.1}
IMAGED = {  # the variants of a kind take turns. Each has every default nuisance, drift apart.
    "slow indicator": [SLOW_INDICATOR],
    "sparse events": [SPARSE_EVENTS, SPARSE_EVENTS | {"detected": 0.03}],
    "raw fluorescence, unequal noise": [
        {"calcium": "raw", "decay": 1, "detected": 0.3, "neuropil": 1, **noise}
        for noise in ({"post_noise": 2}, {"post_noise": 0.5, "imaging_noise": 1})
    ],
}
# Drift widens the exchanges, and so would hide a fault of the imaging's own controls.
STEADY = DEFAULTS | {"drift": 0, "turnover": 0}
REMAPPED = {"cells": 60, "grid_share": 0, "remapping": 1, "gain": 2, "turnover": 0.3}
RULES = [{"min_rate": 1}, {"min_reliability": 0.7}]


class Condition(NamedTuple):
    examine: object  # a function of the seed, which gives a row
    count: int
    seeds: int  # the number of its block of seeds


def cleaned(recordings, arena):
    cells = cell_order(cell for recording in recordings for cell in recording.cells)
    frames = [clean(recording, arena.geometry, MapSettings(), cells) for recording in recordings]
    return dict(zip(EPOCHS, frames, strict=True))


def examine(epochs, rewards, seed):
    controls = Controls(seed=seed, draws=DRAWS)
    case = controlled.Case(Pair(epochs, rewards, controls), controls=controls)
    parts = [controlled.observe(case, "post")]
    for first in range(0, DRAWS, DRAWS_AT_ONCE):
        draws = range(DRAWS)[first : first + DRAWS_AT_ONCE]
        parts += [
            f(case, "post", draws) for f in (controlled.draw_nulls, controlled.draw_exchanges)
        ]
        (row,) = gathered(case, parts)["effects"]
        # p_value is never the smaller, so further draws could bring neither down to ALPHA.
        if round(row["unchanged_p_value"] * (1 + draws.stop)) > ALPHA * (1 + DRAWS):
            break
    return case, row | {"imaged": case.pair.imaged}


def synthetic(rats, seed, goal_runs_first=False, with_thesis=False):
    rat = simulate(Rat(**NO_NUISANCES | rats[seed % len(rats)]), seed)
    recordings = list(rat.epochs.values())[:: -1 if goal_runs_first else 1]
    case, row = examine(cleaned(recordings, rat.arena), rat.rewards, seed)
    if with_thesis:
        for effect in thesis.simulate(case, "post", range(5))["effects"]:
            row[f"thesis yes, {effect['normalisation']}"] = bool(effect["faster_or_lower"])
    return row


def chosen_by_rule(seed, goal_runs_first=False):
    """Place cells that remap at random, of which a rule keeps about a third."""
    short = {"pre_duration": 700, "post_duration": 700, "pull": 0}
    rat = simulate(Rat(**DEFAULTS | REMAPPED | short), seed)
    read = dict(zip(EPOCHS[:: -1 if goal_runs_first else 1], rat.epochs.values(), strict=True))
    roster, maps = Roster.by_id(read), MapSettings(**RULES[seed % len(RULES)])
    epochs = chosen_frames(
        roster, lambda epoch: roster.frames(epoch, read[epoch], rat.arena.geometry, maps), EPOCHS
    )
    return examine(epochs, rat.rewards, seed)[1]


def calcium_conditions(count):
    nulls = {
        kind: partial(synthetic, [STEADY | rat | {"pull": 0} for rat in rats])
        for kind, rats in IMAGED.items()
    }
    chosen = {}
    for kind, still in (nulls | {"spikes chosen by rule": chosen_by_rule}).items():
        chosen[kind] = Condition(still, count, len(chosen))
        reverse = partial(still, goal_runs_first=True)
        chosen[f"{kind}, goal runs first"] = Condition(reverse, count, len(chosen))
    pulled = {"spikes": {}, "slow indicator": SLOW_INDICATOR, "sparse events": SPARSE_EVENTS}
    return chosen | {  # they share their seeds, and so their spikes
        f"pull 0.3, {kind}": Condition(partial(synthetic, [STEADY | rat]), 2 * count // 3, 20)
        for kind, rat in pulled.items()
    }


def real(recordings, half_width, seed, deal=None):
    """Two real epochs, or one that `deal` divides, with three arbitrary reward sites."""
    random = np.random.default_rng(seed)
    arena = Arena(x=(-half_width, half_width), y=(-half_width, half_width))
    whole = [clean(replace(each, spikes={}), arena.geometry, MapSettings()) for each in recordings]
    visited = np.all([valid_bins(frames) for frames in whole], axis=0)
    rewards = random.choice(arena.geometry.centres[visited], 3, replace=False)
    rewards = np.minimum(rewards, half_width).tolist()  # the last bin may reach past the wall
    if deal:
        (one,), early = recordings, deal(whole[0], rewards, random)
        recordings = [
            replace(one, time=one.time[part], position=one.position[part])
            for part in (early, ~early)
        ]
    epochs = cleaned(recordings, arena)
    speeds = {f"{k} speed at sites": speeds_by_rewards(v, rewards)[0] for k, v in epochs.items()}
    return examine(epochs, rewards, seed)[1] | speeds


def redrawn(recording, half_width, seed, deal):
    """As `real`, with Poisson spikes from the cells' own maps, so that nothing can have changed."""
    arena = Arena(x=(-half_width, half_width), y=(-half_width, half_width))
    frames = clean(recording, arena.geometry, MapSettings())
    sums, usable = map_sums(frames), frames.usable
    maps = sums.spikes / np.maximum(sums.time[:, None], 1e-9)
    rates = arena.geometry.interpolation(frames.place[usable]) @ maps
    counts = np.random.default_rng([1, seed]).poisson(rates * frames.duration[usable, None])
    trains = (np.repeat(frames.time[usable], own) for own in counts.T)
    spikes = dict(zip(frames.cells, trains, strict=True))
    return real([replace(recording, spikes=spikes)], half_width, seed, deal)


def blocks_of(frames, seconds):
    return ((frames.time - frames.time[0]) // seconds).astype(int)


def at_random(frames, _rewards, random):
    block = blocks_of(frames, DEALT_BLOCK)
    return random.permutation(block.max() + 1)[block] % 2 == 0


def in_halves(frames, _rewards, _random):
    return frames.time < np.median(frames.time)


def by_speed(frames, rewards, random, post_is_slower):
    """Of the blocks near a site, one epoch gets the faster half. The rest are dealt at random."""
    block, kept = blocks_of(frames, SPEED_BLOCK), frames.kept
    steps = np.nan_to_num(np.linalg.norm(np.gradient(frames.position, axis=0), axis=1))
    close = np.linalg.norm(frames.position[:, None] - rewards, axis=2).min(axis=1) < NEAR
    near = np.bincount(block, close & kept) > 0.5 * np.bincount(block, kept)
    speed = np.bincount(block, steps * kept) / np.maximum(np.bincount(block, kept), 1)
    faster = speed > np.median(speed[near])
    return np.where(near, faster == post_is_slower, random.random(len(near)) < 0.5)[block]


def conditions(study, count, data=None):
    """By name, what to run. Conditions share seeds only where the tables above say so."""
    if study == "calibration":
        chosen = {}
        for number, (kind, rats) in enumerate(NUISANCES.items()):
            still = partial(synthetic, [rat | {"pull": 0} for rat in rats])
            chosen[kind] = Condition(still, count, 2 * number)
            reverse = partial(still, goal_runs_first=True)
            chosen[f"{kind}, goal runs first"] = Condition(reverse, count, 2 * number + 1)
        plain = partial(synthetic, [{"pull": 0}], with_thesis=True)
        return chosen | {"no nuisance": Condition(plain, count, len(chosen))}
    if study == "calcium":
        return calcium_conditions(count)
    if study == "power":
        return {
            name: Condition(partial(synthetic, [rat]), int(share * count), number)
            for number, group in enumerate(PULLS.values())
            for name, (rat, share) in group.items()
        }

    def read(**files):
        return EpochSettings.model_validate(files).read()

    entorhinal = read(position=data / "stensola2012-mec", position_scale=0.45)
    stensola = partial(real, [entorhinal], 75)
    rooms = [data / "alme2014-rat19251" / name for name in ("familiar-1", "familiar-2")]
    alme = [read(position=room / "position.csv", spikes=room / "spikes.csv") for room in rooms]
    deals = {
        "post slower at the sites": partial(by_speed, post_is_slower=True),
        "pre slower at the sites": partial(by_speed, post_is_slower=False),
        "blocks dealt at random": at_random,
        "first half against second": in_halves,
    }
    pairs = {f"Stensola, {name}": partial(stensola, deal=deal) for name, deal in deals.items()}
    pairs["Alme, familiar-1 against familiar-2"] = partial(real, alme, 50)
    control = "Redrawn spikes, pre slower at the sites"
    pairs[control] = partial(redrawn, entorhinal, 75, deal=deals["pre slower at the sites"])
    multiples = {name: 2 for name in pairs if "slower" in name} | {control: 4}
    return {
        name: Condition(each, count * multiples.get(name, 1), number)
        for number, (name, each) in enumerate(pairs.items())
    }


def attempt(function, seed):
    try:
        return function(seed)
    except IncomparableError as error:
        return {"skipped": str(error)}


def run(chosen, log, first_seed, workers=None):
    """The rows of each condition."""
    log.touch()
    rows = {(r["condition"], r["seed"]): r for r in map(json.loads, log.read_text().splitlines())}
    seeds = {
        name: [first_seed + SEEDS_A_CONDITION * each.seeds + n for n in range(each.count)]
        for name, each in chosen.items()
    }
    with open_pool(workers) as pool, log.open("a") as stream:
        shared = {name: pool.share(each.examine) for name, each in chosen.items()}
        missing = [(n, seed) for n in chosen for seed in seeds[n] if (n, seed) not in rows]
        missing.sort(key=lambda item: item[1] % SEEDS_A_CONDITION)  # all advance together
        for outcome in pool.run(Work(attempt, (shared[n], s), n, (n, s)) for n, s in missing):
            name, seed = outcome.work.tag
            if outcome.error:
                raise RuntimeError(f"{name}, seed {seed}: {outcome.error}")
            rows[name, seed] = {"condition": name, "seed": seed, **outcome.value}
            print(json.dumps(rows[name, seed]), file=stream, flush=True)
    return {name: [rows[name, seed] for seed in seeds[name]] for name in chosen}


def verdicts(effects, animals, recordings, margin=0.0):
    """The share of each verdict, over cohorts that are dealt at random from the net `effects`."""
    random, found = np.random.default_rng(0), Counter()
    for _ in range(COHORTS):
        cohort = random.choice(effects, (animals, recordings), replace=False)
        found[over_animals(cohort.mean(axis=1), margin)["verdict"]] += 1 / COHORTS
    return found


def describe(name, everything):
    rows = [row for row in everything if "skipped" not in row]
    parts = [f"{name}: {len(rows)} recordings, {len(everything) - len(rows)} skipped"]
    for key in rows[0]:
        values = np.array([row[key] for row in rows if key in row])
        if key in ("p_value", "unchanged_p_value"):
            parts.append(f"{key} <= {ALPHA} in {np.mean(values <= ALPHA):.1%}")
        elif key == "net_effect" or key.endswith("speed at sites"):
            error = np.nanstd(values) / len(values) ** 0.5
            parts.append(f"{key} {np.nanmean(values):+.4f} +- {error:.4f}")
        elif key.startswith("thesis"):
            parts.append(f"{key} {values.mean():.0%}")
    margin = IMAGED_MARGIN if any(row.get("imaged") for row in rows) else 0.0
    for animals in (6, 4) if len(rows) >= 18 else ():
        found = verdicts([row["net_effect"] for row in rows], animals, 3, margin)
        shares = ", ".join(f"{k} {v:.1%}" for k, v in sorted(found.items()) if k != "Not shown")
        parts.append(f"{animals} animals x 3: {shares}")
    return "; ".join(parts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=list(FIRST_SEEDS))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--count", type=int, default=60, help="recordings of each kind")
    parser.add_argument("--first-seed", type=int)
    parser.add_argument("--only", default="", help="the conditions whose names hold this text")
    parser.add_argument("--log", type=Path, help="default: compare-STUDY.jsonl")
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    if given.study == "real-spikes" and given.data is None:
        parser.error("real-spikes needs --data")
    every = conditions(given.study, given.count, given.data)
    found = run(
        {name: each for name, each in every.items() if given.only in name},
        given.log or Path(f"compare-{given.study}.jsonl"),
        FIRST_SEEDS[given.study] if given.first_seed is None else given.first_seed,
        given.workers,
    )
    if given.study in ("calibration", "calcium"):
        found["all"] = [r for name, rows in found.items() for r in rows if "pull" not in name]
    for name, rows in found.items():
        print(describe(name, rows))
