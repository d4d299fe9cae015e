"""What an environment's registration amounts to, where no file says it: in a script or notebook."""

import dis
import hashlib
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, WrapperSpec, load_env_creator

from tdray.tasks.gymnasium.modules import NEVER_THE_USERS, is_installed, top_of

_PLAIN = (type(None), int, float, complex, bytes, range, Enum, PurePath, np.generic)
_RECORDS = (EnvSpec, WrapperSpec, Namespace, SimpleNamespace)


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


class Outline:
    """Describes objects by plain values, which are the same in every process that builds them.

    The user's functions and classes count by their bytecode and by the values that they name.
    """

    def __init__(self, by_file: bool) -> None:
        """With `by_file`, what is defined in a module counts by name, since its file is hashed."""
        self._by_file = by_file
        self._seen: dict[int, object] = {}
        self.modules: set[str] = set()  # those that were met
        self.specs: dict[str, EnvSpec] = {}  # the registered environments that were named

    def _by_value(self, name: str) -> bool:
        self.modules.add(name)
        if name == "__main__" or top_of(name) in NEVER_THE_USERS:
            return name == "__main__"
        file = getattr(sys.modules.get(name), "__file__", None)
        return file is None or not (self._by_file or is_installed(name, file))

    def of(self, value: Any) -> object:
        """Nested plain values that describe `value`."""
        if isinstance(value, (*_PLAIN, gymnasium.Space)):
            return repr(value)
        if isinstance(value, str):
            if value in gymnasium.registry and value not in self.specs:
                self.specs[value] = gymnasium.registry[value]
                return value, self.of(self.specs[value])
            return value
        if isinstance(value, tuple):
            return [self.of(part) for part in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self.of(part)) for part in sorted(value, key=repr))
        if id(value) in self._seen:
            return "as above"
        self._seen[id(value)] = value  # kept, so that nothing else takes its id
        return self._compound(value)

    def _compound(self, value: Any) -> object:
        match value:
            case np.ndarray() if value.dtype != object:
                return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
            case list() | np.ndarray():
                return self.of(tuple(value))
            case Mapping():
                return self.of(tuple(value.items()))
            case CodeType():
                return value.co_code, value.co_names, self.of(value.co_consts)
            case FunctionType():
                return self._function(value)
            case type() if self._by_value(value.__module__):
                members = [
                    (name, member)
                    for name, member in vars(value).items()
                    if not name.startswith("__") or isinstance(member, FunctionType)
                ]
                return self.of((value.__bases__, *members))
            case type():
                return value.__module__, value.__qualname__
            case ModuleType():
                self.modules.add(value.__name__)
                return value.__name__
            case staticmethod() | classmethod():
                return self.of(value.__func__)
            case MethodType():
                return self.of((value.__func__, value.__self__))
            case property():
                return self.of(value.fget)
            case partial():
                return self.of((value.func, value.args, value.keywords))
        parts = [type(value), getattr(value, "__wrapped__", None)]
        if isinstance(value, _RECORDS) or self._by_value(type(value).__module__):
            parts.append(getattr(value, "__dict__", None))
        entry = value.entry_point if isinstance(value, EnvSpec | WrapperSpec) else None
        if isinstance(entry, str) and not self._by_file and entry.split(":")[0] in sys.modules:
            parts.append(load_env_creator(entry))
        return self.of(tuple(parts))

    def _function(self, function: FunctionType) -> object:
        known = function.__globals__
        if not self._by_value(known.get("__name__", "__main__")):
            return function.__qualname__, self.of(getattr(function, "__wrapped__", None))
        steps = [s for code in _with_nested(function.__code__) for s in dis.get_instructions(code)]
        self.modules |= {step.argval for step in steps if step.opname == "IMPORT_NAME"}
        named = [known.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"]
        attributes = [step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")]
        modules = [m for m in named if isinstance(m, ModuleType) and self._by_value(m.__name__)]
        named += [vars(module).get(name) for module in modules for name in attributes]
        named += [cell.cell_contents for cell in function.__closure__ or ()]
        return self.of((function.__code__, function.__defaults__, function.__kwdefaults__, *named))
