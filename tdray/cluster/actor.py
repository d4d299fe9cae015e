"""One Ray actor: the process that runs calls, and the driver's record of it."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import ray
from threadpoolctl import threadpool_limits

from tdray.cluster.environment import ONE_THREAD
from tdray.cluster.work import Reply, Ticket
from tdray.cluster.worker import Worker, describe_device, find_gpu, jax_settings


class RemoteWorker:
    """A `Worker` as a Ray actor. It lives as long as the run, and keeps what it has compiled."""

    def __init__(self, gpus: float, variables: Mapping[str, str]) -> None:
        os.environ.update({**ONE_THREAD, **jax_settings(gpus), **variables})
        threadpool_limits(1)  # for libraries that Ray has loaded already
        self._gpus = gpus
        self._worker = Worker()

    def device(self) -> str | None:
        """The name of this actor's device; None if JAX cannot use the GPU that it holds.

        This starts JAX, so the actors do that side by side and not each before its first item.
        """
        gpu = find_gpu()
        return None if self._gpus and gpu is None else describe_device(gpu)

    def execute(self, call: bytes, shared: Mapping[int, Any], forget: list[int]) -> Reply:
        """The reply to a pickled call, whose `shared` arguments lie in Ray's object store."""
        self._worker.forget(forget)
        return self._worker.execute(call, lambda key: ray.get(shared[key]))


@dataclass(eq=False)
class Actor:
    """The driver's record of one `RemoteWorker`."""

    handle: Any
    started: bool = False  # whether it has ever answered
    ticket: Ticket | None = None
    asked_at: float = field(default_factory=time.monotonic)
    holds: set[int] = field(default_factory=set)  # the keys of the shared values that it keeps
