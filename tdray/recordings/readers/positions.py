"""Positions from any columns: a table's, or a file's arrays."""

import re
from collections import defaultdict

import numpy as np

from tdray.core.arrays import Floats
from tdray.core.errors import InputError
from tdray.recordings.readers import names as naming
from tdray.recordings.readers.base import Positions, Timing
from tdray.recordings.readers.clock import RATE_SLACK, timing_of
from tdray.recordings.readers.columns.base import Chunk, Columns
from tdray.recordings.readers.keys import Keys
from tdray.recordings.readers.names import USUAL, plain, shown, split_part
from tdray.recordings.readers.selection import Selection
from tdray.recordings.readers.validity import rises

AXES = ("x", "y", "z")
MIN_CONFIDENCE = 0.6  # DeepLabCut's own default for `pcutoff`
CONFIDENCES = (*USUAL["confidence"], "score")
SPARSE_FRAME = "frameidx"  # SLEAP's, which has no row for a frame without the animal
Marker = dict[str, int]  # the columns of one tracked point, by role


def read_positions(table: Columns, keys: Keys) -> Positions:
    """Return the frames of the one animal and body part that the file holds or the keys choose."""
    markers, time = _find_markers(table, keys)
    first = markers[0]["x"]
    beside = [column for column in table.beside(first) if column not in markers[0].values()]
    selection = Selection(
        table,
        keys,
        {
            "individual": table.find("individual", keys, beside),
            "body_part": table.find("body_part", keys, beside),
            "segment": table.find("segment", keys, beside, shared=True),
        },
    )
    time, frame = _find_clock(table, keys, beside, time)
    validity = _Validity(table, keys, markers, beside)
    clocks = [column for column in (time, frame) if column is not None]
    wanted = [column for marker in markers for column in marker.values()]
    parts: list[Floats] = [np.empty((0, 3 + len(markers[0].keys() & AXES)))]
    # Where only its place in the file times a row, an empty one is a lost frame.
    for chunk in table.chunks(
        [*wanted, *clocks, *validity.columns, *selection.columns], not clocks
    ):
        rows = chunk.rows.astype(np.float64)
        numbers = rows if frame is None else table.numbers(chunk, frame)
        ticks = numbers if time is None else table.times(chunk, time)
        points = _merged([validity.points(chunk, marker) for marker in markers], table.name)
        kept = selection.keeps(chunk, ticks)
        parts.append(np.column_stack([rows, ticks, numbers, points])[kept])
    selection.check()
    validity.check()
    found = np.concatenate(parts)
    rows, ticks, numbers = found[:, :3].T
    if time is None and (fractions := numbers % 1 > 0).any():
        place = table.place(int(rows[fractions.argmax()]))
        raise InputError(
            f"{table.name}, {place}: {numbers[fractions][0]:g} is no frame's number; is a comma "
            "between its thousands, or is it a time, which columns.time can name?"
        )
    return Positions(
        _on_the_floor(found[:, 3:], keys, table.name, table.names[markers[0].get("z", first)]),
        Timing(
            time=None if time is None else ticks,
            dated=time in table.dated,
            unit=None if time is None else table.unit(time),
            numbers=None if frame is None else numbers,
            rate=table.scalar(naming.FRAME_RATES),
        ),
        lambda row: table.place(int(rows[row])),
        table.unit(first),
        omits_frames=frame is not None and plain(table.names[frame]) == SPARSE_FRAME,
    )


def _find_markers(table: Columns, keys: Keys) -> tuple[list[Marker], int | None]:
    """The columns of x, y and z, and that of time if only its place names it.

    There are several markers where a tracker broke one animal's path into several individuals.
    """
    chosen = {axis: table.chosen(f"columns.{axis}", keys) for axis in AXES}
    marker = {axis: column for axis, column in chosen.items() if column is not None}
    parts = _parts(table)
    if "x" in marker:
        found = [parts.get(split_part(table.names[marker["x"]])[0], {})]
        if found[0].get("x") != marker["x"]:
            found = [_usual_marker(table, keys)]
    elif (wanted := keys.use("columns.position")) not in (None, ""):
        return _marker_of_matrix(table, keys, str(wanted))
    elif parts and (keys.peek("body_part") or "x" not in _usual_marker(table, keys)):
        found = _choose_parts(table, keys, parts)
    elif "x" in (usual := _usual_marker(table, keys)):
        found = [usual]
    else:
        return _marker_of_matrix(table, keys, None)
    # Two chosen axes are the plane, and "" leaves an axis out.
    unwanted = {axis for axis in AXES if keys.peek(f"columns.{axis}") == ""}
    unwanted |= {"z"} if {"x", "y"} <= marker.keys() and not keys.peek("plane") else set()
    markers = [{r: c for r, c in each.items() if r not in unwanted} | marker for each in found]
    if len(set(markers[0].values())) < len(markers[0]):
        raise InputError(f"{table.name}: `columns` makes one column two axes")
    first = table.numbered[:1] if keys.peek("columns.frame") is None else []
    times = [i for i in first if i not in markers[0].values() and rises(table.whole(i))]
    return markers, times[0] if times else None


def _usual_marker(table: Columns, keys: Keys) -> Marker:
    unnamed = [axis for axis in AXES if keys.peek(f"columns.{axis}") is None]
    found = {axis: table.usual(axis) for axis in unnamed}
    return {axis: column for axis, column in found.items() if column is not None}


def _parts(table: Columns) -> dict[str, Marker]:
    """The pairs of x and y that share a name, such as "head.x" and "head.y", by that name."""
    columns: dict[str, Marker] = defaultdict(dict)
    for column in table.named:
        part, quantity = split_part(table.names[column])
        if part and (quantity in AXES or quantity in CONFIDENCES):
            role = quantity if quantity in AXES else "confidence"
            if columns[part].setdefault(role, column) != column:
                columns[table.names[column]][role] = column
    parts = {part: marker for part, marker in columns.items() if {"x", "y"} <= marker.keys()}
    for part, marker in parts.items():  # Bonsai has Item1.Position.X beside Item1.Confidence
        outer = columns.get(part.rpartition(".")[0], {})
        if outer.keys() == {"confidence"}:
            marker.setdefault("confidence", outer["confidence"])
    return parts


def _choose_parts(table: Columns, keys: Keys, parts: dict[str, Marker]) -> list[Marker]:
    names = list(parts)
    if keys.peek("body_part"):
        wanted = keys.use("body_part")
        if not (names := naming.matches(parts, wanted)):
            raise naming.not_found(list(parts), wanted, "body_part", table.name)
    elif not (names := list(filter(naming.is_place, parts))):
        raise table.missing("x")
    individuals = dict.fromkeys(name.partition("/")[0] for name in names if "/" in name)
    groups = [names]
    if individuals and keys.peek("individual"):
        for wanted in keys.use("individual"):
            if wanted not in individuals:
                raise naming.not_found(list(individuals), wanted, "individual", table.name)
        groups = [[n for n in names if n.startswith(f"{w}/")] for w in keys.peek("individual")]
    elif len(individuals) > 1:
        raise InputError(
            f"{table.name}: has the individuals {shown(individuals)}; set `individual` to one of "
            "them, or several of one animal"
        )
    return [parts[naming.only(group, "body_part", table.name)] for group in groups]


def _marker_of_matrix(
    table: Columns, keys: Keys, wanted: str | None
) -> tuple[list[Marker], int | None]:
    """Columns by their order: in a matrix of positions, or in a file without names."""
    names = [*table.matrices, *(table.names[column] for column in table.named)]
    if wanted is None and table.is_table and (table.numbered or table.matrices):
        name, columns = None, table.numbered
    else:
        if wanted is not None:
            name = naming.pick(names, wanted, "columns.position", table.name)
        elif found := naming.usual_matches(names, USUAL["position"]) or _only_matrix(table):
            name = naming.only(found, "columns.position", table.name)
        elif "x" in (alone := {split_part(table.names[i])[1]: i for i in table.named}):
            raise InputError(f"{table.missing('y')}, and x = {table.names[alone['x']]!r}")
        else:
            raise table.missing("position" if table.matrices else "x")
        columns = table.columns_of(name)
    time = table.chosen("columns.time", keys, shared=True) if name is None else None
    frame = table.chosen("columns.frame", keys) if name is None else None
    if time is None and frame is None and len(columns) > 1:
        time = _time_by_content(table, table.first_times(columns))
        three = name is None and len(columns) == 3 and not keys.peek("plane")
        rising = (i for i in columns[: 3 if three else 1] if rises(table.whole(i)))
        time = next(rising, None) if time is None else time
        if time is None and three and not keys.peek("frame_rate"):
            time = columns[0]  # the rows may be in any order
    columns = [column for column in columns if column not in (time, frame)]
    if not 0 < len(columns) <= 2 + (name is not None or bool(keys.peek("plane"))):
        matrix = table.matrices.get(name or "arr_0")
        size = f"{len(table.numbered)} columns" if matrix is None else f"the shape {matrix.shape}"
        stem = f"{name}." if name and not table.is_table else ""
        x, y = (f'"{stem}{n}"' if stem else n for n in ((0, 1) if time is None else (1, 2)))
        raise InputError(
            f"{table.name}: the positions have {size}, and no names; say which are which, "
            f"counting from 0, as in columns = {{ x = {x}, y = {y} }}"
        )
    return [dict(zip(AXES, columns, strict=False))], time


def _only_matrix(table: Columns) -> list[str]:
    return list(table.matrices) if len(table.matrices) == 1 and not table.named else []


def _time_by_content(table: Columns, first: dict[int, Floats]) -> int | None:
    """The column of rising dates, or pandas's index if that rises by fractions."""
    for column, values in first.items():
        index = plain(table.names[column]) in naming.ROW_NUMBERS and (values % 1 > 0).any()
        if (index or column in table.dated) and rises(_without_repeats(values)):
            return column
    return None


def _find_clock(
    table: Columns, keys: Keys, beside: list[int], by_place: int | None
) -> tuple[int | None, int | None]:
    """The columns of time and of frame numbers."""
    time = table.chosen("columns.time", keys, shared=True)
    if time is None and keys.peek("columns.time") != "":
        # Times of another length are an error, not absent.
        candidates = (table.usual("time", beside), by_place)
        time = next((column for column in candidates if column is not None), None)
        time = table.usual("time") if time is None else time
    frame = table.chosen("columns.frame", keys)
    if time is not None and time == by_place and keys.peek("columns.time") is None:
        by_rate = keys.peek("frame_rate") and keys.peek("time_scale") == 1
        if by_rate and np.median(np.diff(table.whole(time))) == 1:
            time, frame = None, time
    if time is None and frame is None and keys.peek("columns.frame") is None:
        frame = table.usual("frame", beside)
    waived = "" in (keys.peek("columns.time"), keys.peek("columns.frame"))
    if time is None and not waived and getattr(keys.options, "frame_times", None) is None:
        first = table.first_times([column for column in beside if column != frame])
        if (time := _time_by_content(table, first)) is None:
            _refuse_unnamed_clock(table, first, frame, keys.peek("frame_rate"))
    return time, frame


def _refuse_unnamed_clock(
    table: Columns, first: dict[int, Floats], frame: int | None, rate: float | None
) -> None:
    """The rows are about to be timed by a rate. A column of another name may contradict that."""
    for column, values in first.items():
        name = plain(table.names[column])
        named = name in naming.ROW_NUMBERS or re.search("frame|time|clock|sample", name)
        if not named and not rises(_without_repeats(values)):
            continue
        timing = timing_of(table, column, frame)
        assert timing.time is not None
        values, numbers = timing.time, timing.numbers
        frames = np.diff(np.arange(len(values)) if numbers is None else numbers)
        onward = (frames > 0) & ~np.isnan(np.diff(values))
        steps = np.diff(values)[onward] / frames[onward]
        usual = np.median(steps) if len(steps) else 0
        # A clock's steps are even, unlike those of the distance run.
        if usual <= 0 or not (named or np.mean(np.abs(steps / usual - 1) < 0.2) > 0.9):
            continue
        which = repr(table.names[column]) if name else column
        if steps.max() > 1.5 * usual and steps.sum() / usual > len(steps) + 0.5:
            problem = "skips, as if frames were left out"
        elif rate and 1e-3 < usual < 1 and abs(steps.mean() * rate - 1) > RATE_SLACK:
            problem = f"rises by {usual:.3g} a frame, against frame_rate = {rate:g}"
        else:
            continue
        role = "frame" if usual == 1 else "time"
        raise InputError(
            f"{table.name}: its column {which} {problem}. Set columns = {{ {role} = {which} }}; "
            'if it means something else, set columns = { time = "" }'
        )


def _without_repeats(values: Floats) -> Floats:
    """Each animal or body part may have a row of its own at one time."""
    return np.asarray(values[np.diff(values, prepend=np.nan) != 0])


class _Validity:
    """Loses the points that the file marks as lost, or has too little confidence in."""

    def __init__(
        self, table: Columns, keys: Keys, markers: list[Marker], beside: list[int]
    ) -> None:
        self.table, self.keys, self.tracked, self.unsure, self.highest = table, keys, 0, 0, 0.0
        parts = _parts(table)  # another body part's confidence says nothing of this one
        general = [i for i in beside if split_part(table.names[i])[0] not in parts]
        # A bare "score" may be anything, unless the rows are a pose estimator's.
        words = USUAL["confidence"] if table.usual("body_part", beside) is None else CONFIDENCES
        for marker in markers:
            column = marker.pop("confidence", None)
            if keys.peek("columns.confidence") is not None:
                column = table.chosen("columns.confidence", keys)
            elif column is None:
                column = table.usual("confidence", general, words)
            marker |= {} if column is None else {"confidence": column}
        given = keys.use("min_confidence") if "confidence" in markers[0] else None
        self.least = MIN_CONFIDENCE if given is None else given
        valid = table.find("valid", keys, beside, shared=True)
        self.lost_if = {} if valid is None else {valid: False}
        if keys.peek("columns.valid") is None:
            self.lost_if |= dict.fromkeys(table.every(naming.LOST_FLAGS, beside), True)
        self.columns = list(self.lost_if)

    def points(self, chunk: Chunk, marker: Marker) -> Floats:
        """Return [row, axis], NaN where the point is lost."""
        table = self.table
        points = np.column_stack([table.numbers(chunk, marker[a]) for a in AXES if a in marker])
        for column, value in self.lost_if.items():
            points[table.flags(chunk, column, value)] = np.nan
        if "confidence" in marker:
            # A point that a person placed has no confidence, and is kept.
            confidence, tracked = (
                table.numbers(chunk, marker["confidence"]),
                ~np.isnan(points[:, 0]),
            )
            unsure = tracked & (confidence < self.least)
            self.tracked += int(tracked.sum())
            self.unsure += int(unsure.sum())
            self.highest = float(np.fmax.reduce(confidence, initial=self.highest))
            points[unsure] = np.nan
        return points

    def check(self) -> None:
        """Raise InputError if the default threshold does not suit this file."""
        if self.keys.peek("min_confidence") is not None:
            return
        if self.highest > 2:
            problem = f"its confidence reaches {self.highest:g}, and so is no probability"
        elif self.unsure > self.tracked / 2:
            share = self.unsure / self.tracked
            problem = f"{share:.0%} of its points have a confidence under {MIN_CONFIDENCE}"
        else:
            return
        raise InputError(f"{self.table.name}: {problem}; set min_confidence, to 0 to keep them all")


def _merged(paths: list[Floats], name: str) -> Floats:
    """One path from the pieces into which a tracker broke it."""
    merged = paths[0]
    for path in paths[1:]:
        known = ~np.isnan(merged[:, 0])
        if (both := int((known & ~np.isnan(path[:, 0])).sum())) > 0.01 * len(path):
            raise InputError(
                f"{name}: the chosen individuals are seen together in {both:,} frames, so they "
                "are not one animal"
            )
        merged = np.where(known[:, None], merged, path)
    return merged


def _on_the_floor(points: Floats, keys: Keys, name: str, z: str) -> Floats:
    """Two of three axes: those of `plane`, or x and y if the column `z` is the flattest."""
    if points.shape[1] < 3:
        return points
    plane = keys.use("plane")
    known = points[np.isfinite(points).all(axis=1)]
    if plane is None and len(known):
        unnamed = z[-1:].isdigit() and np.ptp(known[:, 0]) > 10
        if unnamed and 0 <= known[:, 2].min() < known[:, 2].max() <= 1:
            raise InputError(
                f'{name}: its third axis may be a confidence; if it is a height, set plane = "xy", '
                "and otherwise name x, y and confidence in `columns`"
            )
        spread = np.subtract(*np.percentile(known, [95, 5], axis=0))
        if spread[2] > spread[:2].min():
            likely = "".join(np.delete(AXES, spread.argmin()))
            spans = "{:.3g}, {:.3g} and {:.3g}".format(*spread)
            raise InputError(
                f"{name}: has three axes, and x, y and z span {spans}; set `plane` to "
                f'that of the floor, which looks like "{likely}"'
            )
    return points[:, [AXES.index(axis) for axis in plane or "xy"]]
