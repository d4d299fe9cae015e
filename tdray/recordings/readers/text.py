"""Delimited text, as people and spreadsheets save it."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tdray.core.errors import InputError
from tdray.recordings.readers.base import ReadOptions, Role
from tdray.recordings.readers.names import BRACKETED, SPIKE_NAMES, plain
from tdray.recordings.readers.table import MISSING, Table

DELIMITERS = "\t;,|"  # a header with none of them is split at runs of spaces
SPACES = " "
HEAD_LINES = 200
MAX_LINE = 2**21
CHUNK = 2**24
_NUMBERS = re.compile(r'[-+\d\s.,;|"eE]*\d[-+\d\s.,;|"eE]*')
_STARTS_WITH_NUMBER = re.compile(r'\s*"?[-+]?[.,]?\d')


class Layout(NamedTuple):
    skip: int  # lines before the data
    delimiter: str
    width: int


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == SPACES:
        return [field.strip('"') for field in line.split()]
    fields = next(csv.reader([line.rstrip("\n")], delimiter=delimiter, skipinitialspace=True), [])
    return [field.strip() for field in fields]


def _as_header(line: str) -> tuple[list[str], str]:
    line = line.removeprefix("#")
    bare = BRACKETED.sub("", line)
    delimiter = next((mark for mark in DELIMITERS if mark in re.sub('"[^"]*"', "", bare)), SPACES)
    return _split(bare if delimiter == SPACES else line, delimiter), delimiter


def _header_line(lines: list[str], options: ReadOptions) -> int:
    """The line with the most known names; failing that, the one above the first row of numbers."""
    known = {name for names in SPIKE_NAMES.values() for name in names}
    known |= {plain(name) for name in (options.columns or {}).values()}
    best, most = None, 1
    for number, line in enumerate(lines):
        if best is not None and _STARTS_WITH_NUMBER.match(line):
            break
        found = len(known & {plain(name) for name in _as_header(line)[0]})
        if found >= most:
            best, most = number, found
    if best is not None:
        return best
    filled = [number for number, line in enumerate(lines) if line.strip()] or [0]
    above = list(itertools.takewhile(lambda n: not _NUMBERS.fullmatch(lines[n]), filled))
    return above[-1] if 0 < len(above) < len(filled) else filled[0]


def _holds_units(fields: list[str]) -> bool:
    """Whether the row under the header is one such as "s, cm, cm"."""
    words = any(field.lower() not in MISSING for field in fields)
    return words and not any(character.isdigit() for character in "".join(fields))


def _is_spike_without_time(fields: list[str], names: list[str], options: ReadOptions) -> bool:
    """Whether the row names a cell and no time. If the id is a word, it looks like units."""

    def holds(role: Role) -> bool:
        chosen = (options.columns or {}).get(role)
        known = [plain(chosen)] if chosen else SPIKE_NAMES[role]
        named = zip(names, fields, strict=False)
        return any(plain(name) in known and field.lower() not in MISSING for name, field in named)

    return holds("cell") and not holds("time")


class Text(Table):
    _layout: Layout

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding="utf-8-sig") as stream:
                yield stream
        except (UnicodeError, csv.Error) as error:
            raise InputError(
                f"{self.name}: not delimited text in UTF-8; from a spreadsheet, save as CSV UTF-8"
            ) from error
        except OSError as error:
            raise InputError(f"{self.name}: {error.strerror}") from error

    def header(self, options: ReadOptions) -> list[str]:
        with self._open() as stream:
            lines = [stream.readline(MAX_LINE) for _ in range(HEAD_LINES)]
            lines.append("")
            number = _header_line(lines, options)
            names, delimiter = _as_header(lines[number])
            below = _split(lines[number + 1], delimiter)
            number += _holds_units(below) and not _is_spike_without_time(below, names, options)
            first = next((line for line in lines[number + 1 :] if line.strip()), "")
            # Some writers end each row with a delimiter, but not the header.
            fields = _split(first, delimiter)
        width = len(fields) if fields[len(names) :] == [""] else len(names)
        self._layout = Layout(number + 1, delimiter, width)
        return names

    def without_header(self) -> int:
        """Read every line as numbers between spaces, and say how many a line has."""
        with self._open() as stream:
            width = len(next((line for line in stream if line.strip()), "").split())
        self._layout = Layout(0, SPACES, width)
        return width

    def _lines(self) -> Iterator[tuple[int, str]]:
        """The rows of data with their line numbers. Slow: for messages only."""
        _, delimiter, width = self._layout
        with self._open() as stream:
            for number, line in itertools.islice(enumerate(stream, 1), self._layout.skip, None):
                if not _is_noise(line) or (line != "\n" and len(_split(line, delimiter)) == width):
                    yield number, line

    def place(self, row: int) -> str:
        return f"line {next(itertools.islice(self._lines(), row, None), (row + 1,))[0]}"

    def read(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        with self._open() as stream:
            for _ in range(self._layout.skip):
                stream.readline()
            while chunk := stream.read(CHUNK) + stream.readline():
                table = self._parse(chunk, [str(column) for column in columns])
                yield [_trimmed(table[str(column)].combine_chunks()) for column in columns]

    def _parse(self, chunk: str, names: list[str]) -> pa.Table:
        _, delimiter, width = self._layout
        if delimiter == SPACES and (" " in chunk or "\t" in chunk):
            chunk = "\n".join(" ".join(line.split()) for line in chunk.split("\n"))
        elif f'{delimiter} "' in chunk:
            chunk = chunk.replace(f'{delimiter} "', f'{delimiter}"')

        def uneven(row: Any) -> str:
            return "skip" if _is_noise(row.text) else "error"

        try:
            return pyarrow.csv.read_csv(
                io.BytesIO(b"\n" + chunk.encode()),
                pyarrow.csv.ReadOptions(
                    column_names=[str(column) for column in range(width)],
                    block_size=4 * CHUNK,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(delimiter=delimiter, invalid_row_handler=uneven),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), include_columns=set(names)
                ),
            )
        except pa.ArrowInvalid as error:
            raise self._uneven_line() from error

    def _uneven_line(self) -> InputError:
        _, delimiter, width = self._layout
        for number, line in self._lines():
            if (found := len(_split(line, delimiter))) != width:
                cause = "is the file cut short?" if found < width else "is a value split in two?"
                return InputError(
                    f"{self.name}, line {number}: has {found} values, not {width}; {cause} "
                    f"It reads {line.strip()[:40]!r}"
                )
        return InputError(f"{self.name}: not delimited text; is a quotation mark left open?")


def _is_noise(line: str) -> bool:
    """Blank lines and comments."""
    return not line.strip(DELIMITERS + " \n\x1a") or line.startswith("#")


def _trimmed(array: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(array)
    empty = pc.equal(pc.binary_length(text), 0)
    return pc.if_else(empty, None, text) if empty.true_count else text
