"""The tables of a sweep."""

import pyarrow as pa

from tdray.experiments.task.columns import FEATURE_COLUMNS, TD_COLUMNS
from tdray.results.columns import FLAG, REAL, TEXT, WHOLE, table
from tdray.results.schema import Ledger

LEARNERS = table(
    "learners",
    "One row for each learner: its settings and how it ended.",
    learner_id=TEXT,
    **FEATURE_COLUMNS,
    seed=WHOLE,
    **TD_COLUMNS,
    status=TEXT,  # ok, diverged or failed
    final_error=REAL,  # value_error after the last update; null unless ok
    plateau_error=REAL,  # its mean over the last tenth; null unless ok
    converged=FLAG,  # false while the error is still falling, or rising
    diverged_at=WHOLE,  # the first measured update past the limit
    reason=TEXT,  # why it failed
    seconds=REAL,  # its share of the actors' time
    float_bits=WHOLE,  # 32 or 64: the arithmetic that it ran in
)
CURVES = table(
    "curves",
    "Each learner's error at the recorded updates, up to any divergence.",
    learner_id=TEXT,
    update=WHOLE,
    phase=(WHOLE, 0),
    value_error=REAL,  # squared error, weighted by the share of visits
    summed_error=REAL,  # squared error, summed over the valid states
)
VALUES = table(
    "values",
    "What each learner that did not diverge had learned of each valid state by its last update.",
    learner_id=TEXT,
    state=pa.int32(),
    learned=REAL,
    true_value=REAL,
    td_error=REAL,  # expected of a step from the state, under the learned values
)
WEIGHTS = table(
    "weights",
    "The last weights of each learner that did not diverge, in a job with weights = true.",
    learner_id=TEXT,
    feature=pa.int32(),
    weight=REAL,
)
PHASES = table(
    "phases",
    "How each learner ended each phase, in a job that has phases.",
    learner_id=TEXT,
    phase=WHOLE,  # 0 for that of [task]
    last_update=WHOLE,
    final_error=REAL,
    plateau_error=REAL,  # over the last tenth of the phase
    converged=FLAG,
)
SCALING = table(
    "scaling",
    "The plateau's fitted exponents in learning rate and in batch size.",
    **FEATURE_COLUMNS,
    axis=TEXT,  # learning_rate or batch_size; that column is null
    **TD_COLUMNS,
    exponent=REAL,  # plateau_error - floor_error = prefactor x axis^exponent
    low=REAL,  # the ends of its 95% interval
    high=REAL,
    prefactor=REAL,
    small_step_exponent=REAL,  # of the 3 points of least learning_rate / B
    small_step_low=REAL,
    small_step_high=REAL,
    floor_error=REAL,  # the error of TD's fixed point
    points=WHOLE,  # values of the axis in the fit
    fitted_at=pa.list_(REAL),  # and which they are
    learners=WHOLE,  # learners in the fit
    note=TEXT,  # what was left out, or why there is no fit
)
SWEEPS = table(
    "sweeps",
    "One row for each grid that has run to its end in this folder.",
    sweep_id=TEXT,
    learners=WHOLE,
    notes=pa.list_(TEXT),  # such as the predictions that were left out
)

LEARNER_LEDGER = Ledger(LEARNERS, "learner_id", (CURVES, VALUES, WEIGHTS, PHASES))
SWEEP_LEDGER = Ledger(SWEEPS, "sweep_id")
