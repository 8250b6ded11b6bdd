"""`hccp inspect`"""

import json
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from hccp_cli.display import note, printable
from hccp_cli.options import AsJson, Epsilon
from hccp_engine.times import duration_text

PANEL = "Models"


def inspect(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `hccp train`.")],
    epsilon: Epsilon = 0.05,
    as_json: AsJson = False,
) -> None:
    """Show a model's settings, classes and sensors."""
    from hccp_engine import load_model

    model = load_model(model_file)
    settings = {
        "model": model.id,
        "format": model.format,
        "method": model.method,
        "trees": model.forest.n_trees,
        "seed": model.seed,
        "normal": model.normal,
    }
    examples = dict(zip(model.classes, model.examples, strict=True))
    parameters = asdict(model.parameters)
    if as_json:
        names = {"sensors": model.sensors, "classes": model.classes, "descriptions": model.descriptions}
        more = {
            "interval": model.interval,
            "running": model.running,
            "views": model.views,
            "parameters": parameters,
        }
        print(json.dumps(settings | names | {"examples": examples} | more))
        return
    baseline, width = model.features.baseline, max(map(len, (*model.classes, *model.sensors)))
    settings |= {
        "interval": duration_text(model.interval) if model.interval else "any",
        "running": model.running or "always",
        "sources": f"{len(model.features.sources):,} with normal running of their own",
        "views": ", ".join(f"{name}: {trees} trees" for name, trees in model.views.items()) or "one",
    }
    lines = [f"{name:<10}{value}" for name, value in settings.items()]
    lines += ["", f"{len(model.classes)} classes, and their labelled samples:"]
    lines += [
        f"  {name:<{width}} {n:>9,}  {model.descriptions.get(name, '')}" for name, n in examples.items()
    ]
    lines += [
        "",
        f"{len(model.sensors)} sensors, in the order of a sample's values, and their normal running:",
    ]
    for name, centre, inverse in zip(model.sensors, baseline.centre, baseline.inverse_scale, strict=True):
        usual = f"{centre:>10.5g} ± {1 / inverse:<8.3g}" if inverse else "no readings: ignored"
        lines.append(f"  {name:<{width}} {usual}  {model.descriptions.get(name, '')}")
    lines += ["", "The method's parameters:"]
    pairs = (
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}".replace(" ", "")
        for name, value in parameters.items()
    )
    lines += textwrap.wrap("  ".join(pairs), 100, initial_indent="  ", subsequent_indent="  ")
    print("\n".join(printable(line).rstrip() for line in lines))
    for line in model.cautions(epsilon):
        note(f"note: {line}")
