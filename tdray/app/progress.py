"""Progress on standard error: a bar on a terminal, and an occasional line anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tdray.core.terminal import escaped

LINE_SECONDS = (5.0, 60.0)  # the gap between lines doubles from the first to the second


def duration(seconds: float) -> str:
    """A time in words, such as "2 min 5 s"."""
    minutes, whole = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {whole} s" if minutes else f"{whole} s"


@dataclass
class Stage:
    """One stage of a run, and how much of its work is done."""

    label: str
    total: float
    done: float = 0.0
    begun: float = field(default_factory=lambda: time.monotonic())
    _first: tuple[float, float] | None = None  # when the first work arrived, and how much

    def advance(self, amount: float) -> None:
        """Count `amount` of the work as done."""
        self.done += amount
        if self._first is None and amount > 0:
            self._first = time.monotonic(), self.done

    @property
    def share(self) -> float:
        """The share of the work that is done."""
        return min(self.done / self.total, 1.0) if self.total > 0 else 1.0

    def seconds_left(self) -> float | None:
        """The seconds to go, if known, at the pace since start-up and compilation ended."""
        if self._first is None:
            return None
        since, first = self._first
        elapsed = time.monotonic() - since
        # The other actors' first results arrive with the first, and say nothing of the pace.
        if self.done <= first or elapsed < min(1.0, since - self.begun):
            return None
        return max(self.total - self.done, 0.0) * elapsed / (self.done - first)

    def __str__(self) -> str:
        text = f"{int(100 * self.share)}% in {duration(time.monotonic() - self.begun)}"
        left = self.seconds_left()
        return text if left is None or self.share == 1 else f"{text}, {duration(left)} left"


class Display:
    """The `Progress` of a run. `listener` hears of each step, for `tdray status`."""

    def __init__(self, console: Console, live: bool) -> None:
        self._console, self._live = console, live
        self._stage: Stage | None = None
        self._printed, self._gap = 0.0, LINE_SECONDS[0]
        self.listener: Callable[[Mapping[str, object]], None] = lambda _: None

    def begin(self, label: str, total: float) -> None:
        """Start a stage of `total` units of work."""
        self.end()
        self._stage = Stage(label, total)
        self._printed, self._gap = time.monotonic(), LINE_SECONDS[0]
        self.advance(0)

    def advance(self, amount: float) -> None:
        """Count `amount` of the stage's work as done."""
        if (stage := self._stage) is None:
            return
        stage.advance(amount)
        seconds = stage.seconds_left()
        left = None if seconds is None else duration(seconds)
        self.listener({"stage": stage.label, "share": stage.share, "left": left})
        if not self._live and stage.share < 1 and time.monotonic() - self._printed >= self._gap:
            self.note(f"{stage.label}: {stage}")
            self._printed, self._gap = time.monotonic(), min(2 * self._gap, LINE_SECONDS[1])

    def end(self) -> None:
        """End the stage, and say how long it took if it is complete."""
        stage, self._stage = self._stage, None
        if stage is not None and stage.total > 0 and stage.share > 0.999:
            self.note(f"{stage.label}: done in {duration(time.monotonic() - stage.begun)}")

    def note(self, message: str) -> None:
        """Print a message above the bar."""
        self._console.print(Text(escaped(message)), soft_wrap=True)

    def __rich__(self) -> Table:
        row = Table.grid(padding=(0, 1))
        if (stage := self._stage) is not None:
            bar = ProgressBar(total=1, completed=stage.share, width=30)
            row.add_row(Text(escaped(stage.label)), bar, Text(str(stage)))
        return row


@contextmanager
def show_progress(quiet: bool = False) -> Iterator[Display]:
    """A display for the length of a run, which shows nothing if `quiet`."""
    console = Console(file=sys.stderr, quiet=quiet, force_jupyter=False)
    live = console.is_interactive and not quiet
    display = Display(console, live)
    if live:
        with Live(display, console=console, transient=True, redirect_stdout=False):
            yield display
    else:
        yield display
