"""The names that people give to their columns and arrays."""

import re
from collections.abc import Mapping, Sequence

from tdray.core.errors import InputError
from tdray.core.settings import suggest
from tdray.recordings.readers.base import Role

_TIMES = ("time", "times", "t", "timestamp", "timestamps", "ts", "post", "frametime", "seconds")
_CELLS = ("cell", "unit", "cluster", "neuron")
SPIKE_TIMES = ("spiketime", "spiketimes", "spiketimestamps")
TETRODES = [
    word + end
    for word in ("tetrode", "tet", "tt", "ntrode", "shank", "probe", "electrodegroup")
    for end in ("", "id", "number")
]

# For each role, the likeliest name first.
POSITION_NAMES: Mapping[Role, Sequence[str]] = {
    "time": _TIMES,
    "frame": ("frame", "frames", "framenumber", "frameindex"),
    "x": ("x", "posx", "xpos", "positionx", "xposition", "x1"),
    "y": ("y", "posy", "ypos", "positiony", "yposition", "y1"),
}
SPIKE_NAMES: Mapping[Role, Sequence[str]] = {
    **POSITION_NAMES,
    "time": (*SPIKE_TIMES, *_TIMES),
    "cell": [
        start + word + end
        for start in ("spike", "")
        for word in _CELLS
        for end in ("", "id", "s", "ids", "name", "number")
    ],
}
BRACKETED = re.compile(r"\s*[(\[][^)\]]*[)\]]")
_UNIT = re.compile(r"[\W_](s|secs?|seconds|ms|us|cm|mm|m|px|pixels)$")


def plain(name: str) -> str:
    """A name without its case, punctuation and unit: "Pos X (cm)" and "pos_x_cm" are "posx"."""
    return re.sub(r"[\W_]", "", _UNIT.sub("", BRACKETED.sub("", name).strip().lower()))


def find_roles(
    names: Sequence[str],
    known: Mapping[Role, Sequence[str]],
    chosen: Mapping[Role, str] | None,
    source: str,
) -> dict[Role, int]:
    """Which of `names` plays each role. One `chosen` name serves the position and spike files."""
    plains = [plain(name) for name in names]
    roles: dict[Role, int] = {}
    for role, usual in known.items():
        if chosen and chosen.get(role) in names:
            roles[role] = names.index(chosen[role])
            continue
        wanted = [plain(chosen[role])] if chosen and role in chosen else []
        if wanted and role in ("x", "y") and known is POSITION_NAMES:
            usual = ()  # a misspelt choice must not fall back on another marker's columns
        for name in (*wanted, *usual):
            if plains.count(name) > 1:
                twins = [names[i] for i, other in enumerate(plains) if other == name]
                advice = "choose" if len(set(twins)) > 1 else "name them apart, and choose"
                raise InputError(
                    f"{source}: {role} could be any of {twins}; {advice} with columns.{role}"
                )
            if name in plains:
                roles[role] = plains.index(name)
                break
    return roles


def missing_role(
    role: Role, names: Sequence[str], chosen: Mapping[Role, str] | None, source: str
) -> InputError:
    if chosen and role in chosen:
        return InputError(f"{source}: has no {chosen[role]!r}; {suggest(chosen[role], names)}")
    shown = ", ".join(repr(name[:30]) for name in names[:8]) + (", ..." if len(names) > 8 else "")
    return InputError(
        f"{source}: nothing is named {role!r} among {shown}; add a header that names it, or set "
        f'columns = {{ {role} = "NAME" }}'
    )
