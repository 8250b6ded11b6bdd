"""`hccp inspect`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from hccp_cli.display import note, printable
from hccp_cli.options import AsJson, Epsilon

PANEL = "Models"


def inspect(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `hccp train`.")],
    epsilon: Epsilon = 0.05,
    as_json: AsJson = False,
) -> None:
    """Show a model's settings, classes and sensors."""
    from hccp_engine import load_model
    from hccp_engine.io.packing import VERSIONS

    model = load_model(model_file)
    settings = {
        "model": model.id,
        "format": VERSIONS["model"],
        "method": model.method,
        "trees": model.forest.n_trees,
        "seed": model.seed,
        "normal": model.normal,
    }
    examples = dict(zip(model.classes, model.examples, strict=True))
    if as_json:
        names = {"sensors": model.sensors, "classes": model.classes, "descriptions": model.descriptions}
        print(json.dumps(settings | names | {"examples": examples}))
        return
    baseline, width = model.features.baseline, max(map(len, (*model.classes, *model.sensors)))
    lines = [f"{name:<8}{value}" for name, value in settings.items()]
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
    print("\n".join(printable(line).rstrip() for line in lines))
    for line in model.cautions(epsilon):
        note(f"note: {line}")
