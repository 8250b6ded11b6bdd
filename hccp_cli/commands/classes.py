"""List, rename, merge and remove the classes that labels have."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from hccp_bus.settings import Settings
from hccp_cli.display import note, printable
from hccp_cli.options import AsJson, Bus
from hccp_engine.errors import InputError
from hccp_engine.limits import MAX_NAME_LENGTH

PANEL = "On Kafka"

_WAIT_SECONDS = 20

Class = Annotated[str, typer.Argument(metavar="CLASS", show_default=False)]


def show(bus: Bus, as_json: AsJson = False) -> None:
    """List the classes, with their labelled samples that are within retention."""
    from consumers.tools.classes import list_classes

    uses = list_classes(bus)
    if as_json:
        print(json.dumps({"classes": [asdict(use) for use in uses]}))
        return
    width = max((len(printable(use.name)) for use in uses), default=0)
    for use in uses:
        origin, name = "the model" if use.trained else "labels   ", printable(use.name)
        print(f"{name:{width}}  from {origin}  samples: {use.samples:,}  sources: {use.sources:,}")


def rename(name: Class, new_name: Annotated[str, typer.Argument(show_default=False)], bus: Bus) -> None:
    """Give a class another name, in all of its labels."""
    _change(bus, name, new_name, merges=False)


def merge(name: Class, into: Annotated[str, typer.Argument(show_default=False)], bus: Bus) -> None:
    """Give all the labels of a class to another. They can't be told apart afterwards."""
    _change(bus, name, into, merges=True)


def remove(name: Class, bus: Bus) -> None:
    """Retract every label of a class, for good."""
    _change(bus, name, None, merges=False)


def _change(bus: Settings, name: str, becomes: str | None, *, merges: bool) -> None:
    from consumers.tools.classes import change_class
    from hccp_bus.class_changes import ClassChange

    if becomes is not None and not 0 < len(becomes) <= MAX_NAME_LENGTH:
        raise InputError(f"a class's name must have 1 to {MAX_NAME_LENGTH} characters")
    outcome = change_class(bus, ClassChange(name, becomes), merges=merges, seconds=_WAIT_SECONDS)
    fate = "retracted" if outcome.becomes is None else repr(outcome.becomes)
    if outcome.done:
        note(f"The labels of {outcome.name!r} are now {fate}.")
    else:
        note(f"Sent. The labels of {outcome.name!r} will be {fate} once a member has read this.")
    if outcome.trained:
        note(f"The model was trained on {outcome.name!r}, so it stays in sets until you train another.")


SUBCOMMANDS = (show, rename, merge, remove)
