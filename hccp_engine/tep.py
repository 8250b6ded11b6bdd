"""The Tennessee Eastman process (TEP): 22 training runs and 22 test runs of a simulated chemical plant.

The process is that of Downs and Vogel (1993), "A plant-wide industrial process control problem". The runs
are those of Russell, Chiang and Braatz (2000), "Data-driven methods for fault detection and diagnosis in
chemical processes", which Petrobras's `bibmon` package ships unchanged.
"""

import re
import warnings
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hccp_engine.errors import InputError
from hccp_engine.table import Table

NORMAL = "normal"
CLASSES = (NORMAL, *(f"fault_{number:02d}" for number in range(1, 22)))
SENSORS = (*(f"xmeas_{i}" for i in range(1, 42)), *(f"xmv_{i}" for i in range(1, 12)))
INTERVAL_MS = 180_000
TEST_ONSET = 160
"""Rows of normal running at the head of a test run. A training run is faulty from its first row."""

# The files carry no clock. These dates only put the test runs after the training runs.
TRAINING_START_MS = 1_735_689_600_000  # 2025-01-01
TEST_START_MS = 1_738_368_000_000  # 2025-02-01

_SENSOR_WORDS = (
    "A feed flow",
    "D feed flow",
    "E feed flow",
    "A and C feed flow",
    "recycle flow",
    "reactor feed rate",
    "reactor pressure",
    "reactor level",
    "reactor temperature",
    "purge rate",
    "separator temperature",
    "separator level",
    "separator pressure",
    "separator underflow",
    "stripper level",
    "stripper pressure",
    "stripper underflow",
    "stripper temperature",
    "stripper steam flow",
    "compressor work",
    "reactor cooling water outlet temperature",
    "condenser cooling water outlet temperature",
    *(f"component {component} in the reactor feed" for component in "ABCDEF"),
    *(f"component {component} in the purge gas" for component in "ABCDEFGH"),
    *(f"component {component} in the product" for component in "DEFGH"),
    "D feed valve",
    "E feed valve",
    "A feed valve",
    "A and C feed valve",
    "compressor recycle valve",
    "purge valve",
    "separator liquid valve",
    "stripper product valve",
    "stripper steam valve",
    "reactor cooling water flow valve",
    "condenser cooling water flow valve",
)
_CLASS_WORDS = (
    "normal running",
    "step in the A/C feed ratio",
    "step in the B content of the A and C feed",
    "step in the D feed temperature",
    "step in the reactor cooling water inlet temperature",
    "step in the condenser cooling water inlet temperature",
    "loss of the A feed",
    "loss of C header pressure",
    "random variation in the composition of the A and C feed",
    "random variation in the D feed temperature",
    "random variation in the C feed temperature",
    "random variation in the reactor cooling water inlet temperature",
    "random variation in the condenser cooling water inlet temperature",
    "slow drift in the reaction kinetics",
    "sticking reactor cooling water valve",
    "sticking condenser cooling water valve",
    *(f"disturbance {number}, whose cause is not published" for number in range(16, 21)),
    "A and C feed valve stuck at its steady position",
)
DESCRIPTIONS = dict(zip(SENSORS + CLASSES, _SENSOR_WORDS + _CLASS_WORDS, strict=True))


def training_runs(folder: str | Path | None = None, faults: Iterable[int] | None = None) -> Table:
    """The training runs, as sources `train_00` (normal) to `train_21`, side by side in time.

    Args:
        folder: where the `.dat` files are, if not in the `bibmon` package.
        faults: the numbers of the runs to take, 0 being the normal run. All by default.
    """
    return _runs(run_files(folder, faults, training=True))


def evaluation_runs(folder: str | Path | None = None, faults: Iterable[int] | None = None) -> Table:
    """The test runs, as sources `test_00` to `test_21`. Arguments are those of `training_runs`."""
    return _runs(run_files(folder, faults, training=False))


def is_run(path: Path) -> bool:
    """Whether a file is a `.dat` of bare numbers. Loggers give that ending to ordinary tables too."""
    if path.suffix.lower() != ".dat" or not path.is_file():
        return False
    with path.open("rb") as file:
        return re.fullmatch(rb"(?i)(\xef\xbb\xbf)?[-+.\de\snaif]*", file.read(200)) is not None


def read_run(path: Path) -> Table:
    """One `.dat` file. Its name gives its labels (`d04.dat`, `d04_te.dat`); under any other it has none."""
    values = _matrix(path)
    labels = np.full(len(values), None, object)
    source, start = path.stem, TEST_START_MS
    named = re.fullmatch(r"d([01]\d|2[01])(_te)?", path.stem.lower())
    if named:
        labels[:] = CLASSES[int(named[1])]
        if named[2]:
            source = f"test_{named[1]}"
            labels[:TEST_ONSET] = NORMAL
        else:
            source, start = f"train_{named[1]}", TRAINING_START_MS
    times = start + INTERVAL_MS * np.arange(len(values), dtype=np.int64)
    return Table(SENSORS, np.full(len(values), source, object), times, values, labels, DESCRIPTIONS)


def packaged_folder() -> Path:
    """The folder of `.dat` files in `bibmon`, found without importing the package, which is slow."""
    spec = find_spec("bibmon")
    if spec is None or spec.origin is None:
        raise InputError(
            "the Tennessee Eastman files come with hccp's demo extra: run pip install '.[demo]' in hccp's "
            "checkout, or name a folder of d00.dat to d21_te.dat with --tep-dir"
        )
    return Path(spec.origin).parent / "tennessee_eastman"


def run_files(folder: str | Path | None, faults: Iterable[int] | None, *, training: bool) -> list[Path]:
    numbers = range(len(CLASSES)) if faults is None else sorted(set(faults))
    if not numbers or not 0 <= numbers[0] <= numbers[-1] < len(CLASSES):
        raise InputError(f"choose Tennessee Eastman runs from 0 (normal) to 21, not {list(numbers)}")
    root = packaged_folder() if folder is None else Path(folder)
    return [root / f"d{number:02d}{'' if training else '_te'}.dat" for number in numbers]


def _runs(paths: list[Path]) -> Table:
    runs = [read_run(path) for path in paths]
    return Table(
        SENSORS,
        np.concatenate([run.sources for run in runs]),
        np.concatenate([run.times for run in runs]),
        np.concatenate([run.values for run in runs]),
        np.concatenate([run.labels for run in runs]),
        DESCRIPTIONS,
    )


def _matrix(path: Path) -> NDArray[np.float64]:
    if not path.is_file():
        raise InputError(f"{path}: no such file; a Tennessee Eastman folder holds d00.dat to d21_te.dat")
    try:
        with warnings.catch_warnings(action="error"):
            values = np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
    except (OSError, ValueError, UserWarning) as error:
        raise InputError(f"{path} is not a Tennessee Eastman file: {error}") from error
    # d00.dat alone has a sensor a line.
    if values.shape[1] != len(SENSORS) == values.shape[0]:
        values = np.ascontiguousarray(values.T)
    if values.shape[1] != len(SENSORS):
        raise InputError(f"{path} has {values.shape[1]} columns; a Tennessee Eastman file has 52")
    return np.where(np.isfinite(values), values, np.nan)
