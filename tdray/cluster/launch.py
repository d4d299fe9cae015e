"""The entry point of a submitted job: `python -m tdray.cluster.launch PARCEL run ...`.

Whoever can list a cluster's jobs sees their commands and variables, and their uploads lie on each
node's disk. So S3 settings travel apart, in the head's memory, from which this takes them.
"""

import json
import os
import sys


def take_parcel(uri: str) -> dict[str, str]:
    """This process's environment, completed by the parcel that came with the job."""
    from ray._raylet import GcsClient  # type: ignore[attr-defined]

    head = GcsClient(address=os.environ["RAY_ADDRESS"])
    packed = head.internal_kv_get(uri.encode(), None)
    if packed is None:
        sys.exit("tdray: the job started too late for its S3 settings; submit it again")
    head.internal_kv_del(uri.encode(), False, None)
    parcel = json.loads(packed)
    variables = dict(os.environ)
    if parcel["credentials"]:
        variables = {name: text for name, text in variables.items() if not name.startswith("AWS_")}
        # These keys are all that is needed, so nothing has reason to ask a metadata service.
        variables |= parcel["credentials"] | {"AWS_EC2_METADATA_DISABLED": "true"}
    return {**parcel["defaults"], **variables}


if __name__ == "__main__":
    command = [sys.executable, "-m", "tdray", *sys.argv[2:]]
    os.execve(sys.executable, command, take_parcel(sys.argv[1]))
