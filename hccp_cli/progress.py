"""A progress bar on standard error, where that is a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hccp_cli.display import note

if TYPE_CHECKING:
    from rich.progress import Progress


def progress_bar() -> Progress:
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def training_progress() -> Iterator[Callable[[str, float], None]]:
    """What training reports to: a bar on a terminal, and a line a step elsewhere."""
    steps = {"Done"}
    with progress_bar() as bar:
        task = bar.add_task("Training", total=1)

        def show(step: str, done: float) -> None:
            bar.update(task, description=step, completed=done)
            if bar.disable and step not in steps:
                steps.add(step)
                note(f"{step} ({done:.0%} done)")

        yield show
