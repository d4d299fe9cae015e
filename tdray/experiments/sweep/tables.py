"""The tables of a sweep."""

import pyarrow as pa

from tdray.results.columns import TD_COLUMNS
from tdray.results.schema import Ledger, Table

LEARNERS = Table(
    "learners",
    pa.schema(
        [
            ("learner_id", pa.string()),
            ("feature_set", pa.string()),
            ("seed", pa.int64()),
            *TD_COLUMNS,
            ("status", pa.string()),  # ok, diverged or failed
            ("final_error", pa.float64()),  # value_error after the last update; null unless ok
            ("plateau_error", pa.float64()),  # its mean over the last tenth; null unless ok
            ("converged", pa.bool_()),  # false while the error is still falling, or rising
            ("diverged_at", pa.int64()),  # the first measured update past the limit
            ("reason", pa.string()),  # why it failed
            ("seconds", pa.float64()),  # its share of the actors' time
            ("float_bits", pa.int64()),  # 32 or 64: the arithmetic that it ran in
        ]
    ),
    "One row for each learner: its settings and how it ended.",
)
CURVES = Table(
    "curves",
    pa.schema(
        [
            ("learner_id", pa.string()),
            ("update", pa.int64()),
            ("value_error", pa.float64()),  # squared error, weighted by the share of visits
            ("summed_error", pa.float64()),  # squared error, summed over the valid states
        ]
    ),
    "Each learner's error at log-spaced updates, up to any divergence.",
)
VALUES = Table(
    "values",
    pa.schema(
        [
            ("learner_id", pa.string()),
            ("state", pa.int32()),
            ("learned", pa.float64()),
            ("true_value", pa.float64()),
        ]
    ),
    "What each learner that did not diverge had learned of each valid state by its last update.",
)
SCALING = Table(
    "scaling",
    pa.schema(
        [
            ("feature_set", pa.string()),
            ("axis", pa.string()),  # learning_rate or batch_size; that column is null
            *TD_COLUMNS,
            ("exponent", pa.float64()),  # plateau_error - floor_error = prefactor x axis^exponent
            ("low", pa.float64()),  # the ends of its 95% interval
            ("high", pa.float64()),
            ("prefactor", pa.float64()),
            ("small_step_exponent", pa.float64()),  # of the 3 points of least learning_rate / B
            ("small_step_low", pa.float64()),
            ("small_step_high", pa.float64()),
            ("floor_error", pa.float64()),  # the error of TD's fixed point
            ("points", pa.int64()),  # values of the axis in the fit
            ("fitted_at", pa.list_(pa.float64())),  # and which they are
            ("learners", pa.int64()),  # learners in the fit
            ("note", pa.string()),  # what was left out, or why there is no fit
        ]
    ),
    "The plateau's fitted exponents in learning rate and in batch size.",
)
SWEEPS = Table(
    "sweeps",
    pa.schema(
        [
            ("sweep_id", pa.string()),
            ("learners", pa.int64()),
            ("notes", pa.list_(pa.string())),  # such as the predictions that were left out
        ]
    ),
    "One row for each grid that has run to its end in this folder.",
)

LEARNER_LEDGER = Ledger(LEARNERS, "learner_id", (CURVES, VALUES))
SWEEP_LEDGER = Ledger(SWEEPS, "sweep_id")
