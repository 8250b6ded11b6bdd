"""What a monitor remembers of each source: its look-back, and how its incidents stand."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hccp_engine import format_1
from hccp_engine.answers import Issued
from hccp_engine.errors import InputError
from hccp_engine.features.pipeline import Computed, LookBack
from hccp_engine.incidents.detector import WATCH, watch
from hccp_engine.incidents.events import KINDS, IncidentEvent, Kind
from hccp_engine.incidents.staleness import staleness
from hccp_engine.io.frames import as_sources, as_times, as_values
from hccp_engine.io.packing import as_records, pack, require, unpacked
from hccp_engine.model import Model
from hccp_engine.proximity.reference_set import grown

CHUNK = 1_024
"""Rows that go through the features at once, so that a batch of any size needs little memory."""

Names = Sequence[str] | NDArray[np.object_]
Columns = tuple[NDArray[np.object_], NDArray[np.int64], NDArray[np.float64]]


def checked(model: Model, sources: Names, times: ArrayLike, values: ArrayLike) -> Columns:
    """Samples as the kernels take them."""
    moments = as_times(times)
    names, readings = as_sources(sources, moments.size), np.array(as_values(values, model.sensors), order="C")
    if not names.shape == moments.shape == (len(readings),):
        raise InputError("each sample needs one source, one time and one row of values")
    if np.isinf(readings).any():
        raise InputError("a reading is infinite; NaN marks a missing one")
    return names, moments, readings


class SourceStates:
    """Each source has a slot: a row in each array."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._slots: dict[str, int] = {}
        self._free: list[int] = []
        self._open: dict[tuple[str, Kind], IncidentEvent] = {}
        self._blank = model.features.look_back(1)
        self._look_back, self._watches = model.features.look_back(0), np.zeros(0, WATCH)

    @property
    def names(self) -> list[str]:
        return list(self._slots)

    def open_incidents(self) -> list[IncidentEvent]:
        """The latest event of each."""
        return list(self._open.values())

    def incident_of(self, source: str, kind: Kind) -> IncidentEvent | None:
        return self._open.get((source, kind))

    def staleness(self) -> NDArray[np.float64]:
        """For each of `names`, how far it has moved away from the model. From 1 on, it is stale."""
        return np.asarray(staleness(self._watches["capital"][list(self._slots.values())]))

    def slots(self, sources: Names) -> NDArray[np.int64]:
        for name in dict.fromkeys(sources):
            if name not in self._slots:
                self._admit(name)
        return np.fromiter(map(self._slots.__getitem__, sources), np.int64, len(sources))

    def advance(
        self, slots: NDArray[np.int64], times: NDArray[np.int64], values: NDArray[np.float64]
    ) -> Computed:
        """Move the look-back over these samples."""
        return self._model.features.advance(values, times, slots, self._look_back)

    def ages(self, slots: NDArray[np.int64], times: NDArray[np.int64]) -> NDArray[np.int64]:
        """Times from each source's first sample, which a change of time zone leaves as they are."""
        return np.asarray(times - self._look_back.clocks["origin"][slots])

    def watch(
        self, slots: NDArray[np.int64], times: NDArray[np.int64], signs: NDArray[Any]
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Move the incidents over these samples. Returns what `detector.watch` does."""
        return watch(self._model.parameters.record, signs, times, slots, self._watches)

    def record(self, event: IncidentEvent) -> None:
        if event.event == "closed":
            self._open.pop((event.source, event.kind), None)
        else:
            self._open[event.source, event.kind] = event

    def warm(self, sources: Names, times: ArrayLike, values: ArrayLike) -> None:
        """Move the look-back alone."""
        names, moments, readings = checked(self._model, sources, times, values)
        slots = self.slots(names)
        for start in range(0, len(slots), CHUNK):
            part = slice(start, start + CHUNK)
            self.advance(slots[part], moments[part], readings[part])

    def resume(self, answers: Issued) -> None:
        """Move over answers that were issued earlier, as issuing them did.

        Another model's answers move the incidents alone if it had a different number of sensors. Where
        another model or release raised other events than this one would have, those that were published hold.
        """
        if answers.values.shape[1] == len(self._model.sensors):
            self.warm(answers.sources, answers.times, answers.values)
        changes, _ = self.watch(self.slots(answers.sources), answers.times, answers.evidence.signs)
        for event in answers.incidents:
            self.record(event)
        for source in {*answers.sources[changes["row"]], *(event.source for event in answers.incidents)}:
            self._follow_events(source)

    def drop(self, names: Iterable[str]) -> None:
        for name in names:
            for kind in KINDS:
                self._open.pop((name, kind), None)
            if name in self._slots:
                self._free.append(self._slots.pop(name))

    def dump(self, names: Iterable[str] | None = None) -> bytes:
        known = sorted(self._slots if names is None else self._slots.keys() & set(names))
        slots = self.slots(known)
        content = {
            "model": self._model.id,
            "names": known,
            "open": [
                self._open[key].to_dict()
                for name in known
                for kind in KINDS
                if (key := (name, kind)) in self._open
            ],
            "watches": self._watches[slots],
            "look_back": {name: array[slots] for name, array in self._look_back._asdict().items()},
        }
        return pack("source states", content)

    def load(self, data: bytes) -> None:
        """Take over the sources in a dump. Of another model's, only the incidents carry on."""
        upgrade = format_1.source_states(self._model.features.smoothed_width)
        with unpacked("source states", data, upgrade) as content:
            self.drop(content["names"])
            slots = self.slots(content["names"])
            _restore(self._watches, slots, content["watches"])
            if content["model"] == self._model.id:
                for name, stored in content["look_back"].items():
                    _restore(self._look_back._asdict()[name], slots, stored)
                twins = self._look_back.kinships["twin"][slots]
                require((twins < len(self._model.features.sources)).all(), "twins")
                require((self._look_back.recencies["known"][slots] >= 0).all(), "recencies")
            else:
                self._watches["capital"][slots] = 0
            for event in content["open"]:
                self.record(IncidentEvent.from_dict(event))

    def _follow_events(self, source: str) -> None:
        watched = self._watches[self._slots[source]]
        process, sensor = (self.incident_of(source, kind) for kind in KINDS)
        if process and (not watched["is_open"] or watched["opened"] != process.opened):
            watched["opened"], watched["start"], watched["end"] = process.opened, process.start, process.end
        if sensor and (not watched["broken"] or watched["broken_since"] != sensor.opened):
            watched["broken"], watched["broken_since"], watched["broken_until"] = 1, sensor.opened, sensor.end
        watched["is_open"] = process is not None
        watched["broken"] *= sensor is not None

    def _admit(self, name: str) -> None:
        if not isinstance(name, str):
            raise InputError(f"a source's name must be text, not {name!r:.50}")
        if not self._free:
            size = len(self._slots)
            more = size // 4 + 4
            self._look_back = LookBack(*(grown(array, size + more, 0) for array in self._look_back))
            self._watches = grown(self._watches, size + more, 0)
            self._free = list(reversed(range(size, size + more)))
        slot = self._slots[name] = self._free.pop()
        pairs: Iterable[tuple[Any, Any]] = zip(self._look_back, self._blank, strict=True)
        for array, blank in pairs:
            array[slot] = blank[0]
        self._watches[slot] = 0
        self._model.features.recognise(name, self._look_back, slot)


def _restore(array: NDArray[Any], slots: NDArray[np.int64], stored: Any) -> None:
    rows = as_records(stored, array.dtype) if array.dtype.names else stored
    require(rows.shape == (len(slots), *array.shape[1:]), "a source's state")
    array[slots] = rows
