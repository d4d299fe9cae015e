"""`--workers 0`: the calling process is the only worker, and Ray is never imported."""

import weakref
from collections import deque
from contextlib import nullcontext

import jax

from tdray.cluster.work import Request, Shared, Ticket, Workers
from tdray.cluster.worker import Worker, describe_device, find_gpu
from tdray.core.errors import InputError


class InProcess(Workers):
    """The calling process as the pool's only worker."""

    def __init__(self, request: Request) -> None:
        gpu = find_gpu()
        if request.gpus_per_worker and gpu is None:
            raise InputError("--gpus-per-worker asks for a GPU, but JAX finds none on this machine")
        self._avoid_gpu = gpu is not None and request.gpus_per_worker == 0
        self.devices = [describe_device(None if self._avoid_gpu else gpu)]
        self._worker = Worker()
        self._seen: weakref.WeakSet[Shared] = weakref.WeakSet()
        self._waiting: deque[Ticket] = deque()

    def has_room(self) -> bool:
        return False  # nothing is gained by planning ahead

    def hold(self, value: Shared) -> None:
        """Do nothing: the matrices are in this process already."""

    def accept(self, ticket: Ticket) -> None:
        self._waiting.append(ticket)

    def advance(self) -> None:
        ticket = self._waiting.popleft()
        for shared in ticket.shared:
            if shared not in self._seen:
                self._seen.add(shared)
                weakref.finalize(shared, self._worker.forget, [shared.key])
        pickled = {shared.key: shared.pickled for shared in ticket.shared}
        device = jax.default_device(jax.devices("cpu")[0]) if self._avoid_gpu else nullcontext()
        with jax.enable_x64(False), device:
            ticket.answer(self._worker.execute(ticket.call, pickled.__getitem__))
