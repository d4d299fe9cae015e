"""Where on S3 a results folder lies."""

from typing import NamedTuple


class S3Address(NamedTuple):
    bucket: str
    prefix: str
    endpoint: str | None  # a URL; None for Amazon's own service
    region: str | None
    query: str
