"""What the demo shows: a live board on a terminal, plain lines elsewhere, and the summary."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.table import Table
from rich.text import Text

from hccp_bus.messages import Alarm, Incident
from hccp_cli.display import note

# Height as well as colour tells the statuses apart.
_MARKS = {
    "normal": ("▁", "green"),
    "uncertain": ("▄", "yellow"),
    "fault": ("█", "red"),
    "unknown": ("▒", "magenta"),
    "off": ("·", "dim"),
}
_TIMELINE = 24
_FRAME_SECONDS = 0.2
_PLAIN_LINES = 10


@dataclass
class _Run:
    """What is known of one source."""

    length: int
    seen: int = 0
    alarm: Alarm | None = None
    in_incident: bool = False
    statuses: list[Counter[str]] = field(default_factory=lambda: [Counter() for _ in range(_TIMELINE)])


class Board:
    """The latest set of each source and the running totals, as a rich renderable."""

    def __init__(self, truth: Mapping[tuple[str, int], str], epsilon: float) -> None:
        self._truth = truth
        self._epsilon = epsilon
        lengths = Counter(source for source, _ in truth)
        self._runs = {source: _Run(length) for source, length in sorted(lengths.items())}
        self.total = len(truth)
        self.scored = self._errors = self._set_sizes = self._singles = 0

    def add_alarm(self, alarm: Alarm) -> None:
        run = self._runs[alarm.source]
        run.statuses[min(run.seen * _TIMELINE // run.length, _TIMELINE - 1)][alarm.status] += 1
        run.seen += 1
        run.alarm = alarm
        self.scored += 1
        self._errors += self._truth[alarm.source, alarm.time] not in alarm.set
        self._set_sizes += len(alarm.set)
        self._singles += len(alarm.set) == 1

    def add_incident(self, incident: Incident) -> None:
        self._runs[incident.source].in_incident = incident.event != "closed"

    def totals(self) -> str:
        scored = max(self.scored, 1)
        return (
            f"{self.scored:6,}/{self.total:,}  error rate {self._errors / scored:.3f} (ε {self._epsilon:g})  "
            f"mean set {self._set_sizes / scored:.2f}  single {self._singles / scored:.0%}"
        )

    def __rich_console__(self, _: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(self.totals(), "bold", no_wrap=True)
        table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), expand=True, header_style="dim")
        for title, width in (("source", 8), ("status over time", _TIMELINE + 1), ("truth", 9), ("", 1)):
            table.add_column(title, width=width, no_wrap=True)
        table.add_column("set (! open incident)", ratio=1, no_wrap=True)
        for source, run in self._runs.items():
            table.add_row(*self._cells(source, run))
        yield table
        if options.size.height > len(self._runs) + 3:
            yield Text("  ").join(Text.assemble(mark, (f" {name}", "dim")) for name, mark in _MARKS.items())

    def _cells(self, source: str, run: _Run) -> list[Text]:
        name = Text.assemble(source, ("!" if run.in_incident else "", "bold red"))
        if (alarm := run.alarm) is None:
            return [name]
        truth = self._truth[source, alarm.time]
        timeline = Text.assemble(*(_MARKS[seen.most_common(1)[0][0]] for seen in run.statuses if seen))
        classes = sorted(alarm.set, key=lambda name: -alarm.p_values[name])
        members = Text(" ").join(Text(name, "bold" if name == truth else "") for name in classes)
        verdict = Text("✓", "green") if truth in alarm.set else Text("✗", "bold red")
        return [name, timeline, Text(truth), verdict, members or Text("empty", "dim")]


@contextmanager
def showing(board: Board) -> Iterator[Callable[[], None]]:
    """Yield a function to call whenever the board has changed. It writes to standard error."""
    console = Console(stderr=True)
    if console.is_interactive and console.encoding.startswith("utf"):
        with Live(board, console=console, auto_refresh=False, redirect_stdout=False) as live:
            yield _on_each_new(lambda: time.monotonic() // _FRAME_SECONDS, live.refresh)
    else:
        yield _on_each_new(lambda: board.scored * _PLAIN_LINES // board.total, lambda: note(board.totals()))


def _on_each_new(step: Callable[[], float], show: Callable[[], None]) -> Callable[[], None]:
    shown = step()

    def refresh() -> None:
        nonlocal shown
        if (now := step()) != shown:
            shown = now
            show()

    return refresh


def summary_lines(summary: Mapping[str, Any]) -> list[str]:
    shares = "{single_rate:.1%} single, {multiple_rate:.1%} multiple, {empty_rate:.1%} empty".format_map(
        summary
    )
    return [
        "",
        "From the alarms topic:",
        f"  samples        {summary['scored']:,}, each with one alarm",
        f"  error rate     {summary['error_rate']:.4f} at epsilon {summary['epsilon']:g}",
        f"  mean set size  {summary['mean_set_size']:.2f} of {len(summary['per_class'])} classes",
        f"  sets           {shares}",
        f"  best guess     right for {summary['accuracy']:.1%}",
        f"  incidents      {summary['incidents']} opened",
    ]
