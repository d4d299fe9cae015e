"""A file that holds its own CRC-32, so that one atomic write stores both.

It covers every byte. Parquet's own checksums leave out the footer, and DuckDB does not check them.
"""

import zlib

KEY = b"tdray.checksum"
_MARK = b"tdray-crc32:"
_DIGITS = 8
BLANK = _MARK + b"0" * _DIGITS


def sealed(data: bytes) -> bytes:
    """`data`, with the checksum in place of its last BLANK."""
    start, view = data.rindex(BLANK) + len(_MARK), memoryview(data)
    return b"".join([view[:start], _checksum(data, start), view[start + _DIGITS :]])


def matches(data: bytes) -> bool | None:
    """Whether `data` is as it was sealed; None if it never was, as the files of 0.1.0 were not."""
    start = data.rfind(_MARK) + len(_MARK)
    if start < len(_MARK):
        return False if KEY in data else None  # the damage may lie in the mark itself
    return data[start : start + _DIGITS] == _checksum(data, start)


def _checksum(data: bytes, start: int) -> bytes:
    view = memoryview(data)
    return b"%08x" % zlib.crc32(view[start + _DIGITS :], zlib.crc32(view[:start]))
