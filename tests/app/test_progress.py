import io

import pytest
from rich.console import Console

from tdray.app import progress
from tdray.app.progress import Display, duration


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

    monkeypatch.setattr(progress, "time", Clock())
    return progress.time


def test_durations():
    assert list(map(duration, (0.2, 59.6, 61, 7260))) == [
        "0 s",
        "1 min 0 s",
        "1 min 1 s",
        "2 h 1 min",
    ]


def test_lines_are_occasional_and_the_time_left_leaves_out_start_up(clock):
    console = Console(file=io.StringIO())
    display, heard = Display(console, live=False), []
    display.listener = heard.append
    display.begin("[bold]Learners", 1000)
    clock.now = 30
    for _ in range(1000):
        clock.now += 1
        display.advance(1)
    display.end()
    lines = console.file.getvalue().splitlines()
    assert lines[1] == "[bold]Learners: 1% in 41 s, 16 min 29 s left"
    assert lines[-1] == "[bold]Learners: done in 17 min 10 s"
    assert len(lines) < 25
    assert heard[500] == {"stage": "[bold]Learners", "share": 0.5, "left": "8 min 20 s"}


def test_a_terminal_gets_a_bar_and_no_lines(clock):
    console = Console(file=io.StringIO(), width=100)
    display = Display(console, live=True)
    display.begin("Learners", 4)
    for clock.now in (10, 20):
        display.advance(1)
    assert console.file.getvalue() == ""
    console.print(display)
    assert "50% in 20 s, 20 s left" in console.file.getvalue()


def test_a_note_gives_the_terminal_no_orders(capsys):
    with progress.show_progress() as display:
        display.note("Skipped a\x1b[2J\x07")
    assert capsys.readouterr().err == "Skipped a\\x1b[2J\\x07\n"
