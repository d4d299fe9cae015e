from pathlib import Path

import pytest

from tdray.core.errors import InputError
from tdray.results.location import parse, subfolder


@pytest.mark.parametrize(
    "uri",
    [
        "s3://KEY:SECRET@bucket/run",
        "s3://KEY:SEC/RET@bucket/run",
        "s3://bucket/run?secret_key=SECRET",
        "s3://bucket/run?endpoint_override=KEY:SECRET@host",
        "s3://bucket/run?X-Amz-Signature=SECRET",
        "ftp://KEY:SECRET@host/run",
    ],
)
def test_a_credential_in_a_uri_is_refused_and_not_repeated(uri):
    with pytest.raises(InputError) as refusal:
        parse(uri)
    assert "SEC" not in str(refusal.value).replace("AWS_SECRET_ACCESS_KEY", "")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("s3://", "names no bucket"),
        ("gs://bucket/run", "not to gs://"),
        (Path("s3://bucket/run"), "as a string"),
        ("", "is empty"),
    ],
)
def test_a_wrong_location_is_explained(given, message):
    with pytest.raises(InputError, match=message):
        parse(given)


def test_locations_as_users_write_them():
    assert parse("file:///data/my%20runs") == Path("/data/my runs")
    assert parse("runs/a:b") == Path("runs/a:b")
    assert parse("S3://bucket//a/b/?region=eu-west-1")[:2] == ("bucket", "a/b")
    assert subfolder("s3://bucket?region=x", "job") == "s3://bucket/job?region=x"
    assert subfolder(Path("runs"), "job") == "runs/job"
