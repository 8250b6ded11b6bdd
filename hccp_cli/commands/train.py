"""`hccp train`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from hccp_cli.display import note, printable
from hccp_cli.progress import training_progress
from hccp_cli.table_options import TableOptions, load_table

if TYPE_CHECKING:
    from hccp_engine import Model, Table

PANEL = "Models"


def train(
    history: Annotated[list[str], typer.Argument(help="Tables of labelled samples, or 'tep'.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    table_options: TableOptions,
    method: Annotated[
        Literal["live", "paper"], typer.Option(help="For samples in time order, or for independent ones.")
    ] = "live",
    normal_label: Annotated[
        str, typer.Option(metavar="NAME", help="The class of normal running.")
    ] = "normal",
    running: Annotated[
        str,
        typer.Option(metavar="CONDITION", help="When a source runs, as in 'flow > 5'. By default, always."),
    ] = "",
    trees: Annotated[
        int | None, typer.Option(help="The forest's size. By default 128, or 1,000 for the paper's method.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The same history and seed give the same model.")] = 0,
    jobs: Annotated[int | None, typer.Option(min=1, help="How many cores to use. By default, all.")] = None,
) -> None:
    """Train a model on a labelled history."""
    from hccp_engine import save_model
    from hccp_engine.io.atomic import check_writable
    from hccp_engine.io.health import health_lines

    check_writable(output, inputs=history)
    table = load_table(history, table_options, training=True, normal_label=normal_label)
    model = train_with_progress(
        table,
        method=method,
        normal_label=normal_label,
        running=running,
        n_trees=trees,
        seed=seed,
        n_jobs=jobs or -1,
    )
    save_model(model, output)
    for line in model.cautions(0.05):
        note(f"note: {line}")
    print(
        f"Wrote {printable(str(output))}: model {model.id}, {len(model.sensors)} sensors, "
        f"{len(model.classes)} {'classes' if len(model.classes) > 1 else 'class'}, "
        f"{sum(model.examples):,} labelled samples."
    )
    print("\n".join(map(printable, health_lines(table))))


def train_with_progress(table: Table, **keywords: Any) -> Model:
    """`hccp_engine.train`, with a bar on a terminal and a line a step elsewhere."""
    import hccp_engine

    with training_progress() as show:
        return hccp_engine.train(table, progress=show, **keywords)
