"""`hccp backtest`"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from hccp_cli.display import note, printable
from hccp_cli.options import AsJson, Epsilon, GuaranteeName, LabelDelayText
from hccp_cli.table_options import TableOptions, load_table

PANEL = "Models"


def backtest(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `hccp train`.")],
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Tables of samples, or 'tep'.")],
    table_options: TableOptions,
    label_delay: LabelDelayText = "20",
    epsilon: Epsilon = 0.05,
    guarantee: GuaranteeName = "per-class",
    out: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Write each row's set and p-values.")
    ] = None,
    incidents: Annotated[Path | None, typer.Option(metavar="CSV", help="Write the incidents.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="HTML", help="Write a page of charts.")] = None,
    as_json: AsJson = False,
) -> None:
    """Play a file through the service's own scoring, without Kafka, and see how the promise holds."""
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
        files, table_options, sensors=model.sensors, classes=model.classes, normal_label=model.normal
    )
    for line in model.cautions(epsilon):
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


def _describe(summary: dict[str, Any]) -> str:
    lines = [
        "{scored:,} samples scored, {labelled:,} labelled. Incidents: {incidents:,}.".format(**summary),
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
