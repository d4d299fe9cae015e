"""A results folder on S3."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from pyarrow import fs

from tdray.core.errors import InputError
from tdray.results.address import S3Address
from tdray.results.folder import Folder, Stamp
from tdray.results.lease import Lease, LeaseRecord

_LEASE = ".lease"  # not the local lock's name, which comes along when a folder is uploaded
_CONNECT_SECONDS = 5
_ATTEMPTS = 4
_FAULTS = (BotoCoreError, ClientError)
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class S3Folder(Folder):
    """Tables are listed and read through pyarrow.fs, but written by single PUTs through boto3.

    A pyarrow stream that is interrupted commits what it has, and has no conditional put.
    """

    def __init__(self, address: S3Address) -> None:
        self._address = address
        self._lease: Lease | None = None
        try:
            self._region = address.region or (
                "us-east-1" if address.endpoint else fs.resolve_s3_region(address.bucket)
            )
            self.filesystem = fs.S3FileSystem(
                region=self._region,
                endpoint_override=address.endpoint,
                connect_timeout=_CONNECT_SECONDS,
                request_timeout=60,
                retry_strategy=fs.AwsDefaultS3RetryStrategy(max_attempts=_ATTEMPTS),
            )
            self.filesystem.get_file_info(fs.FileSelector(self.path(""), allow_not_found=True))
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot open {self.location()}: {error}. Check the bucket, AWS_ENDPOINT_URL "
                "and the credentials"
            ) from error

    def location(self, name: str = "") -> str:
        return f"s3://{self.path(name)}{'' if name else self._address.query}"

    def path(self, name: str) -> str:
        return posixpath.join(self._address.bucket, self._key(name)).rstrip("/")

    def entries(self) -> list[str]:
        return [found.base_name for found in self._list("", recursive=False)]

    def files(self, under: str) -> dict[str, Stamp]:
        root = self.path("") + "/"
        listed = self._list(under, recursive=True)
        return {
            found.path.removeprefix(root): Stamp(found.size, found.mtime_ns)
            for found in listed
            if found.is_file
        }

    def read(self, name: str) -> bytes | None:
        # One GET. pyarrow asks for the size first, and so cuts a file that is rewritten meanwhile.
        with self.naming("read", name, *_FAULTS), suppress(self._client.exceptions.NoSuchKey):
            try:
                return bytes(self._client.get_object(**self._object(name))["Body"].read())
            except self._client.exceptions.NoSuchBucket as error:
                raise InputError(f"cannot open {self.location()}: no such bucket") from error
            except NoCredentialsError as error:
                raise InputError(
                    f"cannot open {self.location()}: no credentials; "
                    "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                ) from error
        return None

    def write(self, name: str, data: bytes) -> None:
        with self._changing("write", name) as target:
            self._client.put_object(**target, Body=data)

    def delete(self, name: str) -> None:
        with self._changing("remove", name) as target:
            self._client.delete_object(**target)

    @contextmanager
    def lock(self) -> Iterator[None]:
        lease = self._new_lease()
        try:
            lease.take()
        except _FAULTS as error:
            raise InputError(f"cannot write results to {self.location()}: {error}") from error
        self._lease = lease
        try:
            yield
        finally:
            self._lease = None
            lease.release()

    def locked(self) -> bool:
        with self.naming("read", _LEASE, *_FAULTS):
            return self._new_lease().is_held()

    @cached_property
    def _client(self) -> Any:
        config = Config(
            connect_timeout=_CONNECT_SECONDS,
            retries={"mode": "standard", "total_max_attempts": _ATTEMPTS},
            ignore_configured_endpoint_urls=True,  # pyarrow would not follow ~/.aws/config there
            request_checksum_calculation="when_required",  # which other S3 servers expect
        )
        return boto3.Session().client(
            "s3", endpoint_url=self._address.endpoint, region_name=self._region, config=config
        )

    @contextmanager
    def _changing(self, verb: str, name: str) -> Iterator[dict[str, str]]:
        with self.naming(verb, name, *_FAULTS):
            if self._lease is not None:
                self._lease.confirm()
            yield self._object(name)

    def _new_lease(self) -> Lease:
        return Lease(_LeaseObject(self._client, self._object(_LEASE)), self.location())

    def _object(self, name: str) -> dict[str, str]:
        return {"Bucket": self._address.bucket, "Key": self._key(name)}

    def _key(self, name: str) -> str:
        return posixpath.join(self._address.prefix, name)

    def _list(self, under: str, recursive: bool) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self.path(under), allow_not_found=True, recursive=recursive)
        with self.naming("list", under):
            return list(self.filesystem.get_file_info(selector))


class _LeaseObject:
    """A lease's record as one object, changed by conditional puts."""

    faults: tuple[type[Exception], ...] = _FAULTS

    def __init__(self, client: Any, target: dict[str, str]) -> None:
        self._client, self._target = client, target

    def read(self) -> LeaseRecord | None:
        try:
            answer = self._client.get_object(**self._target)
        except self._client.exceptions.NoSuchKey:
            return None
        # Both times are the server's, so the drivers' clocks need not agree.
        now = parsedate_to_datetime(answer["ResponseMetadata"]["HTTPHeaders"]["date"])
        age = (now - answer["LastModified"]).total_seconds()
        return LeaseRecord(answer["Body"].read(), answer["ETag"], age)

    def swap(self, version: str | None, body: bytes) -> bool:
        condition = {"IfNoneMatch": "*"} if version is None else {"IfMatch": version}
        try:
            self._client.put_object(**self._target, **condition, Body=body)
        except ClientError as error:
            if error.response["Error"]["Code"] not in _LOST_RACE:
                raise
            return False
        return True

    def clear(self, version: str) -> None:
        self._client.delete_object(**self._target)
