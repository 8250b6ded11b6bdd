"""`hccp export`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from hccp_cli.display import note
from hccp_cli.options import Bus
from hccp_cli.selection import Chosen
from hccp_engine.errors import InputError

PANEL = "On Kafka"


def export(
    bus: Bus,
    chosen: Chosen,
    out: Annotated[
        Path,
        typer.Option("--out", "--output", "-o", help="A .csv, .csv.gz or .parquet file.", show_default=False),
    ],
    unlabelled: Annotated[
        bool, typer.Option("--unlabelled", help="Write unlabelled samples too. They fill the look-back.")
    ] = False,
) -> None:
    """Write the labelled samples that Kafka holds as a table for `hccp train`."""
    from consumers.tools import export as exporting
    from consumers.tools.compare import Selection
    from hccp_engine.io.writing import write_table

    counts: Counter[str | None] = Counter()

    def parts() -> Iterator[Any]:
        for table in exporting.export(bus, Selection(**chosen), unlabelled=unlabelled):
            counts.update(table.labels.tolist())
            yield table
        if not counts:
            raise InputError("no labelled sample is kept in that range; send labels with `hccp label`")

    write_table(out, parts())
    classes = ", ".join(f"{name or 'unlabelled'} {count:,}" for name, count in counts.most_common())
    note(f"Wrote {counts.total():,} samples to {out}: {classes}.")
