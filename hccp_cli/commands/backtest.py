"""`hccp backtest`"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from hccp_cli.budget import FalseIncidents
from hccp_cli.display import note, printable
from hccp_cli.options import AsJson, Epsilon, GuaranteeName, LabelDelayText
from hccp_cli.table_options import TableOptions, load_table
from hccp_engine.times import duration_text, iso_time

PANEL = "Models"

_MOST_FAULTS = 30


def backtest(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `hccp train`.")],
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Tables of samples, or 'tep'.")],
    table_options: TableOptions,
    false_incidents: FalseIncidents,
    label_delay: LabelDelayText = "never",
    epsilon: Epsilon = 0.05,
    guarantee: GuaranteeName = "per-class",
    out: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Write each row's set and p-values.")
    ] = None,
    incidents: Annotated[Path | None, typer.Option(metavar="CSV", help="Write the incidents.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="HTML", help="Write a page of charts.")] = None,
    as_json: AsJson = False,
) -> None:
    """Play a file through the service's own scoring, without Kafka, and see which faults it finds."""
    from hccp_cli.progress import progress_bar
    from hccp_engine import load_model
    from hccp_engine.evaluation.backtest import backtest as play
    from hccp_engine.evaluation.files import write_incidents, write_predictions
    from hccp_engine.evaluation.schedule import parse_label_delay
    from hccp_engine.io.atomic import check_writable, written_atomically

    delay = parse_label_delay(label_delay)
    for path in filter(None, (out, incidents, report)):
        check_writable(path, inputs=[model_file, *files])
    model = load_model(model_file)
    table = load_table(
        files,
        table_options,
        sensors=model.sensors,
        classes=model.classes,
        normal_label=model.normal,
        usual_interval=model.interval,
    )
    for line in model.cautions(epsilon, false_incidents):
        note(f"note: {line}")
    if overlap := int(model.trained_on(table.sources, table.times).sum()):
        note(f"note: {overlap:,} rows have the source and time of training rows, which flatters.")
    with progress_bar() as bar:
        task = bar.add_task("Scoring", total=len(table))
        result = play(
            model,
            table,
            label_delay=delay,
            epsilon=epsilon,
            guarantee=guarantee,
            false_incidents=false_incidents,
            progress=lambda rows: bar.advance(task, rows),
        )
    if out:
        write_predictions(result, out)
    if incidents:
        write_incidents(result, incidents)
    if report:
        from hccp_console.report import render

        with written_atomically(report) as file:
            file.write(render(result, table_options.timezone).encode())
    summary = result.summary()
    print(json.dumps(summary) if as_json else _describe(summary))


def _findings(summary: dict[str, Any]) -> list[str]:
    lines = []
    if faults := summary["each_fault"]:
        lines.append("Faults found: {faults_found:,} of {faults:,}.".format(**summary))
        shown = sorted(faults, key=lambda fault: fault["found"])[:_MOST_FAULTS]
        source, label = (max(len(fault[name]) for fault in shown) for name in ("source", "label"))
        for fault in shown:
            missed = "MISSED, under an earlier incident" if fault["covered"] else "MISSED"
            outcome = f"found after {duration_text(fault['delay'])}" if fault["found"] else missed
            lines.append(
                f"  {fault['source']:<{source}}  {iso_time(fault['start'])}  "
                f"{fault['label']:<{label}}  {outcome}"
            )
        if len(faults) > len(shown):
            lines.append(f"  and {len(faults) - len(shown):,} more, which --json and --report list")
    if summary["normal_in_incident"] is not None:
        normal, under = (
            duration_text(1000 * summary[f"{name}_seconds"]) for name in ("normal", "normal_in_incident")
        )
        lines.append(
            f"False incidents: {summary['false_incidents']:,} in {normal} of normal running, "
            f"of which {under} ({summary['normal_in_incident']:.1%}) was under an incident."
        )
    lines.append(
        "Incidents: {incidents:,} in all, {sensor_incidents:,} of them of broken sensors.".format(**summary)
    )
    if stale := summary["stale_sources"]:
        some = ", ".join(stale[:3]) + (f" and {len(stale) - 3:,} more" if len(stale) > 3 else "")
        lines.append(f"By the end, {some} had moved away from all that the model knows.")
    return lines


def _describe(summary: dict[str, Any]) -> str:
    lines = [
        *_findings(summary),
        "",
        "{scored:,} samples scored, {labelled:,} labelled.".format(**summary),
        "Mean set size {mean_set_size:.2f}: {single_rate:.1%} single, {multiple_rate:.1%} multiple, "
        "{empty_rate:.1%} empty.".format(**summary),
    ]
    if summary["labelled"]:
        width = max(5, *map(len, summary["per_class"]))
        lines += [
            "Error rate {error_rate:.4f} at ε = {epsilon:g}. Best class right in {accuracy:.1%}.".format(
                **summary
            ),
            "",
            f"{'class':<{width}}  labelled  error  mean set  best right",
        ]
        row = "{labelled:>10,}{error_rate:>7.3f}{mean_set_size:>10.2f}{accuracy:>12.1%}"
        lines += [name.ljust(width) + row.format(**figures) for name, figures in summary["per_class"].items()]
    return "\n".join(map(printable, lines))
