"""The `[td]` keys as columns."""

from typing import Any

from tdray.results.columns import FLAG, REAL, TEXT, WHOLE
from tdray.td.grid import TD_TYPES, TDSetting

_ARROW = {float: REAL, int: WHOLE, str: TEXT, bool: FLAG}
TD_COLUMNS: dict[str, Any] = {
    name: (_ARROW[kind], TDSetting._field_defaults.get(name)) for name, kind in TD_TYPES.items()
}
