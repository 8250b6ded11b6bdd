"""What the control room's commands share: reading the board, acting, and printing tables."""

import getpass
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hccp_bus.settings import Settings
from hccp_cli.display import printable
from hccp_engine.errors import InputError
from hccp_engine.times import parse_duration, parse_time

if TYPE_CHECKING:
    from hccp_bus.desk.board import Board
    from hccp_bus.desk.messages import IncidentState, Verb

Author = Annotated[str | None, typer.Option(metavar="NAME", help="Who you are. By default your login name.")]
Text = Annotated[str, typer.Option("--reason", metavar="TEXT", help="Why, for the log.")]
Zone = Annotated[
    str, typer.Option(metavar="ZONE", help="The zone of times that state none: Europe/Oslo, -03:00.")
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="ISO 8601, or milliseconds since 1970.")]
Lasting = Annotated[str | None, typer.Option("--for", metavar="DURATION", help="Such as 30min, 8h or 2d.")]

_RECENT_EVENTS = 5_000


def now() -> int:
    return time.time_ns() // 1_000_000


def author_name(given: str | None) -> str:
    with suppress(OSError, KeyError):  # A container's user may have no name.
        return given or getpass.getuser()
    return "unnamed"


def end_of(until: str | None, lasting: str | None, start: int, timezone: str) -> int:
    if until and not lasting:
        return parse_time(until, timezone)
    if lasting and not until:
        return start + parse_duration(lasting)
    raise InputError("say how long, with either --for or --until")


def act(bus: Settings, verb: Verb, target: str, author: str | None, done: str, **fields: Any) -> str:
    """Send an action, wait for its receipt and say what was done. Returns the action's id."""
    from hccp_bus.desk.messages import Action
    from producers.receipts import new_id, send_for_receipt

    action = Action(new_id(), author_name(author), verb, target, **fields)
    receipt = send_for_receipt(bus, action)
    if receipt is None:
        raise InputError(
            "no receipt came; the action waits in Kafka for a member. If members run, see their logs"
        )
    if not receipt.accepted:
        raise InputError(f"that was declined: {receipt.reason}")
    print(printable(f"{done} {target}. Receipt {action.id}."))
    return action.id


def read_board(bus: Settings) -> Board:
    from hccp_bus.desk.board import Board
    from hccp_bus.desk.topics import BOARD
    from hccp_bus.reader import Reader

    board = Board(bus.format)
    with Reader(bus, BOARD) as reader:
        board.load(reader.catch_up())
    board.check_format()
    return board


def read_incidents(bus: Settings) -> Board:
    """The board, with the events that the desk has yet to see. With no board, those are all there is."""
    from consumers.desk.incidents import take_events
    from consumers.desk.upkeep import follow_clock
    from hccp_bus.desk.board import Board
    from hccp_bus.errors import MissingTopics, Refused
    from hccp_bus.reader import Reader
    from hccp_bus.topics import INCIDENTS

    try:
        board = read_board(bus)
    except MissingTopics, Refused:
        board = Board(bus.format)
    with Reader(bus, INCIDENTS) as reader:
        if board.model:
            reader.rewind(_RECENT_EVENTS)
        take_events(board, list(reader.catch_up()), bus.format, now())
    board.check_format()
    follow_clock(board, now())
    return board


def find_incident(bus: Settings, name: str) -> IncidentState:
    from hccp_bus.desk.messages import IncidentState

    if (incident := read_incidents(bus).get(IncidentState, name)) is None:
        raise InputError(f"there is no incident {name!r}; `hccp incidents --all` lists them")
    return incident


def print_table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [heads, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths, strict=False)).rstrip())
