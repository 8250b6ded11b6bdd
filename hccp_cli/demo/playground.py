"""What the demo plays once its test runs are over: a small live fleet, with a fault that the model lacks."""

import time
from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
from numpy.typing import NDArray

from hccp_bus.messages import Sample
from hccp_bus.settings import Settings
from hccp_bus.topics import SENSORS
from hccp_engine import Table, tep
from producers.publisher import Publisher

UNITS = ("line_a", "line_b", "line_c")

_STEPS_A_SECOND = 4
_NORMAL_ROWS = 560
_CALM, _FAULTY = 60, 180  # steps
# The made-up fault, in deviations of normal running: a hot separator, and a compressor that works harder.
_SHIFTS = {"xmeas_11": 9, "xmeas_22": 7, "xmeas_20": 8}


def _loop(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The stretch of at least half of the rows whose end is most like its start, so that it hardly jumps."""
    scores, quarter = values / values.std(axis=0), len(values) // 4
    jumps = np.square(scores[:quarter, None] - scores[None, -quarter:]).sum(axis=2)
    first, last = np.unravel_index(jumps.argmin(), jumps.shape)
    return values[first : len(values) - quarter + last]


def steps(runs: Table) -> Iterator[list[Sample]]:
    """For ever. Each unit plays the normal test run from a place of its own, and they fail in turn."""
    normal = _loop(runs.values[runs.sources == min(runs.sources)][:_NORMAL_ROWS])
    shift = normal.std(axis=0) * np.array([_SHIFTS.get(name, 0) for name in runs.sensors])
    for step in count():
        turn, phase = divmod(step, _CALM + _FAULTY)
        moment = int(runs.times.max()) + (step + 1) * tep.INTERVAL_MS
        samples = []
        for number, unit in enumerate(UNITS):
            is_faulty = number == turn % len(UNITS) and phase >= _CALM
            values = normal[(step + number * len(normal) // len(UNITS)) % len(normal)] + is_faulty * shift
            samples.append(Sample(unit, moment, values.tolist()))
        yield samples


def play(bus: Settings, runs: Table, check_children: Callable[[], None]) -> None:
    with Publisher(bus, SENSORS) as publisher:
        for samples in steps(runs):
            check_children()
            for sample in samples:
                publisher.send(sample)
            time.sleep(1 / _STEPS_A_SECOND)
