"""`hccp verify`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from hccp_cli.display import printable
from hccp_cli.options import AsJson, Bus
from hccp_cli.selection import Chosen
from hccp_engine.times import iso_time

PANEL = "On Kafka"


def verify(
    models: Annotated[
        list[Path],
        typer.Argument(metavar="MODEL...", help="The model; after a rollout, each one.", show_default=False),
    ],
    bus: Bus,
    chosen: Chosen,
    as_json: AsJson = False,
) -> None:
    """Recompute alarms and incidents from the topics and the model, and report any difference.

    The exit status is 1 if there is one. The members can keep running.
    """
    from consumers.tools import verify as verification
    from consumers.tools.compare import Selection
    from hccp_engine.model_file import load_model

    report = verification.verify(bus, [load_model(path) for path in models], Selection(**chosen))
    if as_json:
        print(json.dumps(asdict(report)))
    else:
        for each in report.examples:
            print(printable(f"{each.source} {iso_time(each.time)}: {each.what}".strip()))
        found = {0: "no difference", 1: "1 difference"}.get(report.differences)
        print(f"Recomputed {report.checked:,} alarms: {found or f'{report.differences:,} differences'}.")
        if report.other_models:
            print(f"Not recomputed: {report.other_models:,} alarms of other models. Name those files too.")
        if report.other_releases:
            print(
                f"Not recomputed: {report.other_releases:,} alarms of a release of hccp that answers "
                "differently. Verify those with that release, before upgrading."
            )
        if report.too_old:
            print(f"Not recomputed: {report.too_old:,} alarms whose inputs Kafka no longer has.")
    raise typer.Exit(bool(report.differences))
