"""What a monitor says about a batch of samples, and what it needs back when they are labelled."""

from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from hccp_engine import format_1
from hccp_engine.evidence import Evidence
from hccp_engine.incidents.events import IncidentEvent
from hccp_engine.io.decimals import pack_readings, unpack_readings
from hccp_engine.io.numbered import numbered
from hccp_engine.io.packing import pack, require, unpacked

STATUSES = ("normal", "fault", "uncertain", "unknown", "off")
NORMAL, FAULT, UNCERTAIN, UNKNOWN, OFF = range(len(STATUSES))


def missed(sets: NDArray[np.bool_], truth: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Whether each set lacks its true class: a column of `sets`, or -1 for a class that has none."""
    return np.asarray((truth < 0) | ~sets[np.arange(len(truth)), truth])


@dataclass(frozen=True)
class Issued:
    """What must be kept of some answers, to learn from their labels and to rebuild their sources' state.

    Attributes:
        model: the id of the model that answered.
        classes: the names of the columns of `sets`.
        thresholds: (classes,) what a p-value had to exceed.
        sets: (rows, classes) whether each class is in the prediction set.
        status: an index in `STATUSES`.
        evidence: the monitor's own columns.
        incidents: the events that these samples raised.
    """

    COLUMNS: ClassVar[tuple[str, ...]] = ("sources", "times", "values", "sets", "status")

    model: str
    classes: tuple[str, ...]
    epsilon: float
    thresholds: NDArray[np.float64]
    sources: NDArray[np.object_]
    times: NDArray[np.int64]
    values: NDArray[np.float64]
    sets: NDArray[np.bool_]
    status: NDArray[np.int8]
    evidence: Evidence
    incidents: tuple[IncidentEvent, ...]

    def __len__(self) -> int:
        return len(self.times)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in (*map(vars(self).__getitem__, self.COLUMNS), *self.evidence))

    def take(self, rows: Any) -> Self:
        """The rows given by indices, a mask or a slice, with their incident events."""
        columns = {name: getattr(self, name)[rows] for name in self.COLUMNS}
        events = self.incidents
        if events:
            likely = np.isin(columns["times"], [event.time for event in events])
            kept = set(zip(columns["sources"][likely], columns["times"][likely].tolist(), strict=True))
            events = tuple(event for event in events if (event.source, event.time) in kept)
        return replace(self, **columns, evidence=self.evidence.take(rows), incidents=events)

    def to_bytes(self) -> bytes:
        """Of `Answers` too it keeps only what `Issued` has."""
        names, numbers = numbered(self.sources)
        content = {name: vars(self)[name] for name in ("model", "classes", "epsilon", "thresholds", "status")}
        content |= {
            "sources": [names, numbers.astype(np.min_scalar_type(len(names)))],
            "times": np.diff(self.times, prepend=0),
            "values": pack_readings(self.values),
            "sets": np.packbits(self.sets, axis=1),
            "evidence": self.evidence._asdict(),
            "incidents": [event.to_dict() for event in self.incidents],
        }
        return pack("answers", content)

    @staticmethod
    def from_bytes(data: bytes) -> Issued:
        with unpacked("answers", data, format_1.answers) as stored:
            (names, numbers), classes = stored["sources"], tuple(stored["classes"])
            stored.update(
                classes=classes,
                sources=np.array(names, object)[numbers],
                times=stored["times"].cumsum(dtype=np.int64),
                values=unpack_readings(stored["values"], len(numbers)),
                sets=np.unpackbits(stored["sets"], axis=1, count=len(classes)).view(np.bool_),
                evidence=Evidence.checked(stored["evidence"], len(numbers)),
                incidents=tuple(map(IncidentEvent.from_dict, stored["incidents"])),
            )
            require(len({len(stored[name]) for name in Issued.COLUMNS}) == 1, "columns of unequal length")
            return Issued(**stored)


@dataclass(frozen=True)
class Answers(Issued):
    """Columns, with a row a sample.

    Attributes:
        normal: the class that means normal running.
        p_values: (rows, classes)
        prediction: the best single class, as an index in `classes`.
        confidence, credibility: 1 − the second highest p-value, and the highest.
    """

    COLUMNS = (*Issued.COLUMNS, "p_values", "prediction", "confidence", "credibility")

    normal: str
    p_values: NDArray[np.float64]
    prediction: NDArray[np.intp]
    confidence: NDArray[np.float64]
    credibility: NDArray[np.float64]

    def issued(self) -> Issued:
        return Issued(**{field.name: vars(self)[field.name] for field in fields(Issued)})
