"""Conformal fault diagnosis on random-forest proximities.

The names in `__all__` are the public API. Each is imported on first use, so that a program pays for
scikit-learn, numba or polars only when it needs them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hccp_engine.answers import Answers
    from hccp_engine.errors import InputError
    from hccp_engine.evaluation.backtest import Backtest, backtest
    from hccp_engine.io.reading import read_table
    from hccp_engine.model import Model
    from hccp_engine.model_file import load_model, save_model
    from hccp_engine.monitor import Monitor
    from hccp_engine.paper.classifier import HCCPClassifier
    from hccp_engine.table import Table
    from hccp_engine.training.train import train

SCORING = 2
"""Rises with each release that would answer differently from the same model file and calibration."""

_MODULES = {
    "Answers": "answers",
    "Backtest": "evaluation.backtest",
    "HCCPClassifier": "paper.classifier",
    "InputError": "errors",
    "Model": "model",
    "Monitor": "monitor",
    "Table": "table",
    "backtest": "evaluation.backtest",
    "load_model": "model_file",
    "read_table": "io.reading",
    "save_model": "model_file",
    "train": "training.train",
}

__all__ = [
    "Answers",
    "Backtest",
    "HCCPClassifier",
    "InputError",
    "Model",
    "Monitor",
    "Table",
    "backtest",
    "load_model",
    "read_table",
    "save_model",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
