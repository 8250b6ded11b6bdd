"""What the demo plays once its test runs are over: a small live fleet, with a fault that the model lacks."""

import time
from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from hccp_bus.messages import Sample
from hccp_bus.settings import Settings
from hccp_bus.topics import SENSORS
from hccp_engine import Table, tep
from producers.publisher import Publisher

UNITS = ("line_a", "line_b", "line_c")

_STEPS_A_SECOND = 4
_STAGGER, _PAUSE = 100, 160  # steps
_CALM, _FAULTY = 60, 180  # steps
# The made-up fault, in deviations of normal running: a hot separator, and a compressor that works harder.
_SHIFTS = {"xmeas_11": 9, "xmeas_22": 7, "xmeas_20": 8}


def steps(runs: Table) -> Iterator[list[Sample]]:
    """For ever. Each unit plays the normal test run from a place of its own, and they fail in turn."""
    normal = runs.values[runs.sources == min(runs.sources)]
    shift = normal.std(axis=0) * np.array([_SHIFTS.get(name, 0) for name in runs.sensors])
    for step in count():
        turn, phase = divmod(step, _CALM + _FAULTY)
        # A gap in time parts the laps, or the jump back to the run's start would look like a fault.
        lap, row = divmod(step, len(UNITS) * (_CALM + _FAULTY))
        moment = int(runs.times.max()) + (step + 1 + lap * _PAUSE) * tep.INTERVAL_MS
        samples = []
        for number, unit in enumerate(UNITS):
            is_faulty = number == turn % len(UNITS) and phase >= _CALM
            values = normal[row + number * _STAGGER] + is_faulty * shift
            samples.append(Sample(unit, moment, values.tolist()))
        yield samples


def play(bus: Settings, runs: Table, check_children: Callable[[], None]) -> None:
    with Publisher(bus, SENSORS) as publisher:
        for samples in steps(runs):
            check_children()
            for sample in samples:
                publisher.send(sample)
            time.sleep(1 / _STEPS_A_SECOND)
