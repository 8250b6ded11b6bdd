"""What the rows of one run share: data, models, the broker and the processes. Each is made on first use."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

from benchmarks import environments
from benchmarks.timing import ONE_THREAD, on_cores, other_cores
from hccp_bus.local.cluster import LocalKafka
from hccp_bus.local.processes import Children
from hccp_engine import Model, Table, load_model, read_table, tep

ROOT = Path(__file__).parent.parent
Command = Sequence[str | Path]


def held_back(history: Table) -> NDArray[np.bool_]:
    """The history's rows that peers calibrate on. Random rows would have near twins among the rest.

    They are the last run of each fault and of normal running, or the last third of each of its classes where
    it is the only one.
    """
    by_class: dict[str, list[NDArray[np.intp]]] = {}
    for run in history.runs():
        faults = [label for label in history.labels[run] if label and label != "normal"]
        by_class.setdefault(faults[-1] if faults else "normal", []).append(run)
    held = np.zeros(len(history), np.bool_)
    for *earlier, last in by_class.values():
        for label in set(history.labels[last]):
            own = last[history.labels[last] == label]
            held[own if earlier else own[len(own) * 2 // 3 :]] = True
    return held


@dataclass
class Plant:
    """A history, a stream to play, and hccp's default model of the history."""

    name: str
    history: Table
    live: Table
    live_file: Path
    model_file: Path
    training_seconds: float

    @cached_property
    def model(self) -> Model:
        return load_model(self.model_file)

    @cached_property
    def held_back(self) -> NDArray[np.bool_]:
        return held_back(self.history)

    def peer_model(self, values: NDArray[Any]) -> dict[str, Any]:
        """From the history's rows: a forest of as many trees as hccp's, and rows to calibrate it on."""
        held, labels = self.held_back, self.history.labels.astype(str)
        forest = RandomForestClassifier(self.model.forest.n_trees, n_jobs=-1, random_state=0)
        forest.fit(values[~held], labels[~held]).set_params(n_jobs=None)
        return {"forest": forest, "calibration": (values[held], labels[held])}


class Workbench(ExitStack):
    def __init__(self, quick: bool, campaign_folder: Path | None, plants_folder: Path | None = None) -> None:
        super().__init__()
        self.quick, self.plants_folder = quick, plants_folder
        self.runs = 1 if quick else 3
        self._campaign_folder = campaign_folder and campaign_folder.resolve()
        self._files = 0

    def __enter__(self) -> Self:
        self.children = self.enter_context(Children())
        return self

    def file(self, suffix: str) -> Path:
        self._files += 1
        return self.children.folder / f"{self._files}{suffix}"

    def pickled(self, contents: object) -> Path:
        """A file for a peer's program to read. It never leaves this run's private folder."""
        path = self.file(".pickle")
        with path.open("wb") as file:
            pickle.dump(contents, file)
        return path

    def ask_peer(self, program: str, question: object) -> Any:
        """Run a program of `benchmarks.peers` that answers one pickle with another."""
        asked, answered = self.pickled(question), self.file(".pickle")
        finish(peer(program, asked, answered))
        asked.unlink()
        return pickle.loads(answered.read_bytes())

    @cached_property
    def broker(self) -> str:
        with other_cores():
            return self.enter_context(LocalKafka()).bootstrap_servers

    @cached_property
    def tep(self) -> Plant:
        live, path = tep.evaluation_runs(), self.file(".csv")
        return self._plant("TEP", tep.training_runs(), "tep", live, write_csv(live, path))

    @cached_property
    def campaign(self) -> Plant | None:
        if self._campaign_folder is None:
            return None
        history, live = (self._campaign_folder / f"{name}.csv.gz" for name in ("history", "live"))
        return self._plant("campaign", read_table(history), history, read_table(live), live)

    @cached_property
    def tep_peer_model(self) -> Path:
        return self.pickled(self.tep.peer_model(self.tep.history.values))

    def _plant(
        self, name: str, history: Table, history_file: str | Path, live: Table, live_file: Path
    ) -> Plant:
        model = self.file(".hccp")
        unlimited = {key: value for key, value in os.environ.items() if key not in ONE_THREAD}
        with on_cores(slice(2)):
            took = finish(
                hccp("train", history_file, "-o", model, *["--trees", "10"] * self.quick), unlimited
            )
        return Plant(name, history, live, live_file, model, took)


def hccp(*arguments: str | Path) -> Command:
    return [sys.executable, "-m", "hccp_cli", *arguments]


def peer(program: str, *arguments: str | Path) -> Command:
    python = environments.python("quix" if program == "quix_app" else "conformal")
    return [python, "-m", f"benchmarks.peers.{program}", *arguments]


def finish(command: Command, environment: dict[str, str] | None = None) -> float:
    """Run a command to its end, and return the seconds that it took."""
    start = time.perf_counter()
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    return time.perf_counter() - start


def write_csv(table: Table, path: Path) -> Path:
    import polars as pl

    pl.DataFrame(
        {
            "source": table.sources.tolist(),
            "time": pl.Series(table.times).cast(pl.Datetime("ms", "UTC")),
            "label": table.labels.tolist(),
            **dict(zip(table.sensors, table.values.T, strict=True)),
        }
    ).write_csv(path, datetime_format="%+")
    return path
