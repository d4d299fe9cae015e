"""Delimited text, as people, trackers and spreadsheets save it."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tdray.core.errors import InputError
from tdray.recordings.readers.columns.base import DATE, DURATION, MISSING, Columns
from tdray.recordings.readers.names import BRACKETED, USUAL, leaf, plain, pose_name, split_part

DELIMITERS = "\t;,|"  # the likeliest first; a line with none is split at runs of spaces
SPACES = " "
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "latin_1"]
HEAD_BYTES = 2**16
HEAD_LINES = 200
MAX_LINE = 2**21
CHUNK = 2**24
BINARY_FORMATS = {
    ".pos": "Axona",
    ".nvt": "Neuralynx",
    ".ntt": "Neuralynx",
    ".plx": "Plexon",
    ".pl2": "Plexon",
    ".nex": "NeuroExplorer",
    ".videopositiontracking": "Trodes",
    ".isxd": "Inscopix",
    ".xls": "Excel",
    ".xlsx": "Excel",
    ".pkl": "a pickle",
    ".pickle": "a pickle",
}
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x19]")
_NUMBER = re.compile(rf"[-+\u2212]?[.,]?\d[\d.,]*([eE][-+]?\d+)?$|{DATE}|{DURATION}")
_STARTS_WITH_NUMBER = re.compile(r'\s*"?[-+]?[.,]?\d')
_KNOWN = {
    name for role in ("time", "frame", "x", "y", "spike_time", "cell") for name in USUAL[role]
}


class _Layout(NamedTuple):
    """Where a file's data start, and how its lines are split."""

    skip: int  # lines before the data
    delimiter: str
    width: int


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == SPACES:
        line = " ".join(line.split())
    fields = next(csv.reader([line.rstrip("\n")], delimiter=delimiter, skipinitialspace=True), [])
    return [field.strip() for field in fields]


def _split_alone(line: str) -> tuple[list[str], str]:
    """The fields of a line and its delimiter, judged from that line alone."""
    line = line.removeprefix("#")
    bare = BRACKETED.sub("", line)
    sniffer = csv.Sniffer()
    sniffer.preferred = list(DELIMITERS)
    try:
        delimiter = sniffer.sniff(bare[:1000].rstrip("\n"), DELIMITERS).delimiter
    except csv.Error:
        return _split(BRACKETED.sub(lambda unit: unit[0].replace(" ", ""), line), SPACES), SPACES
    return _split(line, delimiter), delimiter


def _is_data(fields: list[str]) -> bool:
    """Whether a row holds values. pandas heads columns without names 0, 1, 2..."""
    filled = [field for field in fields if field]
    numbers = [field for field in filled if _NUMBER.match(field)]
    if not filled or (len(filled) > 1 and filled == list(map(str, range(len(filled))))):
        return False
    words = (*MISSING, "true", "false")
    if all(field in numbers or field.lower() in words for field in filled):
        return True
    return len(fields) == 2 and any("." in number for number in numbers)  # a time and a name


def _header_line(lines: list[str], chosen: set[str]) -> int | None:
    """The line with the most known names; failing that, the one above the first row of values."""
    best, most, known = None, 1, _KNOWN | chosen
    filled = [number for number, line in enumerate(lines) if line.strip(DELIMITERS + " \n")]
    for number in filled:
        if best is not None and _STARTS_WITH_NUMBER.match(lines[number]):
            break
        names = _split_alone(lines[number][:20_000])[0][:100]
        names = [name for name in names if not _NUMBER.match(name)]
        spelt = {plain(name) for name in names} | {leaf(name) for name in names}
        axes = {split_part(name)[1] for name in names if len(name) < 40} & {"x", "y"}
        if (found := len(known & spelt | (axes if len(axes) == 2 else set()))) >= most:
            best, most = number, found
    if best is not None:
        return best
    above = None
    for number in filled:
        fields, delimiter = _split_alone(lines[number])
        if _is_data(fields) and not lines[number].startswith("#"):
            return None if above is None or _is_title(lines[above], fields, delimiter) else above
        above = number
    return filled[0] if filled else None


def _is_title(line: str, below: list[str], delimiter: str) -> bool:
    """Whether a line has too few fields to name those below it."""
    width = len(below) - (len(below) > 2 and not below[-1])
    by_numpy = line.startswith("#") and len(_split_alone(line)[0]) == width
    fields = _split(line, delimiter)  # of which a spreadsheet pads a title's, and pandas leaves one
    return (len(fields) < width or sum(map(bool, fields)) < width - 1) and not by_numpy


def _pose_names(rows: list[list[str]]) -> list[str]:
    """The names under DeepLabCut's rows of individuals, bodyparts and coords, which is the last."""
    frame = list(map(plain, rows[-1])).index("coords")
    levels = [r for r in rows if r[frame:] and plain(r[frame]) in ("individuals", "bodyparts")]
    names = [pose_name(each) for each in itertools.zip_longest(*levels, rows[-1], fillvalue="")]
    return [*names[:frame], "frame", *names[frame + 1 :]] if levels else rows[-1]


def _holds_units(fields: list[str]) -> bool:
    """Whether the row under the header is one such as "s, cm, cm"."""
    words = any(field.lower() not in (*MISSING, "true", "false") for field in fields)
    # A unit such as "cm2" has a digit, and so has an id such as "T1C1".
    with_digits = [field for field in fields if re.search("[0-9]", field)]
    return words and all(re.fullmatch(r"[a-z/^]*[ms]\^?[23]", field) for field in with_digits)


class TextColumns(Columns):
    """The columns of a text file. Without a header they are named "0", "1" and so on."""

    def __init__(self, path: Path, name: str, chosen: Iterable[object] = ()) -> None:
        super().__init__(name, [])
        self.path, self.encoding = path, self._encoding(path)
        with self._open() as stream:
            self._head = [stream.readline(MAX_LINE) for _ in range(HEAD_LINES)] + [""]
            words = {plain(name) for name in map(str, chosen) if not name.isdigit()}
            self._layout = self._find_layout(words - {""})

    def _encoding(self, path: Path) -> str:
        with self._faults(), _bytes_of(path) as stream:
            head = stream.read(HEAD_BYTES)
        # Cut between characters, at an even length, so that every encoding can decode it.
        while len(head) >= HEAD_BYTES // 2 and (len(head) % 2 or head[-1] > 127):
            head = head[:-1]
        # No limit on "mess": the library expects prose, and these are numbers.
        found = charset_normalizer.from_bytes(head, cp_isolation=ENCODINGS, threshold=9).best()
        if found is not None and not _CONTROLS.search(str(found)):
            return "utf_8_sig" if found.encoding in ("ascii", "utf_8") else found.encoding
        maker = BINARY_FORMATS.get(path.suffix.lower())
        raise InputError(
            f"{self.name}: is a binary format{f' ({maker})' if maker else ''} that tdray does not "
            "read; export it as CSV or NWB, or set `format` if its ending is misleading"
        )

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except csv.Error as error:
            raise InputError(f"{self.name}: not delimited text") from error
        except OSError as error:
            raise InputError(f"{self.name}: {error.strerror or error}") from error

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        with (
            self._faults(),
            io.TextIOWrapper(_bytes_of(self.path), self.encoding, "backslashreplace") as stream,
        ):
            yield stream

    def _find_layout(self, chosen: set[str]) -> _Layout:
        """Sets `names` and `units`."""
        lines = self._head
        number = _header_line(lines, chosen)
        if number is None:
            rows = (n for n, line in enumerate(lines) if _is_data(_split_alone(line)[0]))
            first = next((n for n in rows if not lines[n].startswith("#")), 0)
            fields, delimiter = _split_alone(lines[first])
            rest = [_split(line, delimiter) for line in lines[first:] if not _is_noise(line)]
            trailing = bool(rest) and all(row[-1] == "" for row in rest)
            self.names = list(map(str, range(len(fields) - trailing)))
            # A first frame that was lost is a row of empty cells.
            while first and lines[first - 1].strip("\n") == delimiter * (len(fields) - 1) != "":
                first -= 1
            return _Layout(first, delimiter, len(fields))
        self.names, delimiter = _split_alone(lines[number])
        below = _split(lines[number + 1], delimiter)
        self.header_may_be_data = len(self.numbered) == len(self.names)
        if "coords" in map(plain, self.names):
            self.names = _pose_names([_split(line, delimiter) for line in lines[: number + 1]])
        if plain(self.names[0]) == "timecellstatus" and number:  # Inscopix: ids, then their labels
            below, number = self.names, number - 1
            self.names = ["time", *_split(lines[number], delimiter)[1:]]
            self.units, number = dict(enumerate(below)), number + 1
        elif set(below) == {"-"} and self.every(USUAL["spike_time"], self.named):
            number += 1  # a row of units that states none
        elif _holds_units(below) and not self._is_spike_without_time(below, chosen):
            self.units, number = dict(enumerate(below)), number + 1
        first_row = next((line for line in lines[number + 1 :] if not _is_noise(line)), "")
        fields = _split(first_row, delimiter)
        if len(fields) == 1 < len(self.names):  # NumPy writes a header as typed, whatever follows
            fields, delimiter = _split_alone(first_row)
        # Some writers end each row with a delimiter, but not the header.
        width = len(fields) if fields[len(self.names) :] == [""] else len(self.names)
        return _Layout(number + 1, delimiter, width)

    def _is_spike_without_time(self, fields: list[str], chosen: set[str]) -> bool:
        """Whether the row names a cell and no time. If the id is a word, it looks like units."""
        named = zip(self.names, fields, strict=False)
        filled = {plain(name) for name, field in named if field.lower() not in MISSING}
        return bool(filled & {*USUAL["cell"], *chosen}) and not filled & {*USUAL["spike_time"]}

    def take_ids_from_first_row(self, rows: int) -> None:
        skip, delimiter, width = self._layout
        first, second = (_split(line, delimiter) for line in self._head[skip : skip + 2])
        if self.numbered and all(map(str.isdigit, first)) and len(set(first)) == len(first):
            fractions = any(re.search(r"[.,]0*[1-9]", field) for field in second)
            if fractions or self.count(0) == rows + 1:
                self.names, self._layout = first, _Layout(skip + 1, delimiter, width)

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


class BareNumbers(TextColumns):
    """A text file in which every line is numbers between spaces."""

    def _find_layout(self, chosen: set[str]) -> _Layout:
        width = len(next((line for line in self._head if line.strip()), "").split())
        self.names = list(map(str, range(width)))
        return _Layout(0, SPACES, width)


def _bytes_of(path: Path) -> Any:
    """A stream of the file's bytes, unpacked if its name ends in .gz, .bz2 or .zst."""
    return pa.input_stream(str(path), buffer_size=HEAD_BYTES)


def _is_noise(line: str) -> bool:
    """Blank lines and comments."""
    return not line.strip(DELIMITERS + " \n\x1a") or line.startswith("#")


def _trimmed(array: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(array)
    empty = pc.equal(pc.binary_length(text), 0)
    return pc.if_else(empty, None, text) if empty.true_count else text
