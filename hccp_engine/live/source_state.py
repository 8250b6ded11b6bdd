"""What a monitor remembers of each source: its look-back, and how its incident stands."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hccp_engine._native.matrix import Floats
from hccp_engine.answers import Answers
from hccp_engine.errors import InputError
from hccp_engine.features.pipeline import plan_steps
from hccp_engine.incidents.detector import WATCH_SIZE, watch
from hccp_engine.incidents.events import IncidentEvent
from hccp_engine.io.packing import pack, require, unpacked
from hccp_engine.model import Model
from hccp_engine.proximity.reference_set import grown

CHUNK = 512
"""Rows that go through the features at once, so that a batch of any size needs little memory."""

Names = Sequence[str] | NDArray[np.object_]
Columns = tuple[NDArray[np.object_], NDArray[np.int64], NDArray[np.float64]]


def checked(model: Model, sources: Names, times: ArrayLike, values: ArrayLike) -> Columns:
    """Samples as the kernels take them."""
    names, moments = np.array(sources, object), np.asarray(times)
    readings = np.array(values, np.float64, order="C")
    if readings.ndim != 2 or readings.shape[1] != len(model.sensors):
        raise InputError(f"values must have the shape (samples, {len(model.sensors)}), not {readings.shape}")
    if not names.shape == moments.shape == (len(readings),):
        raise InputError("each sample needs one source, one time and one row of values")
    if moments.dtype.kind == "M":
        moments = moments.astype("datetime64[ms]")
    elif moments.dtype.kind not in "iu" and len(moments):
        raise InputError("times must be whole milliseconds since the Unix epoch, or numpy datetimes")
    if np.isinf(readings).any():
        raise InputError("a reading is infinite; NaN marks a missing one")
    return names, moments.astype(np.int64), readings


class SourceStates:
    """Each source has a slot: a row in each array."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._in_use = model.features.baseline.inverse_scale != 0
        self._slots: dict[str, int] = {}
        self._free: list[int] = []
        self._open: dict[str, IncidentEvent] = {}
        self._arrays: dict[str, NDArray[Any]] = {
            "watches": np.zeros((0, WATCH_SIZE), np.int64),
            "clocks": np.zeros((0, 2)),
            "pasts": np.zeros((0, model.features.past_size), np.float32),
            "memories": np.zeros((0, model.features.memory_size), np.float32),
        }

    @property
    def names(self) -> list[str]:
        return list(self._slots)

    def open_incidents(self) -> list[IncidentEvent]:
        """The latest event of each."""
        return list(self._open.values())

    def incident_of(self, source: str) -> IncidentEvent:
        return self._open[source]

    def slots(self, sources: Names) -> NDArray[np.int64]:
        for name in dict.fromkeys(sources):
            if name not in self._slots:
                self._admit(name)
        return np.fromiter(map(self._slots.__getitem__, sources), np.int64, len(sources))

    def advance(
        self, slots: NDArray[np.int64], times: NDArray[np.int64], values: NDArray[np.float64]
    ) -> tuple[Floats, NDArray[np.int8]]:
        """Move the look-back over these samples. Returns their features, and their steps."""
        arrays = self._arrays
        steps = plan_steps(self._in_use, values, times, slots, arrays["clocks"])
        return self._model.features.advance(values, slots, steps, arrays["pasts"], arrays["memories"]), steps

    def watch(
        self, slots: NDArray[np.int64], times: NDArray[np.int64], evidence: dict[str, Any]
    ) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Move the incidents over these samples. Returns what `watching.watch` does."""
        return watch(
            evidence["alerts"], evidence["faults"], evidence["misfits"], times, slots, self._arrays["watches"]
        )

    def record(self, event: IncidentEvent) -> None:
        if event.event == "closed":
            self._open.pop(event.source, None)
        else:
            self._open[event.source] = event

    def warm(self, sources: Names, times: ArrayLike, values: ArrayLike) -> None:
        """Move the look-back alone."""
        names, moments, readings = checked(self._model, sources, times, values)
        slots = self.slots(names)
        for start in range(0, len(slots), CHUNK):
            part = slice(start, start + CHUNK)
            self.advance(slots[part], moments[part], readings[part])

    def resume(self, answers: Answers) -> None:
        """Move over answers that were issued earlier, as issuing them did.

        Another model's answers move the incidents alone if it had a different number of sensors.
        """
        if answers.values.shape[1] == len(self._model.sensors):
            self.warm(answers.sources, answers.times, answers.values)
        self.watch(self.slots(answers.sources), answers.times, answers.evidence)
        for event in answers.incidents:
            self.record(event)

    def drop(self, names: Iterable[str]) -> None:
        for name in names:
            self._open.pop(name, None)
            if name in self._slots:
                self._free.append(self._slots.pop(name))

    def dump(self, names: Iterable[str] | None = None) -> bytes:
        known = sorted(self._slots if names is None else self._slots.keys() & set(names))
        slots = self.slots(known)
        content = {
            "model": self._model.id,
            "names": known,
            "open": [asdict(self._open[name]) for name in known if name in self._open],
        }
        return pack("source states", content | {name: array[slots] for name, array in self._arrays.items()})

    def load(self, data: bytes) -> None:
        """Take over the sources in a dump. Of another model's, only the incidents carry on."""
        with unpacked("source states", data) as content:
            self.drop(content["names"])
            slots = self.slots(content["names"])
            for name in self._arrays if content["model"] == self._model.id else ["watches"]:
                require(content[name].shape == (len(slots), self._arrays[name].shape[1]), name)
                self._arrays[name][slots] = content[name]
            for event in content["open"]:
                self.record(IncidentEvent.from_dict(event))

    def _admit(self, name: str) -> None:
        if not isinstance(name, str):
            raise InputError(f"a source's name must be text, not {name!r:.50}")
        if not self._free:
            size = len(self._slots)
            more = size // 4 + 4
            self._arrays = {kind: grown(array, size + more, 0) for kind, array in self._arrays.items()}
            self._free = list(reversed(range(size, size + more)))
        slot = self._slots[name] = self._free.pop()
        for array in self._arrays.values():
            array[slot] = 0
        self._arrays["clocks"][slot, 0] = np.nan
