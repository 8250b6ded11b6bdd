"""`hccp paper`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from hccp_cli.display import note
from hccp_cli.options import AsJson

PANEL = "Try it"


def paper(
    repeats: Annotated[
        int,
        typer.Option(min=1, help="Shuffles to average over. The paper uses 10; each takes a minute or two."),
    ] = 1,
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder for the plots.")] = Path(
        "hccp-paper"
    ),
    trees: Annotated[int, typer.Option(min=1, help="Trees in the forest.")] = 1000,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the shuffles and the forests.")] = 0,
    tep_dir: Annotated[
        Path | None, typer.Option(help="A folder of the Tennessee Eastman .dat files.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Reproduce figures 2 and 3 of the HCCP paper, as tables and plots."""
    from hccp_cli.progress import progress_bar
    from hccp_engine.evaluation.reproduction.experiments import STEPS, paper_samples, reproduce
    from hccp_engine.evaluation.reproduction.plots import draw

    samples = paper_samples(tep_dir)
    out.mkdir(parents=True, exist_ok=True)
    with progress_bar() as bar:
        task = bar.add_task("Running the experiments", total=repeats * STEPS)
        results = reproduce(
            samples, repeats=repeats, n_trees=trees, seed=seed, n_jobs=-1, progress=lambda: bar.advance(task)
        )
    plots = [str(path) for path in draw(results, out)]
    if as_json:
        print(json.dumps(results.summary() | {"plots": plots}))
    else:
        _print_tables(results.summary())
        note(f"The plots are {' and '.join(plots)}.")


def _print_tables(summary: dict[str, Any]) -> None:
    print(f"{summary['trees']:,} trees, {summary['tested']:,} test samples, shuffles: {summary['repeats']}")
    print("\nFigure 2: HCCP-KNN online, from an empty calibration set")
    print("   ε   Errors   Error rate")
    for row in summary["figure_2"]:
        print("{epsilon:4.2f} {errors:8,.0f} {error_rate:12.4f}".format(**row))
    print("\nFigure 3: the sets of the three methods, online")
    print("   ε   Method     Error rate   Single   Multiple    Empty   Mean size")
    for row in summary["figure_3"]:
        print(
            "{epsilon:4.2f}   {method:8} {error_rate:12.4f} {single_rate:8.1%} {multiple_rate:10.1%} "
            "{empty_rate:8.1%} {mean_set_size:11.2f}".format(**row)
        )
