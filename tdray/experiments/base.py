"""What every job kind offers, and what it is given to run with."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol

from tdray.core.settings import Settings
from tdray.results.schema import Table

if TYPE_CHECKING:
    from tdray.cluster.pool import Pool
    from tdray.results.store import Store

NUMERICS_VERSION = 2  # part of every id: raise it when the same job would give other numbers


class Progress(Protocol):
    def begin(self, label: str, total: float) -> None:
        """Start a stage of `total` units of work, of about equal cost."""

    def advance(self, amount: float) -> None: ...

    def note(self, message: str) -> None: ...


@dataclass(frozen=True)
class Session:
    pool: "Pool"
    store: "Store"
    progress: Progress


class Experiment(ABC):
    """A job whose inputs are read and checked."""

    @abstractmethod
    def conditions(self) -> Mapping[str, object]:
        """Settings, by key, that a later run into the same folder may add to but not change."""

    @abstractmethod
    def run(self, session: Session) -> str:
        """Do what the store lacks, rebuild the derived tables, and return a summary to print.

        Raises WorkError at the end, with everything else stored, if some of the work failed.
        """


class Job(Settings):
    """A kind of job. Its fields are the keys of its job files."""

    tables: ClassVar[tuple[Table, ...]] = ()  # what an older folder lacks of them reads as null
    # "module:function", from `Results` to `Section`s. Named, as matplotlib loads slowly.
    report: ClassVar[str | None] = None

    kind: str
    synthetic: bool = False  # its recordings are simulated, and the summary says so

    @abstractmethod
    def plan(self) -> Experiment:
        """Read and check every input, before Ray starts and without JAX work. Raises InputError."""
