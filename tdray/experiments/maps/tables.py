"""The tables of rate maps and behaviour chains. Their unit is a recording."""

import pyarrow as pa

from tdray.results.columns import DIRECTION, REAL, TEXT, WHOLE, keyed_by
from tdray.results.schema import Ledger

FATES = ("kept", "slow", "lost", "outside", "frozen", "jump", "outside_window")

_table = keyed_by(recording_id=TEXT, recording=TEXT)


RECORDINGS = _table("recordings", "A row for each recording.", animal=TEXT, cells=WHOLE)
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
)
RATE_MAPS = _table(
    "rate_maps",
    "Each cell's rate, in Hz, at the centre of each valid bin.",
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
)
OCCUPANCY = _table(
    "occupancy",
    "The seconds spent running in each valid bin.",
    epoch=TEXT,
    x=REAL,
    y=REAL,
    seconds=REAL,
    well_sampled=pa.bool_(),  # a cell's peak may lie here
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
