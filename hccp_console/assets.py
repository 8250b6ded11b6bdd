"""Where the files that a page needs are installed."""

from importlib.util import find_spec
from pathlib import Path

STATIC = Path(__file__).with_name("static")


def plotly_script() -> Path:
    """The chart library, as its makers ship it in their Python package."""
    spec = find_spec("plotly")
    assert spec and spec.origin, "plotly is a dependency"
    return Path(spec.origin).with_name("package_data") / "plotly.min.js"
