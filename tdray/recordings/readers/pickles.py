"""Names that a library stored in a pickle, read from its opcodes. Nothing is ever unpickled."""

import pickletools
from typing import Any

_VALUES = {"str", "int", "float", "bytes_or_str", "int_or_bool"}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_CALLS = {"GLOBAL", "STACK_GLOBAL", "REDUCE", "INST", "OBJ", "NEWOBJ", "NEWOBJ_EX"}
_OTHER = object()


def listed_values(pickle: bytes) -> list[Any] | None:
    """Return the strings and numbers in a pickle's first list, or None if it holds objects."""
    values: list[Any] | None = None
    memo: dict[Any, Any] = {}
    last: Any = _OTHER
    for opcode, argument, _ in pickletools.genops(pickle):
        name = opcode.name
        if name == "MEMOIZE" or name.endswith("PUT"):
            memo[len(memo) if argument is None else argument] = last
            continue
        if name == "FRAME":
            continue
        if name.endswith("GET"):
            last = memo.get(argument, _OTHER)
        elif opcode.stack_after and opcode.stack_after[0].name in _VALUES:
            last = argument
        else:
            last = _CONSTANTS.get(name, _OTHER)
        if values is None:
            values = [] if name in ("EMPTY_LIST", "LIST") else None
        elif name in _CALLS:
            return None
        elif last is not _OTHER:
            values.append(last)
    return values
