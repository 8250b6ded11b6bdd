"""`hccp doctor`."""

import json

import typer

from hccp_cli.display import printable
from hccp_cli.options import AsJson, Bus

PANEL = "On Kafka"


def doctor(bus: Bus, as_json: AsJson = False) -> None:
    """Check the brokers, transactions, topics and ACLs that a member needs, and give each remedy.

    Run it as the members' user. It changes nothing. The exit status is 1 if a member could not work.
    """
    from consumers.tools.doctor import examine
    from hccp_cli.commands.topics import all_topics

    findings = []
    for finding in examine(bus, all_topics()):
        findings.append(finding)
        if not as_json:
            print(f"{finding.level:8} {printable(finding.text)}", flush=True)
    if as_json:
        print(json.dumps({"findings": [finding._asdict() for finding in findings]}))
    raise typer.Exit(any(finding.level == "fault" for finding in findings))
