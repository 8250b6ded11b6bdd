"""Options that choose samples by source and time."""

from typing import Annotated, Any

import typer

from hccp_cli.options import Options
from hccp_engine.errors import InputError
from hccp_engine.times import parse_time


def _selection(
    source: Annotated[str | None, typer.Option(metavar="NAME", help="Only this source.")] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="ISO 8601, or milliseconds since 1970.")
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="The last time, inclusive.")] = None,
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="The zone of times that state none.")] = "UTC",
) -> dict[str, Any]:
    times = {name: parse_time(text, timezone) for name, text in (("start", start), ("end", end)) if text}
    if len(times) == 2 and times["start"] > times["end"]:
        raise InputError("--from is after --to; swap them")
    return {"source": source} | times


Chosen = Annotated[dict[str, Any], Options(_selection)]
