"""One small recording, and a writer for each format that gives the settings to read it back."""

import gzip
import json
import pickle
from datetime import UTC, datetime, timedelta

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from scipy.io import savemat

from tests.recordings.builders import field, recording, sweep, write_epoch, write_table

RATE = 39.0625
TIME = np.arange(1500) / RATE
POSITION = sweep(TIME).round(2)
SPIKES = {
    str(cell): field(TIME, POSITION, centre, cell, width=30).round(4).clip(0)
    for cell, centre in ((2, (40, 40)), (3, (100, 60)), (10, (70, 120)))
}
POSITION[300:320] = np.nan
CLEAN = recording(TIME, POSITION, **SPIKES)
X, Y = POSITION.T
SPIKE_TIME = np.concatenate(list(SPIKES.values()))
SPIKE_CELL = np.repeat([2, 3, 10], [len(train) for train in SPIKES.values()])
COUNTS = {
    c: np.bincount(np.rint(t * RATE).astype(int), minlength=len(TIME)) for c, t in SPIKES.items()
}
COUNT_ROWS = np.column_stack(list(COUNTS.values()))


def csv(folder):
    return write_epoch(folder, CLEAN)


def csv_of_counts(folder):
    rows = np.column_stack([TIME, POSITION, COUNT_ROWS]).tolist()
    path = write_table(folder / "all.csv", ["time", "x", "y", *COUNTS], rows)
    return {"position": path, "spikes": path}


def csv_without_times(folder):
    return {
        "position": write_table(folder / "xy.csv", ["x", "y"], POSITION.tolist()),
        "spikes": write_table(folder / "counts.csv", list(COUNTS), COUNT_ROWS.tolist()),
        "frame_rate": RATE,
    }


def text_in_other_units(folder):
    frames = np.column_stack([TIME * 1000, POSITION * 10]).tolist()
    spikes = np.column_stack([SPIKE_CELL, SPIKE_TIME * 30_000]).tolist()
    return {
        "position": write_table(folder / "led.txt", ["clock", "red_a", "red_b"], frames, "\t"),
        "spikes": write_table(folder / "units.txt", ["id", "clock"], spikes, "  "),
        "columns": {"time": "clock", "x": "red_a", "y": "red_b", "cell": "id"},
        "time_scale": 0.001,
        "spike_time_scale": 1 / 30_000,
        "position_scale": 0.1,
    }


def parquet(folder):
    cells = pa.array(SPIKE_CELL.astype(str)).dictionary_encode()
    elapsed = pa.array(np.rint(TIME * 1e6).astype(int), pa.duration("us"))
    pq.write_table(pa.table({"y": Y, "x": X, "time": elapsed}), folder / "position.parquet")
    pq.write_table(pa.table({"time": SPIKE_TIME, "unit_id": cells}), folder / "spikes.parquet")
    return {"position": folder / "position.parquet", "spikes": folder / "spikes.parquet"}


def parquet_of_counts(folder):
    pq.write_table(pa.table({"time": TIME, **COUNTS}), folder / "counts.parquet")
    return parquet(folder) | {"spikes": folder / "counts.parquet"}


def npz(folder):
    np.savez(folder / "all.npz", time=TIME, x=X, y=Y, spike_time=SPIKE_TIME, spike_cell=SPIKE_CELL)
    return {"position": folder / "all.npz"}


def npy(folder):
    np.save(folder / "position.npy", np.column_stack([TIME, POSITION]))
    np.save(folder / "spikes.npy", np.column_stack([SPIKE_TIME, SPIKE_CELL]))
    return {"position": folder / "position.npy", "spikes": folder / "spikes.npy"}


def arrays(_folder):
    return {"position": {"time": TIME, "position": POSITION}, "spikes": SPIKES}


def arrays_of_counts(_folder):
    counts = {"counts": sparse.csr_array(COUNT_ROWS), "cells": list(COUNTS)}
    return {"position": POSITION, "spikes": counts, "frame_rate": RATE}


def kavli(folder, suffix="pos", shape="row"):
    track = {"post": TIME, "posx": X, "posy": Y, "posx2": [], "posy2": []}
    savemat(folder / f"rat_{suffix}.mat", track, oned_as=shape)
    for cell, train in SPIKES.items():
        savemat(folder / f"rat_T1C{cell}.mat", {"cellTS": train}, oned_as=shape)
    savemat(folder / "rat2_T1C1.mat", {"cellTS": TIME})
    return {"position": folder / f"rat_{suffix}.mat"}


def kavli_in_columns(folder):
    return kavli(folder, "POS", "column") | {"position": folder}


def neurosuite(folder, group="", marker=1023, rate=20_000):
    order = np.argsort(SPIKE_TIME)
    np.savetxt(
        folder / "rat.whl", np.nan_to_num(np.c_[POSITION, POSITION + 4], nan=marker), "%g", "\t"
    )
    np.savetxt(folder / f"rat.res{group}", np.r_[5, 9, SPIKE_TIME[order] * rate], "%.0f")
    np.savetxt(folder / f"rat.clu{group}", np.r_[3, 0, 1, SPIKE_CELL[order]], "%d")
    (folder / f"rat.des{group}").write_text("p1\nb1\n" + "x\n" * 6 + "p1\n")
    return {"position": folder / "rat.whl", "sampling_rate": 20_000}


def neurosuite_by_group(folder):
    rate = "<acquisitionSystem><samplingRate>30000</samplingRate></acquisitionSystem>"
    (folder / "rat.xml").write_text(f"<parameters>{rate}</parameters>")
    return {"position": neurosuite(folder, ".1", -1, 30_000)["position"]}


def neurosuite_with_the_group_first(folder):
    settings = neurosuite_by_group(folder)
    for kind in ("res", "clu", "des"):
        (folder / f"rat.{kind}.1").rename(folder / f"rat.1.{kind}")
    return settings


def neurosuite_beside_other_positions(folder):
    neurosuite_by_group(folder)
    return csv(folder) | {"spikes": folder / "rat.clu.1"}


def headerless(folder):
    np.savetxt(folder / "position.txt", np.c_[TIME, POSITION])
    np.savetxt(folder / "spikes.csv", np.c_[SPIKE_TIME, SPIKE_CELL], delimiter=",")
    return {"position": folder / "position.txt", "spikes": folder / "spikes.csv"}


def headerless_by_number(folder):
    np.savetxt(folder / "position.csv", np.c_[Y, X * 0 + 7, TIME, X], delimiter=";")
    np.savetxt(folder / "spikes.csv", np.c_[SPIKE_CELL, SPIKE_TIME], delimiter=",")
    columns = {"time": 2, "x": 3, "y": 0, "cell": 0}
    return {
        "position": folder / "position.csv",
        "spikes": folder / "spikes.csv",
        "columns": columns,
    }


def compressed(folder):
    settings = csv(folder)
    (folder / "spikes.csv.gz").write_bytes(gzip.compress((folder / "spikes.csv").read_bytes()))
    return settings | {"spikes": folder / "spikes.csv.gz"}


def transposed(_folder):
    counts = {"counts": COUNT_ROWS.T, "cells": list(COUNTS)}
    return {"position": POSITION.T, "spikes": counts, "frame_rate": RATE}


def matlab_structs(folder):
    """As CellExplorer lays them out."""
    spikes = {"times": np.array(list(SPIKES.values()), object), "cluID": [2, 3, 10], "sr": 2e4}
    behaviour = {"timestamps": TIME, "position": {"x": X, "y": Y}, "speed": X * 0}
    savemat(folder / "session.mat", {"behavior": behaviour, "spikes": spikes}, oned_as="column")
    return {"position": folder / "session.mat"}


def write_matlab_73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            file[name] = np.atleast_2d(value).T.astype(float)  # MATLAB stores by columns
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


def matlab_73(folder):
    variables = {"xy": POSITION, "fps": RATE, "st": SPIKE_TIME, "clu": SPIKE_CELL}
    path = write_matlab_73(folder / "session.mat", variables)
    return {"position": path, "columns": {"spike_time": "st", "cell": "clu"}}


def hdf5(folder):
    with h5py.File(folder / "session.h5", "w") as file:
        file["tracking/clock"], file["tracking/leds"] = TIME, np.c_[POSITION + 4, POSITION]
        file["lfp/timestamps"] = np.arange(9.0)
        for cell, train in SPIKES.items():
            file[f"sorted/units/{cell}"] = train
    columns = {"time": "clock", "x": "leds.2", "y": "tracking/leds.3", "spikes": "units"}
    return {"position": folder / "session.h5", "columns": columns}


def bonsai(folder):
    start = datetime.fromisoformat("2020-01-01T23:59:50+01:00")
    dates = [(start + timedelta(seconds=time)).isoformat(timespec="microseconds") for time in TIME]
    rows = zip(np.nan_to_num(X, nan=5), np.nan_to_num(Y, nan=9), X == X, dates, strict=True)
    header = ["Value.Centroid.X", "Value.Centroid.Y", "Value.IsValid", "Timestamp"]
    return csv(folder) | {"position": write_table(folder / "bonsai.csv", header, rows)}


def time_of_day(folder):
    times = [f"10:00:{time:09.6f}" for time in TIME]
    rows = zip(times, X, Y, strict=True)
    path = write_table(folder / "day.csv", ["Timestamp.TimeOfDay", "X", "Y"], rows)
    return csv(folder) | {"position": path, "time_offset": -36_000}


# A pose estimator's guess at a hidden point is somewhere else, with little confidence.
GUESSED = np.c_[np.nan_to_num(X, nan=5), np.nan_to_num(Y, nan=9), np.where(X == X, 0.95, 0.02)]
POSES = {
    ("rat", "head"): GUESSED,
    ("rat", "tail"): GUESSED + np.array([6, 0, 0]),
    ("other", "head"): GUESSED[::-1],
    ("other", "tail"): GUESSED[::-1],
}
POSE_KEYS = {"individual": "rat", "body_part": "head", "frame_rate": RATE}


def deeplabcut(folder):
    levels = [("net", *pose, axis) for pose in POSES for axis in ("x", "y", "likelihood")]
    header = list(zip(("scorer", "individuals", "bodyparts", "coords"), *levels, strict=True))
    rows = [[frame, *row] for frame, row in enumerate(np.hstack(list(POSES.values())).tolist())]
    path = write_table(folder / "videoDLC.csv", header[0], [*header[1:], *rows])
    return csv(folder) | {"position": path} | POSE_KEYS


def deeplabcut_h5(folder):
    levels = [("net", *pose, axis) for pose in POSES for axis in ("x", "y", "likelihood")]
    rows = np.zeros(len(TIME), [("index", int), ("values_block_0", float, len(levels))])
    rows["index"], rows["values_block_0"] = range(len(TIME)), np.hstack(list(POSES.values()))
    with h5py.File(folder / "videoDLC.h5", "w") as file:
        file["df_with_missing/table"] = rows
        file["df_with_missing"].attrs["pandas_type"] = "frame_table"
        names = np.bytes_(pickle.dumps(levels, protocol=0))
        file["df_with_missing/table"].attrs["values_block_0_kind"] = names
    times = write_table(folder / "times.csv", ["Frame Number", "Time Stamp"], enumerate(TIME))
    keys = POSE_KEYS | {"frame_rate": None, "frame_times": times}
    return csv(folder) | {"position": folder / "videoDLC.h5"} | keys


def sleap(folder):
    """Without a row for a frame in which the animal was not found."""
    header = ["track", "frame_idx", "instance.score", "head.x", "head.y", "head.score"]
    rows = [
        [track, frame, 0.1, *POSES[track, "head"][frame]]
        for frame in range(len(TIME))
        for track in ("rat", "other")
        if not 302 <= frame < 318
    ]
    path = write_table(folder / "analysis.csv", header, rows)
    return csv(folder) | {"position": path} | POSE_KEYS


def sleap_h5(folder):
    poses = np.reshape(list(POSES.values()), (2, 2, -1, 3))  # [track, node, frame, xy and score]
    with h5py.File(folder / "analysis.h5", "w") as file:
        file["tracks"], file["point_scores"] = poses[..., :2].transpose(0, 3, 1, 2), poses[..., 2]
        file["track_names"], file["node_names"] = [b"rat", b"other"], [b"head", b"tail"]
    return csv(folder) | {"position": folder / "analysis.h5"} | POSE_KEYS


SAMPLES = np.rint(SPIKE_TIME * 30_000)


def phy(folder):
    (sorted_ := folder / "phy").mkdir()
    np.save(sorted_ / "spike_times.npy", SAMPLES.astype(np.uint64)[:, None])
    np.save(sorted_ / "spike_clusters.npy", SPIKE_CELL.astype(np.int32))
    np.save(sorted_ / "spike_templates.npy", SPIKE_CELL * 0)
    np.save(sorted_ / "pc_features.npy", SPIKE_CELL)
    (sorted_ / "params.py").write_text("dat_path = 'raw.dat'\nsample_rate = 30000.\nraise OSError")
    (sorted_ / "cluster_KSLabel.tsv").write_text("cluster_id\tKSLabel\n2\tgood\n3\tmua\n")
    (sorted_ / "cluster_group.tsv").write_text("cluster_id\tgroup\n3\tgood\n")
    return csv(folder) | {"spikes": sorted_}


def spike_vector(segments=0):
    fields = [(name, np.int64) for name in ("sample_index", "unit_index", "segment_index")]
    vector = np.zeros(len(SAMPLES), fields)
    vector["sample_index"], vector["segment_index"] = SAMPLES, segments
    vector["unit_index"] = np.searchsorted([2, 3, 10], SPIKE_CELL)
    return vector


def spikeinterface(folder):
    (saved := folder / "sorting").mkdir()
    np.save(saved / "spikes.npy", spike_vector())
    info = {"sampling_frequency": 30_000.0, "unit_ids": [2, 3, 10], "num_segments": 1}
    (saved / "numpysorting_info.json").write_text(json.dumps(info))
    return csv(folder) | {"spikes": saved}


def spikeinterface_npz(folder):
    arrays = {"spike_indexes_seg0": SAMPLES.astype(int), "spike_labels_seg0": SPIKE_CELL}
    np.savez(
        folder / "s.npz", unit_ids=[10, 2, 3], num_segment=[1], sampling_frequency=[3e4], **arrays
    )
    return csv(folder) | {"spikes": folder / "s.npz"}


def pynapple(folder, metadata=None, support=None):
    frames = {"t": TIME, "d": POSITION[:, ::-1], "columns": np.array(["y", "x"], object)}
    np.savez(folder / "p.npz", type=["TsdFrame"], start=[0], end=TIME[-1:], _metadata={}, **frames)
    start, end = np.transpose(support or [[SPIKE_TIME.min(), SPIKE_TIME.max()]])
    spikes = {"t": SPIKE_TIME, "index": SPIKE_CELL, "keys": [2, 3, 10], "start": start, "end": end}
    np.savez(folder / "s.npz", type=["TsGroup"], _metadata=metadata or {}, **spikes)
    return {"position": folder / "p.npz", "spikes": folder / "s.npz"}


def nwb(folder, observed=None, invalid=(), change=lambda file: None, **series):
    pynwb = pytest.importorskip("pynwb")
    file = pynwb.NWBFile("synthetic", "id", datetime(2020, 1, 1, tzinfo=UTC))
    position = pynwb.behavior.Position()
    metres = {"data": (POSITION - 50) * 2, "conversion": 0.005, "offset": 0.5, "timestamps": TIME}
    for name, options in (series or {"head": metres}).items():
        position.create_spatial_series(name=name, reference_frame="a corner", **options)
    file.create_processing_module("behavior", "tracking").add(position)
    for cell, train in SPIKES.items():
        file.add_unit(id=int(cell), spike_times=train, obs_intervals=(observed or {}).get(cell))
    for start, end in invalid:
        file.add_invalid_time_interval(start, end)
    change(file)
    with pynwb.NWBHDF5IO(folder / "rat.nwb", "w") as io:
        io.write(file)
    return {"position": folder / "rat.nwb"}


WRITERS = (
    csv,
    csv_of_counts,
    csv_without_times,
    text_in_other_units,
    parquet,
    parquet_of_counts,
    npz,
    npy,
    arrays,
    arrays_of_counts,
    kavli,
    kavli_in_columns,
    neurosuite,
    neurosuite_by_group,
    neurosuite_with_the_group_first,
    neurosuite_beside_other_positions,
    headerless,
    headerless_by_number,
    compressed,
    transposed,
    matlab_structs,
    matlab_73,
    hdf5,
    bonsai,
    time_of_day,
    deeplabcut,
    deeplabcut_h5,
    sleap,
    sleap_h5,
    phy,
    spikeinterface,
    spikeinterface_npz,
    pynapple,
    nwb,
)
