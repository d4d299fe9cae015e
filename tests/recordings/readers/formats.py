"""One small recording, and a writer for each format that gives the settings to read it back."""

from datetime import UTC, datetime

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
    return {"position": folder / "rat.whl"}


def neurosuite_by_group(folder):
    rate = "<acquisitionSystem><samplingRate>30000</samplingRate></acquisitionSystem>"
    (folder / "rat.xml").write_text(f"<parameters>{rate}</parameters>")
    return neurosuite(folder, ".1", -1, 30_000)


def nwb(folder, observed=None, invalid=(), **series):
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
    nwb,
)
