"""The tables of rate maps and behaviour chains. Their unit is a recording."""

import pyarrow as pa

from tdray.recordings.selection.roster import REASONS
from tdray.results.columns import DIRECTION, REAL, TEXT, WHOLE, keyed_by
from tdray.results.schema import Ledger

FATES = ("kept", "slow", "lost", "outside", "frozen", "jump", "outside_window")

_table = keyed_by(recording_id=TEXT, recording=TEXT)


RECORDINGS = _table(
    "recordings",
    "A row for each recording: its cells, and those that were left out.",
    animal=TEXT,
    cells=WHOLE,
    matched_by=(TEXT, None),  # "id", "row number" or "table"; null for one epoch
    **{f"cells_{reason}": (WHOLE, 0) for reason in REASONS},
    left_out=(pa.list_(TEXT), None),  # those cells
    left_out_for=(pa.list_(TEXT), None),  # and each one's reason
)
EPOCHS = _table(
    "epochs",
    "What each epoch holds, its chain's connectivity, and what was dropped and why.",
    epoch=TEXT,
    animal=TEXT,
    data_points=WHOLE,  # usable frames, running or not
    filtered_data_points=WHOLE,  # those while running, which make the rate maps
    cells=WHOLE,
    strong_components=WHOLE,
    weak_components=WHOLE,
    rewards_reachable=pa.bool_(),  # every reward lies in a state of the chain
    closed_classes=WHOLE,  # strong components that the chain never leaves
    silent_cells=WHOLE,
    valid_bins=WHOLE,
    coverage=REAL,  # valid bins over the arena's bins
    duration=REAL,
    kept_time=REAL,
    gap_time=REAL,  # seconds between frames that belong to none
    **{f"frames_{fate}": WHOLE for fate in (*FATES, "repeated")},
    **{f"spikes_{fate}": WHOLE for fate in (*FATES, "untracked")},
    speed_near_rewards=REAL,  # cm/s while running, within 15 cm of one
    speed_elsewhere=REAL,
    unit=(TEXT, "Hz"),  # of the rates: "Hz", or the activity's
    missing_cells=(WHOLE, 0),  # the recording's cells that were not found in this epoch
    frames_unimaged=(WHOLE, 0),
    samples=(WHOLE, None),  # of imaged activity; null for spikes, as are the next two
    samples_empty=(WHOLE, None),  # NaN for every cell
    values_missing=(WHOLE, None),  # the other NaNs
)
RATE_MAPS = _table(
    "rate_maps",
    "Each cell's rate, in Hz or the activity's unit, at the centre of each valid bin.",
    epoch=TEXT,
    cell=TEXT,
    x=REAL,
    y=REAL,
    rate=REAL,
    direction=DIRECTION,
)
CELLS = _table(
    "cells",
    "Each cell's spikes while running, its peak, and the correlation of its two halves' maps.",
    epoch=TEXT,
    cell=TEXT,
    number=WHOLE,  # the cell's place in order of id
    spikes=WHOLE,
    mean_rate=REAL,
    peak_rate=REAL,
    peak_x=REAL,
    peak_y=REAL,
    reliability=REAL,
    peak_direction=DIRECTION,
    unit=(TEXT, "Hz"),
    floor_rate=(REAL, None),  # the background of an imaged cell's map
    source_cell=(TEXT, None),  # its id in the epoch's own files
)
OCCUPANCY = _table(
    "occupancy",
    "The seconds spent running in each valid bin.",
    epoch=TEXT,
    x=REAL,
    y=REAL,
    seconds=REAL,
    well_sampled=pa.bool_(),  # a rate here needs no second visit to count as a peak
    direction=DIRECTION,
)
TRANSITIONS = _table(
    "transitions",
    "The behaviour chain: the probability of each move between valid bins.",
    epoch=TEXT,
    x=REAL,
    y=REAL,
    next_x=REAL,
    next_y=REAL,
    probability=REAL,
    direction=DIRECTION,
    next_direction=DIRECTION,
)
REWARDS = _table(
    "rewards",
    "Each reward, and the share of the valid bins from which the chain can reach it.",
    epoch=TEXT,
    x=REAL,
    y=REAL,
    visited=pa.bool_(),
    reach=REAL,
)
PATHS = _table(
    "paths",
    "For figures: the recorded path, thinned, and paths sampled from the chain.",
    epoch=TEXT,
    source=TEXT,  # "recorded" or "sampled"
    piece=WHOLE,  # an unbroken stretch
    step=WHOLE,
    x=REAL,
    y=REAL,
    direction=DIRECTION,
)
LEDGER = Ledger(
    RECORDINGS, "recording_id", (EPOCHS, RATE_MAPS, CELLS, OCCUPANCY, TRANSITIONS, REWARDS, PATHS)
)
