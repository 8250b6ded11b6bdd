"""`hccp retrain`"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from hccp_cli.display import note, printable
from hccp_cli.options import AsJson, Bus
from hccp_cli.progress import training_progress
from hccp_cli.table_options import TableOptions, load_table

PANEL = "Models"

_VERDICTS = {
    "new": "The new model is better.",
    "old": "The old model is better. Check the labels before you roll the new one out.",
    "same": "Neither model is clearly better.",
    "untested": "Too little has been confirmed to hold any back, so the models were not compared.",
}
_ROWS = {
    "faults found": "{faults_found} of {faults}",
    "false incidents": "{false_incidents}",
    "normal running under an incident": "{normal_in_incident:.1%}",
    "error rate": "{error_rate:.3f}",
    "mean set size": "{mean_set_size:.2f}",
    "best guess right": "{accuracy:.1%}",
}


def retrain(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="The model in service.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="NEW", help="The file to write.")],
    bus: Bus,
    table_options: TableOptions,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE]...", help="Confirmed samples. By default, all that Kafka holds."),
    ] = None,
    history: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="In place of the history that the model holds. Repeatable."),
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="How many cores to use. By default, all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train a model again, on its history and all that has been confirmed since, and say if it is better."""
    from hccp_engine import load_model, save_model
    from hccp_engine.io.atomic import check_writable
    from hccp_engine.training import retrain as retraining

    check_writable(output, inputs=[model_file, *(files or ()), *(history or ())])
    model = load_model(model_file)
    like: dict[str, Any] = {"sensors": model.sensors, "classes": model.classes, "normal_label": model.normal}
    like["usual_interval"] = model.interval
    past = (
        load_table(history, table_options, training=True, **like) if history else retraining.history_of(model)
    )
    if files:
        confirmed = [load_table(files, table_options, **like)]
    else:
        from consumers.tools.compare import Selection
        from consumers.tools.export import export

        confirmed = list(export(bus, Selection(), unlabelled=False))
    with training_progress() as show:
        # The list gives up its tables, so that they are freed once they are merged.
        given_up = (confirmed.pop(0) for _ in range(len(confirmed)))
        result = retraining.retrain(model, past, given_up, n_jobs=jobs or -1, progress=show)
    save_model(result.model, output)
    for line in result.model.cautions(0.05):
        note(f"note: {line}")
    if as_json:
        compared = {"better": result.better, "old": result.old, "new": result.new}
        print(json.dumps({"model": result.model.id, "added": result.added} | compared))
        return
    print(printable(f"Wrote {output}: model {result.model.id}, with {result.added:,} more labelled samples."))
    if result.old:
        print(f"\nOn {result.old['labelled']:,} samples that neither had seen:\n{'old':>44}{'new':>10}")
        for name, form in _ROWS.items():
            print(f"  {name:<32}{form.format(**result.old):>10}{form.format(**result.new):>10}")
    print(_VERDICTS[result.better])
