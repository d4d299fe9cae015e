"""What the theory predicts for a sweep."""

import pyarrow as pa

from tdray.experiments.task.columns import FEATURE_COLUMNS, TD_COLUMNS
from tdray.results.columns import REAL, TEXT, WHOLE, table
from tdray.results.schema import Ledger
from tdray.td.grid import UPDATE_KEYS

_CONDITION = {**FEATURE_COLUMNS, **TD_COLUMNS}
CONDITION_KEYS = ("feature_set", "variant", *TD_COLUMNS)  # to join on
_CURVE = {"prediction_id": TEXT, **_CONDITION, "model": TEXT}
SPECTRUM_KEYS = (*UPDATE_KEYS, "learning_rate")  # which orders the modes
_SPECTRUM = {"spectrum_id": TEXT, **FEATURE_COLUMNS} | {k: TD_COLUMNS[k] for k in SPECTRUM_KEYS}
_PLATEAU = {
    "method": TEXT,  # floor, small_rate or exact: how far the theory went
    "predicted_error": REAL,  # null where the rate is known to be unstable
    "floor_error": REAL,  # of TD's fixed point
    "best_fit_error": REAL,  # of the best weights
    "small_rate_error": REAL,  # predicted_error to first order in the rate
    "stable_rate": REAL,  # the largest at which the expected error stays bounded
    "mean_stable_rate": REAL,  # the largest at which the mean weights do
}

PLATEAUS = table(
    "plateaus",
    "Each condition's predicted plateau, its floor, and the largest stable learning rate.",
    **_CONDITION,
    **_PLATEAU,
)
PHASE_PLATEAUS = table(
    "phase_plateaus",
    "The same for each phase, in a job that has phases.",
    **_CONDITION,
    phase=WHOLE,
    **_PLATEAU,
)
# SQL on a row of `plateaus`: at what its learners are unstable; null if not known to be.
UNSTABLE_AT = """case
    when mean_stable_rate = 0 then 'every rate'
    when decay = 0 and learning_rate > least(stable_rate, mean_stable_rate) then 'their rate'
end"""
PREDICTIONS = table(
    "predictions",
    "Expected learning curves under the mean, gaussian and exact models.",
    **_CURVE,
    update=WHOLE,
    phase=(WHOLE, 0),
    value_error=REAL,  # the sum of the next three; null once it has diverged
    floor_error=REAL,
    transient_error=REAL,  # the mean weights' error less the floor; may be negative
    noise_error=REAL,
)
PREDICTED_CURVES = table(
    "predicted_curves",
    "A row for each curve in predictions. Its final_error is null if it diverges.",
    **_CURVE,
    final_error=REAL,
)
SPECTRA = table(
    "spectra",
    "The eigenvalues of the mean update's matrix A, and the alignment C(k).",
    **_SPECTRUM,
    mode=pa.int32(),  # k, from 1 for the fastest
    eigenvalue_real=REAL,
    eigenvalue_imaginary=REAL,
    contraction=REAL,  # |1 - learning_rate * eigenvalue|
    power=REAL,  # the mode's share of the fixed point
    alignment=REAL,  # C(k)
)
CONDITIONING = table(
    "conditioning",
    "A row for each spectrum: how well conditioned A and its eigenvectors are.",
    **_SPECTRUM,
    rank=pa.int32(),  # independent features on the visited states
    condition_number=REAL,
    eigenvector_condition=REAL,
)

CURVE_LEDGER = Ledger(PREDICTED_CURVES, "prediction_id", (PREDICTIONS,))
SPECTRUM_LEDGER = Ledger(CONDITIONING, "spectrum_id", (SPECTRA,))
THEORY_TABLES = (PLATEAUS, PHASE_PLATEAUS, *CURVE_LEDGER.tables, *SPECTRUM_LEDGER.tables)
