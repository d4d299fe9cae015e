"""The entry point of a submitted job: `python -m tdray.cluster.launch NAME run ...`.

Whoever can list a cluster's jobs sees their commands and variables, and their uploads lie on each
node's disk. So S3 settings travel apart, in the head's memory, from which this takes them.
"""

import json
import os
import sys
from typing import NamedTuple

from tdray.cluster.internals import take_from_head


class S3Variables(NamedTuple):
    """Environment variables for a job's driver alone."""

    defaults: dict[str, str]  # for those that the head lacks
    credentials: dict[str, str]


def _completed_environment(name: str) -> dict[str, str]:
    packed = take_from_head(os.environ["RAY_ADDRESS"], name)
    if packed is None:
        sys.exit("tdray: the job started too late for its S3 settings; submit it again")
    s3, variables = S3Variables(*json.loads(packed)), dict(os.environ)
    if s3.credentials:
        variables = {name: text for name, text in variables.items() if not name.startswith("AWS_")}
        # These keys are all that is needed, so nothing has reason to ask a metadata service.
        variables |= s3.credentials | {"AWS_EC2_METADATA_DISABLED": "true"}
    return s3.defaults | variables


if __name__ == "__main__":
    command = [sys.executable, "-m", "tdray", *sys.argv[2:]]
    os.execve(sys.executable, command, _completed_environment(sys.argv[1]))
