"""`hccp replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import hccp_engine
from hccp_bus.errors import Refused
from hccp_bus.settings import Settings
from hccp_cli.display import note
from hccp_cli.options import Bus, LabelDelayText
from hccp_cli.signals import interrupt_on_sigterm
from hccp_cli.table_options import TableOptions, load_table
from hccp_engine.errors import InputError

if TYPE_CHECKING:
    from hccp_engine.table import Table
    from producers.replay import Tally
    from producers.script import Script

_AGAIN = "--again plays the file once more, at later times"

PANEL = "On Kafka"


def replay(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE|tep", help="Tables, or 'tep' for TEP's test runs.")
    ],
    bus: Bus,
    table_options: TableOptions,
    rate: Annotated[
        float,
        typer.Option(
            min=0, metavar="R", help="Samples a second, over all sources. 0 is as fast as they are scored."
        ),
    ] = 0,
    label_delay: LabelDelayText = "20",
    faults: Annotated[
        str | None, typer.Option(metavar="0,4,6", help="The runs of 'tep' to play, by fault; 0 is normal.")
    ] = None,
    shuffle: Annotated[
        bool,
        typer.Option("--shuffle", help="Play in random order with new times, as the paper's method needs."),
    ] = False,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Of the random order.")] = 0,
    again: Annotated[
        bool, typer.Option("--again", help="Move the times to follow those that the topic already has.")
    ] = False,
    new_classes: Annotated[
        bool, typer.Option("--new-classes", help="Let labels introduce classes that the model lacks.")
    ] = False,
    model: Annotated[
        Path | None,
        typer.Option(help="Match the file's columns to this model's sensors, as `backtest` does."),
    ] = None,
    wait: Annotated[
        bool, typer.Option(help="Keep in step with the members' alarms, so that labels are as late as asked.")
    ] = True,
) -> None:
    """Play a file's samples and labels into Kafka, in time order."""
    from hccp_engine.evaluation.schedule import parse_label_delay
    from producers.replay import usual_lead
    from producers.script import Script, shuffled

    delay = parse_label_delay(label_delay)
    sensors = hccp_engine.load_model(model).sensors if model else None
    table = load_table(files, table_options, sensors=sensors, faults=_fault_numbers(faults))
    table = _still_to_play(shuffled(table, seed) if shuffle else table, bus, again=again)
    if len(table):
        # At a given rate the samples come as a plant's do, whether or not the members keep up.
        lead = len(table) if rate else usual_lead(delay)
        script = Script(table, delay, lead, new_classes=new_classes)
        _report(_play(bus, script, rate, wait=wait), bus)


def _fault_numbers(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(word) for word in text.split(",")]
    except ValueError:
        raise InputError(f"--faults takes numbers joined by commas, as in 0,4,6, not {text!r}") from None


def _still_to_play(table: Table, bus: Settings, *, again: bool) -> Table:
    from producers.replay import latest_times
    from producers.script import after, unplayed

    try:
        latest = latest_times(bus)
    except Refused:
        if again:
            raise
        return table
    if again:
        return after(table, latest)
    rest = unplayed(table, latest)
    if played := len(table) - len(rest):
        note(f"Leaving out {played:,} of {len(table):,} samples, which were played before; {_AGAIN}.")
    return rest


def _play(bus: Settings, script: Script, rate: float, *, wait: bool) -> Tally:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn
    from rich.progress import Progress as Bar

    from consumers.storage.topics import group_name
    from hccp_bus.groups import may_have_members
    from producers.replay import play

    console = Console(stderr=True)
    columns = (*Bar.get_default_columns(), MofNCompleteColumn())
    steps = play(bus, script, rate=rate, wait=wait, is_served=lambda: may_have_members(bus, group_name(bus)))
    consequence = " Labels go out without waiting, so they won't be as late as asked." * script.has_labels
    interrupt_on_sigterm()
    with Bar(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Playing", total=len(script))
        for tally in steps:
            bar.update(task, completed=tally.samples)
            if wait and not tally.waiting:
                wait = False
                note(f"No member is answering; is `hccp serve` running with this --prefix?{consequence}")
    return tally


def _report(tally: Tally, bus: Settings) -> None:
    print(f"Sent {tally.samples:,} samples and {tally.labels:,} labels.")
    for topic, count in tally.rejected.items():
        what = "labels" if topic == bus.topic("labels") else "samples"
        note(f"Members rejected {count:,} {what}; `hccp tail rejected` shows them.")
        note(f"The first: {tally.first_rejection[topic].reason}")
    if tally.rejected[bus.topic("sensors")] == tally.samples:
        raise InputError(f"no sample was scored; if their times are taken, {_AGAIN}")
