"""Named columns, whatever holds them: finding one by its role, and reading a chunk at a time."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tdray.core.arrays import Bools, Floats, Ints
from tdray.core.errors import InputError
from tdray.recordings.readers import names as naming
from tdray.recordings.readers.cells import cell_id
from tdray.recordings.readers.keys import Keys

MISSING = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "--", "?")
TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
FIRST_ROWS = 200
DATE = r"^\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d"
DURATION = r"^(?:(?P<d>\d+)(?: days?,? |\.))?(?P<h>\d+):(?P<m>\d\d):(?P<s>\d\d(?:[.,]\d+)?)$"
_TRUE, _FALSE = ("true", "t", "yes", "y"), ("false", "f", "no", "n")
_THOUSANDS = r"^-?[1-9]\d{0,2}(,\d{3})+$"
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf)$"


class Chunk(NamedTuple):
    """Successive rows of some columns."""

    rows: Ints  # their numbers among the file's rows of data
    columns: dict[int, pa.Array]  # by place in `Columns.names`

    def where(self, kept: Bools) -> "Chunk":
        """Return the kept rows."""
        if kept.all():
            return self
        return Chunk(self.rows[kept], {i: array.filter(kept) for i, array in self.columns.items()})


class Columns(ABC):
    """A table, or the arrays of a file. A column is known by its place in `names`."""

    is_table = True  # the columns have one length and an order

    def __init__(self, name: str, names: list[str]) -> None:
        self.name, self.names = name, names
        self.units: dict[int, str] = {}  # from a row of units
        self.header_may_be_data = False  # it is 0, 1, 2..., as pandas writes for no names
        self.dated: set[int] = set()  # the columns in which `times` has met dates
        # Only files of arrays have the next three.
        self.matrices: dict[str, Any] = {}
        self.lists: dict[str, list[Any]] = {}  # of vectors, such as MATLAB's cell arrays
        self.scalars: dict[str, float] = {}

    @abstractmethod
    def read(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        """Return successive pieces of these columns."""

    def place(self, row: int) -> str:
        """Return what a message calls a row."""
        return f"row {row + 1}"

    @property
    def named(self) -> list[int]:
        """Return the columns whose names may say what they hold."""
        return list(range(len(self.names)))

    @property
    def numbered(self) -> list[int]:
        """Return the columns of a file without names, in order. A file with names has none."""
        data = [
            i for i, name in enumerate(self.names) if naming.plain(name) not in naming.ROW_NUMBERS
        ]
        return data if [self.names[i] for i in data] == list(map(str, range(len(data)))) else []

    def beside(self, column: int) -> list[int]:
        """Return the named columns that have as many rows as this one."""
        return self.named

    def columns_of(self, name: str) -> list[int]:
        """Return the columns of a narrow matrix along its longer side, or the one of this name."""
        return [self.names.index(name)]

    def has_rows(self, column: int, rows: int) -> bool:
        """Return whether a column may have this many rows."""
        return True

    def count(self, column: int) -> int:
        """Return the number of rows in a column."""
        return sum(len(chunk.rows) for chunk in self.chunks([column]))

    def take_ids_from_first_row(self, rows: int) -> None:  # noqa: B027
        """Make a first row of whole numbers the header, if `rows` others or fractions follow."""

    def find(
        self, role: str, keys: Keys, among: Sequence[int] | None = None, shared: bool = False
    ) -> int | None:
        """Return the column that `columns` names for a role, or else the one with a usual name.

        A `shared` name may be meant for the epoch's other file, and is refused if neither has it.
        """
        key = f"columns.{role}"
        if keys.peek(key) is None:
            return self.usual(role, among)
        return self.chosen(key, keys, shared)

    def chosen(self, key: str, keys: Keys, shared: bool = False) -> int | None:
        """Return the column that a key such as "columns.x" names, if it names one."""
        wanted = keys.peek(key)
        if wanted is None or wanted == "":
            return None
        if isinstance(wanted, int) and self.is_table:
            if not 0 <= wanted < len(self.names):
                raise InputError(
                    f"{self.name}: has the columns 0 to {len(self.names) - 1}, but {key} = {wanted}"
                )
            keys.use(key)
            return wanted
        if shared and not naming.matches(self.names, str(wanted)):
            keys.not_found.setdefault(key, naming.not_found(self.names, wanted, key, self.name))
            return None
        return self.names.index(naming.pick(self.names, str(keys.use(key)), key, self.name))

    def usual(
        self, role: str, among: Sequence[int] | None = None, words: Sequence[str] | None = None
    ) -> int | None:
        """Return the one column with the likeliest of a role's usual names, or of `words`."""
        names = [self.names[i] for i in (self.named if among is None else among)]
        found = naming.usual_matches(names, words or naming.USUAL[role], role not in ("x", "y"))
        return self.names.index(naming.only(found, f"columns.{role}", self.name)) if found else None

    def every(self, words: Sequence[str], among: Sequence[int]) -> list[int]:
        """Return all the columns that have one of these names."""
        names = self.names
        return [
            i for i in among if naming.plain(names[i]) in words or naming.leaf(names[i]) in words
        ]

    def scalar(self, words: Sequence[str]) -> float | None:
        """Return the positive number that the file stores under one of these names."""
        values = {self.scalars[name] for name in naming.usual_matches(self.scalars, words)}
        return value if len(values) == 1 and (value := values.pop()) > 0 else None

    def missing(self, role: str) -> InputError:
        """Return the error for a role that no column plays."""
        names = [*(self.names[i] for i in self.named), *self.matrices, *self.lists]
        return InputError(
            f"{self.name}: nothing is named {role!r} among {naming.shown(names)}; "
            f'set columns = {{ {role} = "NAME" }}'
        )

    def unit(self, column: int) -> str | None:
        """Return the unit that a column's name or a row of units states."""
        return naming.known_unit(self.units.get(column, "")) or naming.stated_unit(
            self.names[column]
        )

    def chunks(self, columns: Sequence[int], keep_blank: bool = False) -> Iterator[Chunk]:
        """Return successive chunks of these columns, without the rows in which all are empty."""
        first, columns = 0, list(dict.fromkeys(columns))
        for arrays in self.read(columns):
            chunk = Chunk(
                np.arange(len(arrays[0])) + first, dict(zip(columns, arrays, strict=True))
            )
            first += len(chunk.rows)
            if not keep_blank and all(array.null_count for array in arrays):
                chunk = chunk.where(np.any([np.asarray(a.is_valid()) for a in arrays], axis=0))
            yield chunk

    def whole(self, column: int) -> Floats:
        """Return a whole column as `times` reads it, without its empty rows."""
        return np.concatenate([[], *(self.times(chunk, column) for chunk in self.chunks([column]))])

    def first_times(self, columns: Sequence[int]) -> dict[int, Floats]:
        """Return the first rows of those columns that can be read as times."""
        found = {}
        for group in filter(None, [columns] if self.is_table else [[each] for each in columns]):
            with suppress(InputError, StopIteration):
                chunk = next(self.chunks(group))
                chunk = chunk.where(np.arange(len(chunk.rows)) < FIRST_ROWS)
                for column in group:
                    with suppress(InputError):
                        found[column] = self.times(chunk, column)
        return found

    def fault(self, chunk: Chunk, index: int, problem: str) -> InputError:
        """Return an error that names a row of a chunk."""
        row = int(chunk.rows[index]) if len(chunk.rows) else 0
        return InputError(f"{self.name}, {self.place(row)}: {problem}")

    def texts(self, column: int) -> list[str | None]:
        """Return a whole column as ids, with None where it is empty."""
        values = (v for [array] in self.read([column]) for v in array.to_pylist())
        return [None if cell_id(value).lower() in MISSING else cell_id(value) for value in values]

    def ids(self, chunk: Chunk, column: int, what: str) -> pa.Array:
        """Return a column in which no row may be empty."""
        ids = chunk.columns[column]
        nameless = ids.is_null(nan_is_null=True)
        if nameless.true_count:
            raise self.fault(chunk, pc.index(nameless, True).as_py(), f"has no {what}")
        return ids

    def flags(self, chunk: Chunk, column: int, value: bool) -> Bools:
        """Return where a column of true and false, or of numbers and 0, has this value."""
        coded = pc.utf8_lower(chunk.columns[column].cast("string")).dictionary_encode()
        meanings = []
        for word in coded.dictionary.to_pylist():
            if re.fullmatch(_NUMBER, word):
                word = "true" if float(word) else "false"
            if word not in (*_TRUE, *_FALSE, *MISSING):
                row = pc.index(coded.dictionary_decode(), word).as_py()
                problem = f"{word[:40]!r} in {self.names[column]!r} is neither true nor false"
                raise self.fault(chunk, row, problem)
            meanings.append(word in (_TRUE if value else _FALSE))
        return np.take([*meanings, False], np.asarray(coded.indices.fill_null(len(meanings))))

    def numbers(self, chunk: Chunk, column: int, required: str = "") -> Floats:
        """Return a column as floats. What is missing is NaN, unless `required` names the column."""
        array = chunk.columns[column]
        try:
            array = array.cast("float64", safe=False)
        except pa.ArrowInvalid:
            array = self._typed_numbers(chunk, array)
        except pa.ArrowNotImplementedError:
            raise self.fault(chunk, 0, f"holds {array.type} in place of a number") from None
        values: Floats = array.to_numpy(zero_copy_only=False)
        if required and not np.isfinite(values).all():
            raise self.fault(chunk, int(np.isfinite(values).argmin()), f"has no {required}")
        return values

    def times(self, chunk: Chunk, column: int) -> Floats:
        """Return a column of numbers, dates or durations as floats, NaN where it is empty.

        Dates are seconds since 1970, and durations such as 1:02:03.5 are seconds.
        """
        array = chunk.columns[column]
        if pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
            first = array.slice(0, 1000)
            if pc.match_substring_regex(first, DATE).true_count:
                array = self._dates(chunk, _without_missing(array))
            elif pc.match_substring_regex(first, DURATION).true_count:
                return self._durations(chunk, _without_missing(array))
        if pa.types.is_temporal(array.type) and hasattr(array.type, "unit"):
            if pa.types.is_timestamp(array.type):
                self.dated.add(column)
            ticks = array.view(f"int{array.type.bit_width}").cast("float64", safe=False)
            return np.asarray(ticks.to_numpy(zero_copy_only=False) / TICKS[array.type.unit])
        times = self.numbers(chunk, column)
        if (endless := np.isinf(times)).any():
            raise self.fault(chunk, int(endless.argmax()), "has an infinite time")
        return times

    def _refuse_unlike(self, chunk: Chunk, text: pa.Array, pattern: str, kind: str) -> None:
        if (index := pc.index(pc.match_substring_regex(text, pattern), False).as_py()) >= 0:
            raise self.fault(chunk, index, f"{text[index].as_py()[:40]!r} is not {kind}")

    def _dates(self, chunk: Chunk, text: pa.Array) -> pa.Array:
        zone = r"(Z|[+-]\d\d(:?\d\d)?)"
        zoned = pc.match_substring_regex(text, rf":\d\d([.,]\d+)?{zone}$").true_count > 0
        pattern = rf"{DATE}(:\d\d([.,]\d{{1,9}})?)?{zone if zoned else ''}$"
        self._refuse_unlike(chunk, text, pattern, "a date like the others")
        text = pc.replace_substring(pc.replace_substring(text, "/", "-"), ",", ".")
        try:
            return text.cast(pa.timestamp("ns", "UTC" if zoned else None))
        except pa.ArrowInvalid as error:
            raise InputError(f"{self.name}: {error}") from error

    def _durations(self, chunk: Chunk, text: pa.Array) -> Floats:
        self._refuse_unlike(chunk, text, DURATION, "a time like the others")
        parts = pc.extract_regex(pc.replace_substring(text, ",", "."), DURATION).flatten()
        numbers = [pc.utf8_lpad(part, 1, "0").cast("float64") for part in parts]
        return np.asarray(np.dot([86_400, 3600, 60, 1], [np.asarray(n) for n in numbers]))

    def _typed_numbers(self, chunk: Chunk, given: pa.Array) -> pa.Array:
        """Numbers with decimal commas, typographic minus signs and words for "missing"."""
        text = _without_missing(given)
        comma, point = (pc.index(pc.match_substring(text, mark), True).as_py() for mark in ",.")
        if comma >= 0 and point >= 0:
            raise self.fault(
                chunk,
                comma,
                f"{given[comma].as_py()!r} has a comma in a column with points; save the numbers "
                "with one decimal mark and no thousands separator",
            )
        commas = pc.match_substring(text, ",").true_count if comma >= 0 else 0
        grouped = commas and pc.match_substring_regex(text, _THOUSANDS).true_count == commas
        if grouped and pc.match_substring_regex(text, r"^-?\d{3}$").true_count:
            problem = f"{given[comma].as_py()!r} looks like thousands; save it without a comma"
            raise self.fault(chunk, comma, problem)
        text = pc.replace_substring(pc.replace_substring(text, ",", "."), "\N{MINUS SIGN}", "-")
        try:
            return text.cast("float64")
        except pa.ArrowInvalid:
            index = max(0, pc.index(pc.match_substring_regex(text, _NUMBER), False).as_py())
            value = given[index].as_py()
            dates = "; write dates as 2020-12-31T10:00:00.04" if ":" in str(value) else ""
            raise self.fault(chunk, index, f"{value[:40]!r} is not a number{dates}") from None


def _without_missing(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text.cast("string"))
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(MISSING)), None, text)
