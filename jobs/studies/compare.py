"""How often does the controlled comparison say yes, when it should and when it should not?

    python jobs/studies/compare.py calibration      # synthetic rats whose cells do not change
    python jobs/studies/compare.py power            # synthetic rats whose fields move
    python jobs/studies/compare.py real-spikes --data DATA

DATA holds stensola2012-mec/ and alme2014-rat19251/. Each recording gets the declared endpoint and
39 null draws. Results go to a log as they come, and a second run does only what the log lacks.
The method was developed on seeds below 10,000.
"""

import argparse
import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tdray.cluster.pool import Work, open_pool
from tdray.experiments.compare import controlled, thesis
from tdray.experiments.compare.animals import ALPHA
from tdray.experiments.compare.endpoint import log_ratio
from tdray.experiments.compare.pair import IncomparableError, Pair
from tdray.experiments.compare.settings import EPOCHS, Controls
from tdray.recordings.frames import clean
from tdray.recordings.rate_maps import valid_bins
from tdray.recordings.readers.epoch import EpochSettings
from tdray.recordings.recording import cell_order
from tdray.recordings.settings import MapSettings
from tdray.recordings.simulator.rat import CHEESEBOARD, Rat, simulate
from tdray.tasks.arena import Arena

DRAWS = 39
FIRST_SEEDS = {"real-spikes": 10_000, "calibration": 20_000, "power": 30_000}
DEALT_BLOCK = 30.0  # s
NULLS = {  # the variants of a kind take turns
    "different coverage": [{"post_coverage": 0.4}, {"pre_coverage": 0.5}],
    "doubled gain": [{"gain": 2}],
    "unequal durations": [
        {"pre_duration": 900, "post_duration": 2700},
        {"pre_duration": 1800, "post_duration": 900},
    ],
    "bursty spikes": [{"burstiness": 3}],
}
PULLS = {  # the rat, and its share of --count
    "20 cells, pull 0.3": ({}, 2),
    "20 cells, pull 0.1": ({"pull": 0.1}, 0.5),
    "20 cells, pull 0.2": ({"pull": 0.2}, 0.5),
    "20 cells, pull 0.4": ({"pull": 0.4}, 0.5),
    "20 cells, pull 0.5": ({"pull": 0.5}, 0.5),
    "5 cells, pull 0.3": ({"cells": 5}, 0.5),
    "10 cells, pull 0.3": ({"cells": 10}, 0.5),
    "40 cells, pull 0.3": ({"cells": 40}, 0.5),
    "80 cells, pull 0.3": ({"cells": 80}, 0.5),
    "20 grid cells, pull 0.3": ({"grid_share": 1}, 0.5),
    "20 cells, pull 0.3, epochs twice as long": (
        {"pre_duration": 2600, "post_duration": 3000},
        0.5,
    ),
    "5 cells, no pull": ({"cells": 5, "pull": 0}, 1),
    "80 cells, no pull": ({"cells": 80, "pull": 0}, 1),
}


def cleaned(recordings, arena):
    cells = cell_order(cell for recording in recordings for cell in recording.spikes)
    frames = [clean(recording, arena, MapSettings(), cells) for recording in recordings]
    return dict(zip(EPOCHS, frames, strict=True))


def examine(epochs, rewards, seed):
    pair = Pair(epochs, rewards)
    case = controlled.Case(pair, controls=Controls(seed=seed))
    (effect,) = controlled.observe(case, "post")["effects"]
    return case, controlled.judged(effect, controlled.draw_nulls(case, "post", range(DRAWS)))


def synthetic(rats, seed, with_thesis=False):
    rat = simulate(Rat(**rats[seed % len(rats)]), seed)
    case, row = examine(cleaned(rat.epochs.values(), CHEESEBOARD), rat.rewards, seed)
    row["noise_free_effect"] = noise_free_effect(case, rat.truth)
    if with_thesis:
        for effect in thesis.simulate(case, "post", range(5))["effects"]:
            row[f"thesis yes, {effect['normalisation']}"] = bool(effect["faster_or_lower"])
    return row


def noise_free_effect(case, truth):
    """The endpoint on the true fields: what unlimited spikes would give on the same chains."""
    x, y = (np.unique(axis) for axis in CHEESEBOARD.centres.T)
    rates = [[cell.rate(x, y).ravel() for cell in truth[epoch].values()] for epoch in EPOCHS]
    maps = np.transpose([rates, rates], (3, 1, 0, 2))[case.pair.ground]
    endpoint = case.endpoint("post")
    return float(log_ratio(endpoint.areas(endpoint.tune([maps])))[0])


def real(recordings, half_width, seed, deal=None):
    """Two real epochs, or one that `deal` divides, with three arbitrary reward sites."""
    random = np.random.default_rng(seed)
    if deal:
        (whole,) = recordings
        early = deal(whole.time - whole.time[0], random)
        recordings = [
            replace(whole, time=whole.time[part], position=whole.position[part])
            for part in (early, ~early)
        ]
    arena = Arena(x=(-half_width, half_width), y=(-half_width, half_width))
    epochs = cleaned(recordings, arena)
    visited = valid_bins(epochs["pre"]) & valid_bins(epochs["post"])
    rewards = random.choice(arena.centres[visited], 3, replace=False)
    rewards = np.minimum(rewards, half_width).tolist()  # the last bin may reach past the wall
    return examine(epochs, rewards, seed)[1]


def at_random(time, random):
    block = (time // DEALT_BLOCK).astype(int)
    return random.permutation(block.max() + 1)[block] % 2 == 0


def in_halves(time, _random):
    return time < time[-1] / 2


def conditions(study, count, data=None):
    """By name: a function of the seed, and the number of recordings."""
    if study == "calibration":
        nulls = {kind: [rat | {"pull": 0} for rat in rats] for kind, rats in NULLS.items()}
        return {k: (partial(synthetic, v, with_thesis=True), count) for k, v in nulls.items()}
    if study == "power":
        return {k: (partial(synthetic, [rat]), int(n * count)) for k, (rat, n) in PULLS.items()}

    def read(**files):
        return EpochSettings.model_validate(files).read()

    stensola = [read(position=data / "stensola2012-mec", position_scale=0.45)]
    rooms = [data / "alme2014-rat19251" / name for name in ("familiar-1", "familiar-2")]
    alme = [read(position=room / "position.csv", spikes=room / "spikes.csv") for room in rooms]
    return {
        "Stensola, blocks dealt at random": (
            partial(real, stensola, 75, deal=at_random),
            2 * count,
        ),
        "Stensola, first half against second": (partial(real, stensola, 75, deal=in_halves), count),
        "Alme, familiar-1 against familiar-2": (partial(real, alme, 50), count),
    }


def attempt(function, seed):
    try:
        return function(seed)
    except IncomparableError as error:
        return {"skipped": str(error)}


def run(chosen, log, first_seed, workers=None):
    """The rows of each condition. No two conditions share a seed."""
    log.touch()
    rows = {(r["condition"], r["seed"]): r for r in map(json.loads, log.read_text().splitlines())}
    seeds = {}
    for name, (_, count) in chosen.items():
        seeds[name] = range(first_seed, first_seed + count)
        first_seed += count
    with open_pool(workers) as pool, log.open("a") as stream:
        shared = {name: pool.share(function) for name, (function, _) in chosen.items()}
        missing = [(n, seed) for n in chosen for seed in seeds[n] if (n, seed) not in rows]
        for outcome in pool.run(Work(attempt, (shared[n], s), n, (n, s)) for n, s in missing):
            name, seed = outcome.work.tag
            if outcome.error:
                raise RuntimeError(f"{name}, seed {seed}: {outcome.error}")
            rows[name, seed] = {"condition": name, "seed": seed, **outcome.value}
            print(json.dumps(rows[name, seed]), file=stream, flush=True)
    return {name: [rows[name, seed] for seed in seeds[name]] for name in chosen}


def describe(name, everything):
    rows = [row for row in everything if "skipped" not in row]
    found = sum(row["p_value"] <= ALPHA for row in rows)
    parts = [f"{name}: p <= {ALPHA} in {found} of {len(rows)} ({found / len(rows):.1%})"]
    if len(rows) < len(everything):
        parts.append(f"{len(everything) - len(rows)} skipped")
    for key in rows[0]:
        values = np.array([row[key] for row in rows])
        if key in ("effect", "net_effect", "noise_free_effect"):
            parts.append(f"{key} {values.mean():+.3f} (s.d. {values.std():.3f})")
        elif key.startswith("thesis"):
            parts.append(f"{key} {values.mean():.0%}")
    return "; ".join(parts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=["calibration", "power", "real-spikes"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--count", type=int, default=100, help="recordings of each kind")
    parser.add_argument("--first-seed", type=int)
    parser.add_argument("--log", type=Path, help="default: compare-STUDY.jsonl")
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    if given.study == "real-spikes" and given.data is None:
        parser.error("real-spikes needs --data")
    found = run(
        conditions(given.study, given.count, given.data),
        given.log or Path(f"compare-{given.study}.jsonl"),
        FIRST_SEEDS[given.study] if given.first_seed is None else given.first_seed,
        given.workers,
    )
    if given.study == "calibration":
        found["all"] = [row for rows in found.values() for row in rows]
    for name, rows in found.items():
        print(describe(name, rows))
