"""The names that people give to their columns, variables and datasets."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from tdray.core.errors import InputError
from tdray.core.settings import nearest


def _with_ends(words: str, ends: str) -> tuple[str, ...]:
    return tuple(word + end for word in words.split() for end in ("", *ends.split()))


TIMES = (
    *("time", "times", "t", "timestamp", "timestamps", "ts", "post", "frametime", "seconds"),
    *("frametimes", "recordingtime", "elapsedtime", "totalseconds", "totalmilliseconds"),
    *("timeofday", "datetime"),
)
SPIKE_TIMES = ("spiketime", "spiketimes", "spiketimestamps", "sampleindex", "spikesamples")
_CELLS = _with_ends("cell unit cluster neuron", "id s ids name number")
ANIMALS = _with_ends("individual animal subject rat mouse", "id s name")
ROW_NUMBERS = ("", "index", "unnamed0", "indexlevel0")  # as pandas and R write them
LOST_FLAGS = ("lost", "islost", "invalid", "missing", "ismissing", "trackinglost")
# The flags of a cell or a spike, with the value that means noise.
NOISE_FLAGS = dict.fromkeys(("iscell", "accepted", "valid", "isvalid"), False) | dict.fromkeys(
    ("noise", "isnoise", "artifact", "isartifact", "artefact", "rejected", "invalid"), True
)
# Cells may be numbered afresh in each, or each may only describe a cell or a spike.
MAYBE_GROUP = re.compile(
    r"(.*(tetrode|shank|probe|group|imec|headstage|channel|electrode|region)|ch|(brain)?area)"
    r"(s|id|idx|index|no|num|number|name|label)?"
)
BEHAVIOUR = _with_ends(
    "speed velocity heading direction headdirection hd angle lick reward trial lap pupil position",
    "s",
)
FRAME_RATES = ("framerate", "fps")
SAMPLING_RATES = ("samplingrate", "samplerate", "samplingfrequency", "fs", "sr")

# For each role, the likeliest name first.
USUAL: Mapping[str, Sequence[str]] = {
    "time": TIMES,
    "frame": (*_with_ends("frame", "s number index idx num no id count counter"), "fnum"),
    "x": ("x", "posx", "xpos", "positionx", "xposition", "xloc", "x1"),
    "y": ("y", "posy", "ypos", "positiony", "yposition", "yloc", "y1"),
    "z": ("z", "posz", "zpos", "positionz", "zposition", "z1"),
    "position": ("position", "positions", "xy", "pos", "xyz", "linearposition"),
    "confidence": ("likelihood", "confidence", "conf", "probability"),
    "valid": ("valid", "isvalid", "tracked", "istracked", "visible", "detected", "trackingok"),
    "individual": (*ANIMALS, *_with_ends("track", "id name"), "identity", "particle"),
    "body_part": ("node", "bodypart", "bodyparts", "keypoint"),
    "segment": _with_ends("segment session recording day epoch block", "id index idx"),
    "spikes": ("counts", "spikecounts"),
    "spike_time": (*SPIKE_TIMES, *TIMES),
    "cell": (
        *(f"spike{word}" for word in _CELLS),
        *_CELLS,
        *("unitindex", "cluid", "uid", "roi", "roiid", "roiids"),
    ),
    "group": _with_ends(
        "tetrode tet tt ntrode shank probe electrodegroup channelgroup spikegroup group",
        "id number",
    ),
    "label": ("quality", "unitquality", "label", "labels", "unitlabel", "kslabel", "celltype"),
    "activity": ("activity", "spks", "events", "deconvolved", "dff", "traces"),
    "activity_time": ("activitytime", "activitytimes", "imagingtime", *TIMES),
}
BRACKETED = re.compile(r"\s*[(\[]([^)\]]*)[)\]]")
_UNIT = re.compile(
    r"[\W_](s|secs?|seconds|ms|msec|us|usec|ns|min|samples|cm|mm|m|px|pixels)$", re.IGNORECASE
)
_SPELLINGS = {
    "seconds": r"s|secs?|seconds?",
    "ms": r"ms|msecs?|(total)?milliseconds?",
    "us": r"[uµμ]s|[uµμ]secs?|microseconds?",
    "ns": r"ns|nanoseconds?",
    "min": r"min|minutes?",
    "samples": r"samples?|sampleindex|spikesamples",
    "m": r"m|met(er|re)s?",
    "cm": r"cm|centimet(er|re)s?",
    "mm": r"mm|millimet(er|re)s?",
    "pixels": r"px|pix|pixels?",
}
_PART_FIRST = re.compile(r"(.+?)(?:[\W_]+|(?<=[a-z\d])(?=[A-Z]))((?i:pos_?[xyz])|[^\W_][^\W_A-Z]*)")
_AXIS_FIRST = re.compile(r"([xyzXYZ])(?:[\W_]+|(?=[A-Z][a-z]))(.+)")
_NO_PLACE = re.compile(
    r"(?i)vel|speed|acc|gyro|delta|gaze|eye_?pos|pupil|target|goal|reward|^[dv]$"
)


def _bare(name: str) -> str:
    return _UNIT.sub("", BRACKETED.sub("", name).strip())


@lru_cache(maxsize=2**16)
def plain(name: str) -> str:
    """Return a name without its case, punctuation and unit: "Pos X (cm)" is "posx"."""
    return re.sub(r"[\W_]", "", _bare(name).lower())


def leaf(name: str) -> str:
    """Return the plain last part of a nested name: "behavior/head.x" ends in "x"."""
    return plain(re.split(r"[./]", _bare(name))[-1])


def known_unit(word: str) -> str | None:
    """Return the short form of a unit, such as "ms" for "Milliseconds"."""
    word = word.strip(" ()[]").lower()
    return next((unit for unit, forms in _SPELLINGS.items() if re.fullmatch(forms, word)), None)


def stated_unit(name: str) -> str | None:
    """Return the unit in a name such as "time (ms)" or "x_mm"."""
    words = [*BRACKETED.findall(name), *_UNIT.findall(name), leaf(name)]
    return next(filter(None, map(known_unit, words)), None)


def matches(names: Iterable[str], wanted: str) -> list[str]:
    """Return the names that a user's choice fits best: exactly, or by their last parts."""
    names = list(names)
    parts = [plain(part) for part in re.split(r"[./]", wanted.strip("/"))]
    ending = re.compile(rf"(.*[./])?{re.escape(wanted.strip('/'))}")
    for fits in (
        lambda name: name == wanted.strip("/") or name == wanted,
        lambda name: plain(name) == plain(wanted),
        ending.fullmatch,
        lambda name: [plain(part) for part in re.split(r"[./]", name)][-len(parts) :] == parts,
    ):
        if found := [name for name in names if fits(name)]:
            return found
    return []


def usual_matches(names: Iterable[str], usual: Sequence[str], nested: bool = True) -> list[str]:
    """Return the names that have the likeliest of the `usual` spellings, whole or as last part."""
    names = list(names)
    for spelling in (plain, leaf)[: 1 + nested]:
        spelt = defaultdict(list)
        for name in names:
            spelt[spelling(name)].append(name)
        for word in usual:
            if word in spelt:
                return spelt[word]
    return []


def pick(names: Iterable[str], wanted: str, key: str, source: str) -> str:
    """Return the one name that the user's `key` chooses."""
    names = list(names)
    if not (found := matches(names, wanted)):
        raise not_found(names, wanted, key, source)
    return only(found, key, source)


def only(found: Sequence[str], key: str, source: str) -> str:
    """Return the one name found, or refuse to choose among several."""
    if len(found) > 1:
        advice = "choose" if len(set(found)) > 1 else "name them apart, or choose by number"
        role = key.removeprefix("columns.")
        raise InputError(f"{source}: {role} could be any of {shown(found)}; {advice} with {key}")
    return found[0]


def not_found(names: Sequence[str], wanted: str, key: str, source: str) -> InputError:
    """Return the error for a chosen name that a file lacks."""
    spelt = {form.lower(): name for name in names for form in (re.split("[./]", name)[-1], name)}
    meant = nearest(wanted, spelt)
    advice = f"did you mean {spelt[meant]!r}?" if meant else f"it has {shown(names)}"
    return InputError(f"{source}: has no {wanted!r}, which {key} names; {advice}")


def shown(names: Iterable[str], most: int = 12) -> str:
    """Return the first few names, for a message."""
    names = list(names)
    listed = ", ".join(repr(name[-80:]) for name in names[:most])
    return f"[{listed}{', ...' if len(names) > most else ''}]"


def split_part(name: str) -> tuple[str, str]:
    """Return the body part and the quantity in a name such as "head.x", "X head" or "noseScore"."""
    bare = _bare(name)
    part, _, last = bare.rpartition(".")
    if part and last.lower() in ("x", "y", "z", "likelihood", "score"):
        return part, last.lower()
    if found := _AXIS_FIRST.fullmatch(bare):
        return found[2], found[1].lower()
    found = _PART_FIRST.fullmatch(bare)
    return (found[1], plain(found[2]).removeprefix("pos")) if found else ("", plain(name))


def pose_name(levels: Sequence[object]) -> str:
    """Return one name for DeepLabCut's levels below the scorer: "head.x", or "mouse1/head.x"."""
    return f"{'/'.join(map(str, levels[:-1]))}.{levels[-1]}"


def is_place(part: str) -> bool:
    """Return whether a pair of x and y by this name may be where the animal is."""
    return not _NO_PLACE.search(part)
