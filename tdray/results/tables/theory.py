"""What the theory predicts for a sweep."""

import pyarrow as pa

from tdray.results.schema import Ledger, Table
from tdray.results.tables.td import TD_COLUMNS

_REAL = pa.float64()
_CONDITION = [("feature_set", pa.string()), *TD_COLUMNS]
CONDITION_KEYS = tuple(name for name, _ in _CONDITION)
_CURVE = [("prediction_id", pa.string()), *_CONDITION, ("model", pa.string())]
_SPECTRUM = [
    ("spectrum_id", pa.string()),
    ("feature_set", pa.string()),
    ("discount", _REAL),
    ("episode_length", pa.int64()),
    ("learning_rate", _REAL),  # which orders the modes
]

PLATEAUS = Table(
    "plateaus",
    pa.schema(
        [
            *_CONDITION,
            ("method", pa.string()),  # floor, small_rate or exact: how far the theory went
            ("predicted_error", _REAL),  # null where the rate is known to be unstable
            ("floor_error", _REAL),  # of TD's fixed point
            ("best_fit_error", _REAL),  # of the best weights
            ("small_rate_error", _REAL),  # predicted_error to first order in the rate
            ("stable_rate", _REAL),  # the largest at which the expected error stays bounded
            ("mean_stable_rate", _REAL),  # the largest at which the mean weights do
        ]
    ),
    "Each condition's predicted plateau, its floor, and the largest stable learning rate.",
)
PREDICTIONS = Table(
    "predictions",
    pa.schema(
        [
            *_CURVE,
            ("update", pa.int64()),
            ("value_error", _REAL),  # the sum of the next three; null once it has diverged
            ("floor_error", _REAL),
            ("transient_error", _REAL),  # the mean weights' error less the floor; may be negative
            ("noise_error", _REAL),
        ]
    ),
    "Expected learning curves under the mean, gaussian and exact models.",
)
PREDICTED_CURVES = Table(
    "predicted_curves",
    pa.schema([*_CURVE, ("final_error", _REAL)]),
    "A row for each curve in predictions. Its final_error is null if it diverges.",
)
SPECTRA = Table(
    "spectra",
    pa.schema(
        [
            *_SPECTRUM,
            ("mode", pa.int32()),  # k, from 1 for the fastest
            ("eigenvalue_real", _REAL),
            ("eigenvalue_imaginary", _REAL),
            ("contraction", _REAL),  # |1 - learning_rate * eigenvalue|
            ("power", _REAL),  # the mode's share of the fixed point
            ("alignment", _REAL),  # C(k)
        ]
    ),
    "The eigenvalues of the mean update's matrix A, and the alignment C(k).",
)
CONDITIONING = Table(
    "conditioning",
    pa.schema(
        [
            *_SPECTRUM,
            ("rank", pa.int32()),  # independent features on the visited states
            ("condition_number", _REAL),
            ("eigenvector_condition", _REAL),
        ]
    ),
    "A row for each spectrum: how well conditioned A and its eigenvectors are.",
)

CURVE_LEDGER = Ledger(PREDICTED_CURVES, "prediction_id", (PREDICTIONS,))
SPECTRUM_LEDGER = Ledger(CONDITIONING, "spectrum_id", (SPECTRA,))
