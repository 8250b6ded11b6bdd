"""Spot checks: stretches drawn at random, whose answers give an unbiased error rate."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from hccp_cli.control_room import Author, act, print_table, read_board
from hccp_cli.options import AsJson, Bus
from hccp_engine.times import iso_time

PANEL = "Control room"

Id = Annotated[str, typer.Argument(metavar="ID", help="From `hccp checks show`.")]


def show(bus: Bus, as_json: AsJson = False) -> None:
    """List the checks that wait for an answer, and the error rate by those answered."""
    import msgspec

    from consumers.desk.figures import spot_check_error
    from hccp_bus.desk.messages import SpotCheck

    board = read_board(bus)
    asked = sorted((each for each in board.all(SpotCheck) if each.state == "asked"), key=lambda c: c.drawn)
    found = spot_check_error(board)
    if as_json:
        print(json.dumps({"checks": msgspec.to_builtins(asked), "error": found and asdict(found)}))
        return
    if asked:
        rows = [[each.id, each.source, iso_time(each.start), iso_time(each.end)] for each in asked]
        print_table(["id", "source", "from", "to"], rows)
    else:
        print("No spot check waits.")
    if found:
        print(
            f"Error rate {found.rate:.1%} (95% interval {found.low:.1%} to {found.high:.1%}), "
            f"from {found.checks} answered."
        )


def answer(
    bus: Bus,
    check: Id,
    label: Annotated[str, typer.Argument(metavar="CLASS", help="What the stretch truly was.")],
    new_class: Annotated[bool, typer.Option("--new-class", help="Introduce the class if it is new.")] = False,
    author: Author = None,
) -> None:
    """Answer a check, which also labels its stretch."""
    act(bus, "answer", check, author, "Answered", label=label, new_class=new_class)


def skip(bus: Bus, check: Id, author: Author = None) -> None:
    """Say that you can't tell."""
    act(bus, "answer", check, author, "Skipped")


SUBCOMMANDS = (show, answer, skip)
