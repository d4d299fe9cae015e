"""Where on S3 a results folder lies."""

from typing import NamedTuple


class S3Address(NamedTuple):
    """An s3:// URI in parts, with the server that the environment names."""

    bucket: str
    prefix: str
    endpoint: str | None  # a URL; None for Amazon's own service
    region: str | None
    query: str
