"""Which work goes to a GPU: its rough seconds there, set against those of the cores.

The constants are estimates for a card of the H100's class. Only the start was timed on one.
"""

from collections.abc import Callable
from typing import Protocol, TypeAlias

KERNEL_SECONDS = 4e-6  # to launch one
BYTES_PER_SECOND = 1.5e12  # to or from the card's memory
PRODUCTS_PER_SECOND = 1e13  # multiply-adds of a matrix product, in full float32
START_SECONDS = 12.0  # to start on a card and compile
CORES_PER_CARD = 16  # that a card must beat, since they would stand idle while it works
MOST_CALL_BYTES = 2**34  # a larger call is no faster
CALL_SHARE = 0.8  # of a worker's memory. The rest is for XLA's libraries and for fragments


class HasMemory(Protocol):
    """A worker's part of a card."""

    @property
    def memory(self) -> int:
        """Return the bytes that JAX may take."""


FindCard: TypeAlias = Callable[[], HasMemory | None]


def no_card() -> None:
    """Return no card: the `FindCard` of work that keeps to the cores."""


def card_seconds(kernels: float, moved_bytes: float, products: float = 0) -> float:
    """Return the rough time of some kernels that run one after another."""
    launching, moving = kernels * KERNEL_SECONDS, moved_bytes / BYTES_PER_SECOND
    return launching + moving + products / PRODUCTS_PER_SECOND


def bytes_on_card(find_card: FindCard, core_seconds: float, seconds: Callable[[int], float]) -> int:
    """Return the bytes that each call of some work may take on a card, or 0 for the cores.

    `seconds` gives the work's time on a card in calls of so many bytes: infinity if none fits.
    Looking for a card starts a worker, so it is done only for work that could win there.
    """

    def wins(call_bytes: int) -> bool:
        least = core_seconds / CORES_PER_CARD - START_SECONDS
        return least > 0 and seconds(call_bytes) < least

    if not wins(MOST_CALL_BYTES) or (card := find_card()) is None:
        return 0
    call_bytes = min(MOST_CALL_BYTES, int(CALL_SHARE * card.memory))
    return call_bytes if wins(call_bytes) else 0
