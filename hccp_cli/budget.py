"""The option `--false-incidents`."""

from typing import Annotated

import typer

from hccp_cli.options import Options
from hccp_engine.errors import InputError
from hccp_engine.times import parse_duration


def _a_day(
    false_incidents: Annotated[
        str | None,
        typer.Option(
            metavar="N/PERIOD",
            help="How many a source may have, as in 1/week. By default, training's choice.",
        ),
    ] = None,
) -> float | None:
    if false_incidents is None:
        return None
    count, _, period = false_incidents.partition("/")
    try:
        rate = float(count) * parse_duration("day") / parse_duration(period)
    except ValueError, ZeroDivisionError:
        rate = 0
    if not 0 < rate < float("inf"):
        raise InputError(
            f"--false-incidents takes a number above 0 and a period, as in 1/week, not {false_incidents!r}"
        )
    return rate


FalseIncidents = Annotated[float | None, Options(_a_day)]
"""False incidents a day, for one source."""
