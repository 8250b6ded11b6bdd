"""Scoring samples in time order and learning from their labels, for the service and the backtest alike."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hccp_engine._native.hashing import name_codes, sample_keys
from hccp_engine._native.jit import kernel
from hccp_engine.answers import STATUSES, Answers, missed
from hccp_engine.errors import InputError
from hccp_engine.examples import Examples
from hccp_engine.features.context import SKIP
from hccp_engine.incidents.detector import UNREADABLE, describe, weigh
from hccp_engine.incidents.events import IncidentEvent
from hccp_engine.incidents.explain import explained
from hccp_engine.live.calibration import Guarantee
from hccp_engine.live.learned_state import Knowledge
from hccp_engine.live.neighbours import THINNING
from hccp_engine.live.score import score
from hccp_engine.live.source_state import CHUNK, Names, SourceStates, checked
from hccp_engine.model import Model, as_readings

_NORMAL, _FAULT, _UNCERTAIN, _UNKNOWN, _OFF = range(len(STATUSES))


class Monitor:
    """Gives prediction sets for samples, and learns from their labels.

    Args:
        model: from `train` or `load_model`.
        epsilon: the share of sets that may miss the true class.
        guarantee: whether that holds for each class or over all samples. The paper's method has only
            the second.
    """

    def __init__(self, model: Model, *, epsilon: float = 0.05, guarantee: Guarantee = "per-class") -> None:
        self.model, self.epsilon = model, epsilon
        self.guarantee: Guarantee = guarantee if model.method == "live" else "overall"
        self._knowledge = Knowledge(model, epsilon, self.guarantee)
        self._states = self.new_states()

    @property
    def classes(self) -> tuple[str, ...]:
        """The model's classes, with normal running first, and then those that labels brought."""
        return self._knowledge.classes

    @property
    def calibration_size(self) -> int:
        """|V|: how many labelled samples the p-values rest on."""
        return len(self._knowledge.calibration)

    def find_class(self, name: str) -> str | None:
        """The class with this name in any letter case."""
        return self._knowledge.find_class(name)

    def add_class(self, name: str) -> None:
        self._knowledge.add_class(name)

    def new_states(self) -> SourceStates:
        """Room for a set of sources apart from the monitor's own, to pass to `score`."""
        return SourceStates(self.model)

    def score(
        self, sources: Names, times: ArrayLike, values: ArrayLike, states: SourceStates | None = None
    ) -> Answers:
        """Answer for a batch of samples, each source's in time order. How they are batched changes nothing.

        Args:
            sources: (samples,) names.
            times: (samples,) milliseconds since the Unix epoch.
            values: (samples, sensors) in the order of `model.sensors`, with NaN for a missing reading.
        """
        names, moments, readings = checked(self.model, sources, times, values)
        states = self._states if states is None else states
        events: list[IncidentEvent] = []
        chunks = [slice(start, start + CHUNK) for start in range(0, max(len(names), 1), CHUNK)]
        parts = [self._score_chunk(names[c], moments[c], readings[c], states, events) for c in chunks]
        columns = (
            parts[0]
            if len(parts) == 1
            else {key: np.concatenate([p[key] for p in parts]) for key in parts[0]}
        )
        p_values, thresholds = columns.pop("p_values"), self._knowledge.calibration.thresholds()
        sets, status, confidence, credibility = _conclude(
            p_values, thresholds, columns["alerts"], columns.pop("unknown")
        )
        return Answers(
            model=self.model.id,
            classes=self.classes,
            normal=self.model.normal,
            epsilon=self.epsilon,
            thresholds=thresholds,
            sources=names,
            times=moments,
            values=readings,
            p_values=p_values,
            sets=sets,
            prediction=columns.pop("prediction"),
            confidence=confidence,
            credibility=credibility,
            status=status,
            evidence=columns | {"seen": np.full(len(names), self._knowledge.seen)},
            incidents=tuple(events),
        )

    def learn(self, answers: Answers, labels: Names) -> None:
        """Take in the true class of each sample answered. A name that is not known yet becomes a class."""
        self.apply(self.examples(answers, labels))

    def examples(self, answers: Answers, labels: Names, *, issued: bool = True) -> Examples:
        """What `apply` needs of labelled answers. Answers that were never `issued` only become neighbours."""
        if answers.model != self.model.id:
            raise InputError(f"these answers are of model {answers.model}, and this is model {self.model.id}")
        names, rows, evidence = np.array(labels, object), np.arange(len(answers)), answers.evidence
        if names.shape != rows.shape or not all(isinstance(name, str) for name in set(names)):
            raise InputError("each answer needs one label, which is the name of a class")
        spelling = {name: self.find_class(name) or name for name in set(names)}
        index = {
            name: answers.classes.index(known) if known in answers.classes else -1
            for name, known in spelling.items()
        }
        column = np.fromiter(map(index.__getitem__, names), np.int64, len(names))
        usable = evidence["alerts"] != UNREADABLE
        kept = usable.copy()
        if self.model.method == "live":
            is_new = (column < 0) | (column >= len(self.model.classes))
            kept &= is_new | (self._knowledge.keys(answers.sources, answers.times) % THINNING == 0)
        return Examples(
            model=answers.model,
            sources=answers.sources,
            times=answers.times,
            labels=np.array([spelling[name] for name in names], object),
            missed=missed(answers.sets, column),
            usable=usable,
            scores=np.where((column >= 0) & issued, evidence["scores"][rows, column], np.float32(np.nan)),
            seen=evidence["seen"],
            kept=kept,
            leaves=evidence["leaves"][kept],
            signatures=evidence["signatures"][kept],
        )

    def apply(self, examples: Examples) -> None:
        """Monitors that apply the same examples in the same order give the same answers."""
        self._knowledge.apply(examples)

    def retract(self, examples: Examples) -> None:
        """Take back examples that were applied."""
        self._knowledge.retract(examples)

    def dump_calibration(self) -> bytes:
        """All that labels have taught. Equal states give equal bytes."""
        return self._knowledge.dump()

    def load_calibration(self, data: bytes) -> None:
        knowledge = Knowledge(self.model, self.epsilon, self.guarantee)
        knowledge.load(data)
        self._knowledge = knowledge

    def _score_chunk(
        self,
        sources: NDArray[np.object_],
        times: NDArray[np.int64],
        values: NDArray[np.float64],
        states: SourceStates,
        events: list[IncidentEvent],
    ) -> dict[str, NDArray[Any]]:
        """The columns of the answers and of their evidence. Incident events are added to `events`."""
        model, knowledge, slots = self.model, self._knowledge, states.slots(sources)
        features, steps = states.advance(slots, times, values)
        leaves = model.forest.leaves(features if model.method == "live" else as_readings(values))
        signatures = model.features.signatures(features)
        scored = score(
            knowledge.neighbours, leaves, signatures, len(model.sensors), self.guarantee == "per-class", slots
        )
        _, taus = sample_keys(model.seed, name_codes(sources), times)
        p_values, p_normal = knowledge.calibration.p_values(scored.scores, leaves, taus)
        p_values[steps == SKIP] = 1
        alerts, misfits = weigh(scored, p_normal, steps)
        columns = {
            "p_values": p_values,
            "prediction": (scored.shares if model.method == "live" else p_values).argmax(axis=1),
            "scores": scored.scores,
            "leaves": leaves,
            "signatures": signatures,
            "alerts": alerts,
            "misfits": misfits,
            "faults": knowledge.codes[scored.fault],
        }
        changes, columns["unknown"] = states.watch(slots, times, columns)
        for row, *change in changes.tolist():
            event = describe(sources[row], int(times[row]), change)
            if event.event == "closed":
                why = states.incident_of(event.source)
                event = replace(event, faults=why.faults, sensors=why.sensors, similar=why.similar)
            else:
                event = explained(event, model, knowledge, features[row], leaves[row], scored.shares[row])
            states.record(event)
            events.append(event)
        return columns


@kernel
def _conclude(
    p_values: NDArray[np.float64],
    thresholds: NDArray[np.float64],
    alerts: NDArray[np.int8],
    unknown: NDArray[np.bool_],
) -> tuple[NDArray[np.bool_], NDArray[np.int8], NDArray[np.float64], NDArray[np.float64]]:
    """Each sample's set, status, confidence and credibility."""
    n = len(p_values)
    sets, status = np.empty(p_values.shape, np.bool_), np.empty(n, np.int8)
    confidence, credibility = np.empty(n), np.empty(n)
    for row in range(n):
        size, highest, second = 0, 0.0, 0.0
        for label, p in enumerate(p_values[row]):
            sets[row, label] = p > thresholds[label]
            size += sets[row, label]
            highest, second = max(highest, p), max(second, min(highest, p))
        confidence[row], credibility[row] = 1 - second, highest
        if alerts[row] == UNREADABLE:
            status[row] = _UNCERTAIN
        elif sets[row, 0]:
            status[row] = _NORMAL if size == 1 else _UNCERTAIN
        else:
            status[row] = _UNKNOWN if size == 0 or unknown[row] else _FAULT
    return sets, status, confidence, credibility
