"""Users' text on its way to a terminal."""

import re

# Control characters but tab and newline, those that reverse the text, and undecodable bytes.
_ORDERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped(text: str) -> str:
    """`text`, with each character that would give a terminal orders spelled out as in Python."""
    return _ORDERS.sub(lambda match: repr(match[0])[1:-1], text)
