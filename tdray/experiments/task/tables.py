"""The task of a sweep or an evolution."""

import pyarrow as pa

from tdray.results.schema import Table

_CONDITION = [("discount", pa.float64()), ("episode_length", pa.int64())]

STATES = Table(
    "states",
    pa.schema(
        [
            ("episode_length", pa.int64()),
            ("state", pa.int32()),
            ("x", pa.float64()),  # the first coordinate
            ("y", pa.float64()),  # the second; null where the states lie on a line
            ("coordinates", pa.list_(pa.float64())),
            ("visit_share", pa.float64()),  # of steps 0 to T - 1
            ("valid", pa.bool_()),  # episodes reach it, and it counts in summed_error
            ("reward", pa.bool_()),  # a reward site of an arena
        ]
    ),
    "Each state's coordinates and share of visits, for each episode length.",
)
AXES = Table(
    "axes",
    pa.schema([("axis", pa.int32()), ("name", pa.string()), ("unit", pa.string())]),
    "What the coordinates of the states are.",
)
TRUE_VALUES = Table(
    "true_values",
    pa.schema([*_CONDITION, ("state", pa.int32()), ("true_value", pa.float64())]),
    "The true value of each valid state.",
)
Q_VALUES = Table(
    "q_values",
    pa.schema([("state", pa.int32()), ("action", pa.int32()), ("q_value", pa.float64())]),
    "The Q table of MountainCar's policy.",
)
REFERENCE_ERRORS = Table(
    "reference_errors",
    pa.schema([*_CONDITION, ("split_half_error", pa.float64())]),  # null where the value is exact
    "How uncertain the true value is, where it is estimated from episodes.",
)
