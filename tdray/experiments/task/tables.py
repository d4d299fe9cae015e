"""The task of a sweep or an evolution."""

import pyarrow as pa

from tdray.results.columns import DIRECTION, FLAG, REAL, TEXT, WHOLE, keyed_by, table

_table = keyed_by(discount=REAL, episode_length=WHOLE)

STATES = table(
    "states",
    "Each state's coordinates and share of visits, for each episode length.",
    episode_length=WHOLE,
    state=pa.int32(),
    x=REAL,  # the first coordinate
    y=REAL,  # the second; null where the states lie on a line
    coordinates=pa.list_(REAL),
    visit_share=REAL,  # of steps 0 to T - 1
    valid=FLAG,  # episodes reach it, and it counts in summed_error
    reward=FLAG,  # a reward site of an arena
    direction=DIRECTION,
)
AXES = table(
    "axes", "What the coordinates of the states are.", axis=pa.int32(), name=TEXT, unit=TEXT
)
TRUE_VALUES = _table(
    "true_values", "The true value of each valid state.", state=pa.int32(), true_value=REAL
)
PHASE_VALUES = _table(
    "phase_values",
    "Each valid state's true value and share of visits in each phase, in a job that has phases.",
    phase=WHOLE,
    state=pa.int32(),
    true_value=REAL,
    visit_share=REAL,
)
Q_VALUES = table(
    "q_values",
    "The Q table of MountainCar's policy.",
    state=pa.int32(),
    action=pa.int32(),
    q_value=REAL,
)
REFERENCE_ERRORS = _table(
    "reference_errors",
    "How uncertain the true value is, where it is estimated from episodes.",
    split_half_error=REAL,  # null where the value is exact
)
TASK_TABLES = (STATES, AXES, TRUE_VALUES, PHASE_VALUES, Q_VALUES, REFERENCE_ERRORS)
AXIS_LABELS = "select name, unit, concat(name, ' (' || unit || ')') label from axes order by axis"
