"""The `[td]` keys and the features' axes as columns."""

from typing import Any

from tdray.features.base import AXES, FeatureSettings
from tdray.results.columns import FLAG, REAL, TEXT, WHOLE
from tdray.td.grid import TD_TYPES, TDSetting

_ARROW = {float: REAL, int: WHOLE, str: TEXT, bool: FLAG}
TD_COLUMNS: dict[str, Any] = {
    name: (_ARROW[kind], TDSetting._field_defaults.get(name)) for name, kind in TD_TYPES.items()
}
AXIS_COLUMNS = {column: _ARROW[kind] for column, kind in AXES.values()}  # null where a set has none
# `variant` spells the axes out, so that tables can be joined on a column that is never null.
FEATURE_COLUMNS: dict[str, Any] = {"feature_set": TEXT, "variant": (TEXT, ""), **AXIS_COLUMNS}


def axis_columns(features: FeatureSettings) -> dict[str, Any]:
    """Return the `AXIS_COLUMNS` that one variant of a feature set has."""
    return {AXES[key][0]: values[0] for key, values in features.axes().items()}


def feature_columns(features: FeatureSettings) -> dict[str, Any]:
    """Return the `FEATURE_COLUMNS` of one variant of a feature set."""
    axes = axis_columns(features)
    variant = ", ".join(f"{column} = {value}" for column, value in axes.items())
    return {"feature_set": features.label, "variant": variant, **axes}
