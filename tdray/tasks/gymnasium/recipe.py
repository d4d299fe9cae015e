"""How to make an environment anew in any process, and the hash of the code that this runs."""

import hashlib
import importlib
import inspect
import sys
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium
from gymnasium import wrappers
from gymnasium.envs.registration import EnvSpec

from tdray.core.errors import InputError
from tdray.core.inputs import Input
from tdray.core.settings import suggest
from tdray.tasks.gymnasium.modules import Modules, lies_in
from tdray.tasks.gymnasium.outline import Outline

WATCHED_STEPS, WATCHED_LENGTH = 2000, 200

# By recipe. Unpickling a notebook's class in its own process would cut it off from its globals.
_SPECS: dict[uuid.UUID, EnvSpec] = {}


def layers_of(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    return [env, *layers_of(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


@cache
def _gymnasiums_registrations() -> str:
    return inspect.getsource(gymnasium.envs)


def is_gymnasiums(name: str) -> bool:
    """Whether Gymnasium itself registers the environment of this id."""
    entry = getattr(gymnasium.registry.get(name), "entry_point", None)
    return str(entry).startswith("gymnasium.") and f'"{name}"' in _gymnasiums_registrations()


def _registered(name: str) -> EnvSpec:
    if name not in gymnasium.registry:
        stem = name.split("-v")[0].lower()
        versions = [each for each in gymnasium.registry if each.split("-v")[0].lower() == stem]
        hint = f"did you mean {versions[-1]!r}?" if versions else suggest(name, gymnasium.registry)
        raise InputError(f"task.id: no Gymnasium environment is named {name!r}; {hint}")
    return gymnasium.registry[name]


def _behaviour(env: Any) -> list[Any]:
    """Its table of transitions, if it has one, and what it does under some random actions."""
    table = getattr(env.unwrapped, "P", None)
    seen: list[Any] = [table if isinstance(table, dict) else None]
    env.action_space.seed(0)
    ended = True
    for step in range(WATCHED_STEPS):
        if ended or step % WATCHED_LENGTH == 0:
            env.reset(seed=step)
        observation, reward, *ends, _ = env.step(env.action_space.sample())
        ended = any(ends)
        seen.append(
            (env.observation_space.to_jsonable([observation]), f"{float(reward):.6g}", ended)
        )
    return seen


class Recipe:
    """With a `module`, the environment is what the files say. Without, what this process holds."""

    def __init__(self, name: str, module: Path | None, options: dict[str, Any]) -> None:
        """`module` is a module's name, in the folder in which to look first if it is absolute."""
        self.name, self._options, self._key = name, options, uuid.uuid4()
        self._module = module.name if module else None
        self.modules = Modules(module.parent if module and module.is_absolute() else None)
        if module:
            if module.is_absolute() and not lies_in(module.parent, module.name):
                raise InputError(f"task.module: no module {module.name!r} lies in {module.parent}")
            self.modules.add([module.name])
            self.modules.forget_others()
        before = set(sys.modules)
        with self._imported():
            spec = _SPECS[self._key] = replace(_registered(name), disable_env_checker=True)
        # A class kept here would be unpickled with the recipe, and so lose its globals.
        self.entry_point = spec.entry_point if isinstance(spec.entry_point, str) else None
        entries = [spec.entry_point, *(each.entry_point for each in spec.additional_wrappers)]
        self.modules.add(entry.split(":")[0] for entry in entries if isinstance(entry, str))

        with self.faults_named(), self.make() as env:
            layers = layers_of(env)
            # An entry point may put on a time limit of its own.
            limits = [e._max_episode_steps for e in layers if isinstance(e, wrappers.TimeLimit)]
            self.time_limit: int | None = min(limits, default=None)
            outline = Outline(by_file=module is not None)
            described = outline.of(spec)
            self._pickled = cloudpickle.dumps((spec, outline.specs))
        self.modules.add(kind.__module__ for layer in layers for kind in type(layer).__mro__)
        by_computed_name = set(sys.modules) - before if module else set()
        self.modules.add(outline.modules | by_computed_name, follow_installed=False)
        if module:
            self.modules.forget_others()  # those found last were not run from the text read
        texts = sorted((name, source.text) for name, source in self.modules.sources.items())
        self._code_digest = hashlib.sha256(repr((described, texts)).encode()).digest()

    @cached_property
    def digest(self) -> str:
        """Of the code, and of what it does: an edit may lie in a data file that the code reads."""
        with self.faults_named(), self.make() as env:
            return hashlib.sha256(self._code_digest + repr(_behaviour(env)).encode()).hexdigest()

    @contextmanager
    def _imported(self) -> Iterator[None]:
        with self.modules.importable() if self._module else nullcontext():
            try:
                with warnings.catch_warnings():  # an edited module registers its ids again
                    warnings.filterwarnings("ignore", ".*Overriding environment")
                    importlib.import_module(self._module or "gymnasium")
            except Exception as error:  # a module is other people's code, and may raise anything
                raise InputError(
                    f"task.module: cannot import {self._module!r}: {type(error).__name__}: {error}"
                ) from error
            yield

    @contextmanager
    def make(self) -> Iterator[Any]:
        """A new environment, with its options."""
        with self._imported():
            if self._key not in _SPECS:
                _SPECS[self._key], named = cloudpickle.loads(self._pickled)
                gymnasium.registry.update(named)
            with gymnasium.make(_SPECS[self._key], **self._options) as env:
                yield env

    @contextmanager
    def faults_named(self) -> Iterator[None]:
        """Turns whatever the environment raises into an InputError that names it."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error
        except Exception as error:
            reason = str(error).split(" was raised from the environment creator")[0]
            given = f" with options {self._options}" if self._options else ""
            raise InputError(
                f"{self.name} cannot run{given}: {type(error).__name__}: {reason}"
            ) from error


class EnvironmentCode(Input):
    """An environment's code as an input of its job, to be hashed and shipped like the others."""

    def __init__(self, setting: str, recipe: Callable[[], Recipe]) -> None:
        """`recipe` is called only when the code is asked for, since that imports it."""
        self.setting, self.path, self.value, self._recipe = setting, Path(setting), None, recipe

    @property
    def name(self) -> str:  # type: ignore[override]
        recipe = self._recipe()
        return " or ".join([*sorted(recipe.modules.sources), f"the registration of {recipe.name}"])

    @property
    def digest(self) -> str:
        return self._recipe().digest

    def files(self) -> list[Path]:
        """Those beside the job. Others have to be installed on a cluster."""
        sources = self._recipe().modules.sources.values()
        return sorted(each.file for each in sources if each.file and each.place == "beside")
