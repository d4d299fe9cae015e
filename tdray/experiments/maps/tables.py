"""The tables of rate maps and behaviour chains. Their unit is a recording."""

import pyarrow as pa

from tdray.recordings.selection.roster import REASONS
from tdray.results.columns import DIRECTION, FLAG, REAL, TEXT, WHOLE, keyed_by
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
    epoch_number=(WHOLE, None),  # its place among the recording's epochs, from 0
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
    "Each cell's spikes while running, its peak, its reliability and its spatial tuning.",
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
    information=(REAL, None),  # Skaggs's, in bits per spike; times mean_rate it is bits a second
    tuning_p_value=(REAL, None),  # against circular shifts; a cell is "tuned" at 0.05 or less
    tuning_z_score=(REAL, None),
    fields=(WHOLE, None),  # 0 unless it is tuned, with a clear peak
    grid_score=(REAL, None),  # of a tuned cell in an open field without walls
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
CELL_FIELDS = _table(
    "cell_fields",
    "The firing fields of the tuned cells.",
    epoch=TEXT,
    cell=TEXT,
    field=WHOLE,  # from 0 for the cell's highest
    x=REAL,  # its centre
    y=REAL,
    direction=DIRECTION,
    size=REAL,  # cm^2, or on a track cm
    peak_rate=REAL,
    reward_distance=REAL,  # from its centre to the nearest of the epoch's rewards
)

# Each epoch is set against two references: the epoch before it, and the contrast's first.
_change = keyed_by(recording_id=TEXT, recording=TEXT, reference=TEXT, epoch=TEXT, contrast=FLAG)
EPOCH_CHANGES = _change(
    "epoch_changes",
    "How alike two epochs' maps are.",
    cells=WHOLE,  # that both have
    common_bins=WHOLE,
    map_correlation=REAL,  # over bins, averaged over cells
    population_correlation=REAL,  # over cells, averaged over bins
    fields=WHOLE,  # that are found in both
    field_shift=REAL,  # cm: the mean way that they moved
    scaled_population_correlation=(REAL, None),  # with each cell's rates as z-scores
    common_shift=(REAL, None),  # cm: on a track, their median move in the direction of travel
)
CELL_CHANGES = _change(
    "cell_changes", "The correlation of each cell's two maps.", cell=TEXT, map_correlation=REAL
)
FIELD_MOVES = _change(
    "field_moves",
    "Each field that is found in both epochs, once for each set of rewards that they have.",
    cell=TEXT,
    x=REAL,  # its centre in the reference
    y=REAL,
    next_x=REAL,
    next_y=REAL,
    shift=REAL,  # cm between those
    rewards_of=TEXT,  # the epoch whose rewards the next two are about
    reward_distance=REAL,  # in the reference
    approach=REAL,  # how much less that is in the epoch
)
APPROACHES = _change(
    "approaches",
    "Whether those fields came nearer to the rewards.",
    rewards_of=TEXT,
    cells=WHOLE,
    fields=WHOLE,
    approach=REAL,  # cm: their mean
    median_approach=REAL,
    p_value=REAL,  # one-sided: the larger of the next and that against sham sites
    exchange_p_value=REAL,  # against exchanges of cells' epochs, which a shared drift rejects too
    net_approach=(REAL, None),  # beyond the common shift and sham sites: the one to average
)
APPROACH_BANDS = _change(
    "approach_bands",
    "Their mean approach by starting distance, beside that when cells' epochs are exchanged.",
    rewards_of=TEXT,
    nearest=REAL,  # the band of starting distances
    furthest=REAL,
    fields=WHOLE,
    approach=REAL,
    null_mean=REAL,
    null_low=REAL,  # 95% of the exchanges lie between these
    null_high=REAL,
)
_EPOCH = EPOCHS, RATE_MAPS, CELLS, OCCUPANCY, TRANSITIONS, REWARDS, PATHS, CELL_FIELDS
_CHANGE = EPOCH_CHANGES, CELL_CHANGES, FIELD_MOVES, APPROACHES, APPROACH_BANDS
LEDGER = Ledger(RECORDINGS, "recording_id", (*_EPOCH, *_CHANGE))
