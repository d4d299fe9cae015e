"""Rate maps against pynapple and opexebo, and their cost as recordings grow.

    python jobs/benchmarks/maps.py [--data FOLDER] [--only peers|scale|calcium]

The peers need the `benchmark` extra, and stensola2012-mec/ in FOLDER. The largest recording writes
0.5 GB of text to the temporary folder, and the imaged one 0.9 GB of arrays.
 Times are processor seconds on one thread.
"""

from common import print_ratio  # isort: skip

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy.ndimage import gaussian_filter

from tdray.recordings.frames import clean
from tdray.recordings.rate_maps import correlation, map_sums, valid_bins
from tdray.recordings.readers.epoch import EpochSettings
from tdray.recordings.settings import MapSettings
from tdray.recordings.simulator.rat import Rat, simulate
from tdray.tasks.arena import Arena

BOX = Arena(x=(-75, 75), y=(-75, 75))
SIZES = ((100, 720), (1000, 720), (100, 7200), (1000, 7200))  # cells, seconds
RATE = 5.0  # Hz
JOB = """kind = "maps"
arena = { x = [0, 150], y = [0, 150] }
recording = [{ name = "synthetic", pre = { position = "position.csv", spikes = "spikes.csv" } }]
"""


def with_tdray(recording, _kept):
    """It alone pays for cleaning the frames: the peers are handed its speed filter."""
    frames = clean(recording, BOX.geometry, MapSettings(), list(recording.spikes))
    sums = map_sums(frames)
    return sums.rates(sums.valid(frames))


def smoothed_ratio(spikes, seconds):
    """[bin, cell]. A Gaussian of one bin, on all cells at once: faster than opexebo's `smooth`."""
    with np.errstate(invalid="ignore", divide="ignore"):
        rates = gaussian_filter(spikes, 1, mode="constant", radius=3, axes=(1, 2))
        rates /= gaussian_filter(seconds, 1, mode="constant", radius=3)
    return rates.reshape(len(rates), -1).T


def with_pynapple(recording, kept):
    import pynapple as nap

    frame = np.median(np.diff(recording.time))
    change = np.flatnonzero(np.diff(kept, prepend=False, append=False))
    running = nap.IntervalSet(
        recording.time[change[::2]] - frame / 2, recording.time[change[1::2] - 1] + frame / 2
    )
    whole = nap.IntervalSet(recording.time[0], recording.time[-1])
    cells = nap.TsGroup(
        {number: nap.Ts(train) for number, train in enumerate(recording.spikes.values())},
        time_support=whole,
        bypass_check=True,
    )
    position = nap.TsdFrame(recording.time, recording.position)
    counts = nap.compute_tuning_curves(
        cells, position, 50, [BOX.x, BOX.y], epochs=running, fs=1 / frame, return_counts=True
    )
    return smoothed_ratio(counts.values, counts.attrs["occupancy"] * frame)


def with_opexebo(recording, kept):
    """It takes the spikes' positions, which its users look up themselves."""
    from opexebo.analysis import rate_map, spatial_occupancy

    times, (x, y) = recording.time, recording.position.T
    bins = {"arena_size": (150, 150), "bin_width": 3, "limits": (*BOX.x, *BOX.y)}
    seconds = spatial_occupancy(times, recording.position[kept].T, **bins)[0]
    borders = (times[1:] + times[:-1]) / 2
    maps = []
    for train in recording.spikes.values():
        frame = np.searchsorted(borders, train)
        frame = frame[kept[frame]]
        maps.append(rate_map(seconds, np.array([times[frame], x[frame], y[frame]]), **bins).data)
    seconds = seconds.filled(0)
    return smoothed_ratio((np.array(maps) * seconds).swapaxes(1, 2), seconds.T)


def peers(data):
    files = {"position": Path(data) / "stensola2012-mec", "position_scale": 0.45}
    recording = EpochSettings.model_validate(files).read()
    frames = clean(recording, BOX.geometry, MapSettings())
    kept, valid, ours = frames.kept, valid_bins(frames), with_tdray(recording, None)
    best = {}
    for method in (with_tdray, with_pynapple, with_opexebo):
        name, maps = method.__name__.removeprefix("with_"), method(recording, kept)  # compiles
        agreement = correlation(ours, maps if method is with_tdray else maps[valid]).min()
        timer = timeit.Timer(lambda method=method: method(recording, kept), timer=time.process_time)
        best[name] = min(timer.repeat(15, 1))
        print(
            f"{name:9} {1000 * best[name]:6.1f} ms for {len(frames.cells)} cells; "
            f"lowest correlation with tdray's maps {agreement:.3f}"
        )
    peer = min(("pynapple", "opexebo"), key=best.get)
    ours, theirs = (len(frames.cells) / best[name] for name in ("tdray", peer))
    print_ratio("Rate maps", ours, theirs, "maps/s", peer)


def write_recording(folder, cells, duration):
    """Spikes in order of time, as a sorter exports them, a minute at a time."""
    path = simulate(Rat(cells=1, pre_duration=duration, post_duration=30), 0).epochs["pre"]
    x, y = path.position.round(2).T
    positions = pa.table({"time": path.time.round(4), "x": x, "y": y})
    pyarrow.csv.write_csv(positions, folder / "position.csv")
    rng, count = np.random.default_rng(0), int(60 * RATE * cells)
    schema = pa.schema({"time": pa.float64(), "cell": pa.int64()})
    with pyarrow.csv.CSVWriter(folder / "spikes.csv", schema) as writer:
        for start in range(0, duration, 60):
            times = np.sort(rng.uniform(start, start + 60, count)).round(5)
            writer.write(pa.table([times, rng.integers(cells, size=count)], schema=schema))
    (folder / "job.toml").write_text(JOB)


def run_job(folder, label, *options):
    command = [
        sys.executable,
        "-m",
        "tdray",
        "run",
        "job.toml",
        "--out",
        tempfile.mkdtemp(dir=folder),
        *options,
    ]
    start = time.perf_counter()
    run = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(run.pid, 0)
    if status:
        sys.exit(f"tdray run failed with {label}")
    print(
        f"{label}, from the files to the report: {usage.ru_utime + usage.ru_stime:4.1f} s "
        f"({time.perf_counter() - start:.1f} s on the clock), {usage.ru_maxrss / 1e6:.2f} GB",
        flush=True,
    )


def scale():
    for cells, duration in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            write_recording(Path(scratch), cells, duration)
            run_job(scratch, f"{cells:5} cells over {duration:4} s")


def calcium():
    """An hour of 2,000 cells at 30 Hz, as one array and as a suite2p folder with some noise."""
    cells, samples = 2000, 3600 * 30
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_recording(folder, 1, 3600)
        for layout, activity, file, shape in (
            ("[sample, cell] array", "dff.npy", "dff.npy", (samples, cells)),
            ("suite2p folder", "plane0", "plane0/spks.npy", (cells, samples)),
        ):
            (folder / file).parent.mkdir(exist_ok=True)
            with (folder / file).open("wb") as stream:  # in parts: a child inherits this peak
                header = {"descr": "<f4", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(stream, header)
                for _ in range(100):
                    rng.random(cells * samples // 100, np.float32).tofile(stream)
            is_cell = np.column_stack([np.arange(cells) % 100 > 0, np.ones(cells)])
            np.save(folder / Path(file).with_name("iscell.npy"), is_cell)
            keys = f'activity = "{activity}", activity_rate = 30'
            (folder / "job.toml").write_text(JOB.replace('spikes = "spikes.csv"', keys))
            run_job(folder, f"{cells:,} imaged cells over an hour, in a {layout}")
            (folder / file).unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--only", choices=["peers", "scale", "calcium"])
    arguments = parser.parse_args()
    if arguments.only in (None, "peers"):
        if arguments.data and find_spec("pynapple") and find_spec("opexebo"):
            peers(arguments.data)
        else:
            print("Peers left out: they need --data, pynapple and opexebo.")
    if arguments.only in (None, "scale"):
        scale()
    if arguments.only in (None, "calcium"):
        calcium()
