"""Spatial information against pynapple and opexebo, and the cost of many epochs.

    python jobs/benchmarks/measures.py [--data FOLDER] [--only peers|epochs]

The peers need the `benchmark` extra, and stensola2012-mec/ in FOLDER. The imaged epochs write
1.5 GB to the temporary folder. Times are processor seconds on one thread.
"""

from common import print_ratio  # isort: skip

import argparse
import json
import tempfile
import time
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from maps import BOX, run_job
from scipy import sparse

from tdray.analysis.cells import information
from tdray.analysis.epoch_maps import epoch_maps
from tdray.recordings.frames import clean
from tdray.recordings.readers.epoch import EpochSettings
from tdray.recordings.settings import MapSettings
from tdray.recordings.simulator.rat import Rat, simulate

SHIFTS, CELLS, SECONDS, IMAGING_RATE = 1000, 500, 1200, 30


def by_pynapple(rates, seconds):
    """[cell]: bits per spike, from `rates` [bin, cell]."""
    import pynapple as nap
    import xarray

    curves = xarray.DataArray(rates.T, dims=("unit", "bin"), attrs={"occupancy": seconds})
    means = seconds @ rates / seconds.sum()
    return nap.compute_mutual_information(curves, means)["bits/spike"].to_numpy()


def by_opexebo(rates, seconds):
    from opexebo.analysis import rate_map_stats

    time_map = np.ma.array(seconds[:, None])
    stats = (rate_map_stats(np.ma.array(each[:, None]), time_map) for each in rates.T)
    return np.array([each["spatial_information_content"] for each in stats])


def loop(frames, peer):
    """The same shifts and squares. Only the information is the peer's: the maps are made by one
    sparse product for all cells, which is faster than either peer's own way."""
    weights, middles = information.slices(frames, SHIFTS)
    activity = weights @ frames.counts
    squares = information.squares(frames, middles)
    _, bins, visits = np.unique(squares, return_inverse=True, return_counts=True)
    stride, slices = len(bins) // SHIFTS, np.arange(len(bins))
    bits = []
    for shift in range(SHIFTS):
        rolled = np.roll(bins, -shift * stride)
        adding = sparse.csc_array(
            (np.ones(len(bins), np.float32), rolled, np.r_[slices, len(bins)])
        )
        bits.append(peer(adding @ activity / visits[:, None], 1.0 * visits))
    return (np.array(bits) >= bits[0]).mean(axis=0)


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def peers(data):
    files = {"position": Path(data) / "stensola2012-mec", "position_scale": 0.45}
    frames = clean(EpochSettings.model_validate(files).read(), BOX.geometry, MapSettings())
    maps = epoch_maps(frames)
    given = maps.rates, maps.dwell[maps.valid]
    bits = information.spatial_information(*given)
    runs = [timed(information.shift_test, frames, SHIFTS) for _ in range(3)]
    test, ours = runs[0][0], min(seconds for _, seconds in runs)
    print(f"tdray     {ours:6.2f} s for {SHIFTS:,} shifts of {len(bits)} cells")
    theirs = {}
    for peer in (by_pynapple, by_opexebo):
        name, apart = peer.__name__.removeprefix("by_"), np.abs(peer(*given) / bits - 1).max()
        p_values, theirs[name] = timed(loop, frames, peer)
        print(
            f"{name:9} {theirs[name]:6.2f} s; on the same maps the information differs by up to "
            f"{apart:.2g} of itself, and p by {np.abs(p_values - test.p_value).max():.3f}"
        )
    peer = min(theirs, key=theirs.get)
    print_ratio("Shift test", SHIFTS / ours, SHIFTS / theirs[peer], "shifts/s", peer)


def write_epochs(folder, count, imaged):
    """Each day has a path of its own, and the same place fields. Returns the days' keys."""
    random = np.random.default_rng(0)
    centres = random.uniform(10, 140, (CELLS, 2)).astype(np.float32)
    for day in range(count):
        path = simulate(Rat(cells=1, pre_duration=SECONDS, post_duration=30), day).epochs["pre"]
        np.save(folder / f"position{day}.npy", np.column_stack([path.time, path.position]))
        times, seen = (
            np.arange(SECONDS * IMAGING_RATE) / IMAGING_RATE,
            ~np.isnan(path.position[:, 0]),
        )
        x, y = (
            np.interp(times, path.time[seen], a).astype(np.float32) for a in path.position[seen].T
        )
        squares = (x[:, None] - centres[:, 0]) ** 2 + (y[:, None] - centres[:, 1]) ** 2
        chance = (0.2 + 12 * np.exp(-squares / 200)) / IMAGING_RATE
        fired = random.random(chance.shape, np.float32) < chance
        keys = {"position": f"position{day}.npy"}
        if imaged:
            np.save(
                folder / f"activity{day}.npy", fired + random.random(fired.shape, np.float32) / 9
            )
            yield keys | {"activity": f"activity{day}.npy", "activity_rate": IMAGING_RATE}
        else:
            sample, cell = np.nonzero(fired)
            spikes = times[sample] + random.random(len(sample)) / IMAGING_RATE
            np.savez(folder / f"spikes{day}.npz", time=spikes, cell=cell)
            yield keys | {"spikes": f"spikes{day}.npz"}


def epochs(kinds, counts):
    for imaged in (False, True):
        with tempfile.TemporaryDirectory() as scratch:
            days = list(write_epochs(Path(scratch), max(counts), imaged))
            for kind, count in ((kind, count) for kind in kinds for count in counts):
                job = [
                    f'kind = "{kind}"',
                    'arena = { x = [0, 150], y = [0, 150], shape = "circle" }',
                ]
                job += ["[[recording]]", 'name = "synthetic"', "rewards = [[45, 55], [105, 95]]"]
                for number, keys in enumerate(days[:count]):
                    job.append(f"[recording.epochs.day{number}]")
                    job += [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
                Path(scratch, "job.toml").write_text("\n".join(job))
                cells = "imaged cells" if imaged else "cells"
                run_job(scratch, f"{kind}, {count:2} epochs of {CELLS} {cells}", "--workers=0")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--only", choices=["peers", "epochs"])
    parser.add_argument("--kinds", nargs="+", choices=["maps", "compare"], default=["maps"])
    parser.add_argument("--counts", nargs="+", type=int, default=[5, 10, 20], help="of epochs")
    arguments = parser.parse_args()
    if arguments.only != "epochs":
        if arguments.data and find_spec("pynapple") and find_spec("opexebo"):
            warnings.simplefilter("ignore")  # of the peers, at each shift
            peers(arguments.data)
        else:
            print("Peers left out: they need --data, pynapple and opexebo.")
    if arguments.only != "peers":
        epochs(arguments.kinds, arguments.counts)
