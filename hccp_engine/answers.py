"""What a monitor says about a batch of samples, and what it needs back when they are labelled."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine import format_1
from hccp_engine.evidence import Evidence
from hccp_engine.incidents.events import IncidentEvent
from hccp_engine.io.packing import pack, require, unpacked

STATUSES = ("normal", "fault", "uncertain", "unknown", "off")
NORMAL, FAULT, UNCERTAIN, UNKNOWN, OFF = range(len(STATUSES))

_COLUMNS = (
    "sources",
    "times",
    "values",
    "p_values",
    "sets",
    "prediction",
    "confidence",
    "credibility",
    "status",
)


def missed(sets: NDArray[np.bool_], truth: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Whether each set lacks its true class: a column of `sets`, or -1 for a class that has none."""
    return np.asarray((truth < 0) | ~sets[np.arange(len(truth)), truth])


@dataclass(frozen=True)
class Answers:
    """Columns, with a row a sample.

    Attributes:
        model: the id of the model that answered.
        classes: the names of the columns of `p_values` and `sets`.
        normal: the class that means normal running.
        thresholds: (classes,) what a p-value had to exceed.
        p_values: (rows, classes)
        sets: (rows, classes) whether each class is in the prediction set.
        prediction: the best single class, as an index in `classes`.
        confidence, credibility: 1 − the second highest p-value, and the highest.
        status: an index in `STATUSES`.
        evidence: the monitor's own columns.
        incidents: the events that these samples raised.
    """

    model: str
    classes: tuple[str, ...]
    normal: str
    epsilon: float
    thresholds: NDArray[np.float64]
    sources: NDArray[np.object_]
    times: NDArray[np.int64]
    values: NDArray[np.float64]
    p_values: NDArray[np.float64]
    sets: NDArray[np.bool_]
    prediction: NDArray[np.intp]
    confidence: NDArray[np.float64]
    credibility: NDArray[np.float64]
    status: NDArray[np.int8]
    evidence: Evidence
    incidents: tuple[IncidentEvent, ...]

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: Any) -> "Answers":
        """The rows given by indices, a mask or a slice, with their incident events."""
        columns = {name: getattr(self, name)[rows] for name in _COLUMNS}
        kept = set(zip(columns["sources"], columns["times"].tolist(), strict=True)) if self.incidents else ()
        return replace(
            self,
            **columns,
            evidence=self.evidence.take(rows),
            incidents=tuple(event for event in self.incidents if (event.source, event.time) in kept),
        )

    def to_bytes(self) -> bytes:
        nested = {"evidence": self.evidence._asdict(), "incidents": list(map(asdict, self.incidents))}
        return pack("answers", vars(self) | nested)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Answers":
        with unpacked("answers", data, format_1.answers) as fields:
            fields["evidence"] = Evidence.checked(fields["evidence"])
            fields["classes"] = tuple(fields["classes"])
            fields["sources"] = np.array(fields["sources"], object)
            fields["incidents"] = tuple(map(IncidentEvent.from_dict, fields["incidents"]))
            columns = [*(fields[name] for name in _COLUMNS), *fields["evidence"]]
            require(len(set(map(len, columns))) == 1, "columns of unequal length")
            return cls(**fields)
