import os
from functools import cache

import boto3
import pytest

from tdray.results import journal, store


@pytest.fixture
def quick_store(monkeypatch):
    """A store that flushes only when told to, merges any two batches, and waits for no disk."""
    monkeypatch.setattr(journal, "MERGE_FROM", 2)
    monkeypatch.setattr(store, "FLUSH_SECONDS", (1e9, 1e9))
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(boto3, "Session", cache(boto3.Session))  # each loads S3's description


@pytest.fixture
def place(request, tmp_path):
    """An unused folder. Parametrise it indirectly, with "disk" or "s3"."""
    if getattr(request, "param", "disk") == "s3":
        return request.getfixturevalue("s3_uri")
    return str(tmp_path / "out")
