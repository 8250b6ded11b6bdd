"""Scoring samples in time order and learning from their labels, for the service and the backtest alike."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hccp_engine._native.hashing import name_codes, sample_keys
from hccp_engine._native.jit import kernel
from hccp_engine.answers import FAULT, NORMAL, OFF, UNCERTAIN, UNKNOWN, Answers, Issued, missed
from hccp_engine.errors import InputError
from hccp_engine.evidence import QUIET, Evidence
from hccp_engine.examples import Examples
from hccp_engine.features import clock
from hccp_engine.features.pipeline import Computed
from hccp_engine.incidents.budget import LEVELS
from hccp_engine.incidents.detector import OPENING, describe
from hccp_engine.incidents.events import IncidentEvent
from hccp_engine.incidents.explain import explained, with_defects
from hccp_engine.incidents.signs import mark_sensors, read_signs, roles
from hccp_engine.io.frames import as_names
from hccp_engine.io.numbered import numbered
from hccp_engine.live.calibration import Guarantee
from hccp_engine.live.learned_state import LearnedState
from hccp_engine.live.score import Scored, nonconformity, weigh
from hccp_engine.live.source_state import CHUNK, Names, SourceStates, checked
from hccp_engine.live.steering import is_pinned
from hccp_engine.methods import METHODS
from hccp_engine.model import Model
from hccp_engine.names import check_class_name
from hccp_engine.proximity.forest import Leaves


class _Scores(NamedTuple):
    """What scoring makes of some rows, before the thresholds."""

    p_values: NDArray[np.float64]
    prediction: NDArray[np.intp]
    steps: clock.Steps
    unknown: NDArray[np.bool_]


class Monitor:
    """Gives prediction sets for samples, and learns from their labels.

    Args:
        model: from `train` or `load_model`.
        epsilon: the share of sets that may miss the true class.
        guarantee: whether that holds for each class or over all samples. The paper's method has only
            the second.
        false_incidents: how many a source may have a day. By default, the model's own level.
    """

    def __init__(
        self,
        model: Model,
        *,
        epsilon: float = 0.05,
        guarantee: Guarantee = "per-class",
        false_incidents: float | None = None,
    ) -> None:
        if false_incidents is not None and not 0 < false_incidents < np.inf:
            raise InputError(f"false_incidents must be a number a day above 0, not {false_incidents}")
        self.model, self.epsilon, self.false_incidents = model, epsilon, false_incidents
        self._method = METHODS[model.method]
        self.guarantee = self._method.guarantee(guarantee)
        self._learned = LearnedState(model, epsilon, self.guarantee)
        self._states = self.new_states()

    @property
    def classes(self) -> tuple[str, ...]:
        """The model's classes, with normal running first, and then those that labels brought."""
        return self._learned.classes.names

    @property
    def calibration_size(self) -> int:
        """|V|: how many labelled samples the p-values rest on."""
        return len(self._learned.calibration)

    def staleness(self) -> dict[str, float]:
        """How far each source has moved away from the model. From 1 on, the model is stale for it."""
        return dict(zip(self._states.names, self._states.staleness().tolist(), strict=True))

    def find_class(self, name: str) -> str | None:
        """The class with this name, in any spelling."""
        return self._learned.classes.find(name)

    def add_class(self, name: str) -> None:
        self._learned.add_class(name)

    def rename_class(self, old: str, new: str | None) -> None:
        """Respell a class that labels brought, merge it into a known one, or with None forget it."""
        self._learned.rename_class(old, new)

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
        scores, evidence = (_joined(column) for column in zip(*parts, strict=True))
        thresholds = self._learned.calibration.thresholds()
        sets, status, confidence, credibility = _conclude(
            scores.p_values, thresholds, scores.steps, scores.unknown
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
            p_values=scores.p_values,
            sets=sets,
            prediction=scores.prediction,
            confidence=confidence,
            credibility=credibility,
            status=status,
            evidence=evidence,
            incidents=tuple(events),
        )

    def learn(self, answers: Issued, labels: Names, *, spot_check: bool = False) -> None:
        """Take in the true class of each sample answered that has one. A new name becomes a class.

        `spot_check` says that these samples were drawn at random, whatever their answers.
        """
        names = as_names(labels, "labels")
        if len(names) != len(answers):
            raise InputError(f"there are {len(answers):,} answers, but {len(names):,} labels")
        distinct = set(names.tolist())
        for name in distinct - {None}:
            if not self.find_class(name):
                check_class_name(name)
        if None in distinct:
            answers, names = answers.take(labelled := names.astype(bool)), names[labelled]
        self.apply(self.examples(answers, names, spot_checks=spot_check))

    def examples(
        self, answers: Issued, labels: Names, *, issued: bool = True, spot_checks: ArrayLike = False
    ) -> Examples:
        """What `apply` needs of labelled answers. Answers that were never `issued` only become neighbours."""
        if answers.model != self.model.id:
            raise InputError(f"these answers are of model {answers.model}, and this is model {self.model.id}")
        names, rows, evidence = np.asarray(labels, object), np.arange(len(answers)), answers.evidence
        distinct, numbers = numbered(names.ravel())
        if names.shape != rows.shape or not all(isinstance(name, str) for name in distinct):
            raise InputError("each answer needs one label, which is the name of a class")
        spelt = [self.find_class(name) or name for name in distinct]
        columns = [answers.classes.index(name) if name in answers.classes else -1 for name in spelt]
        column, p = np.array(columns, np.int64)[numbers], self.model.parameters
        is_tick = evidence.signs["role"] <= QUIET
        doubted = np.maximum(evidence.signs["doubt"], evidence.signs["alarm"]) > p.calm
        is_new = (column < 0) | (column >= len(self.model.classes))
        chosen = is_new | evidence.picked & (doubted | (column > 0))
        kept = evidence.candidates & self._method.needs_leaves(chosen)
        pinned = np.broadcast_to(is_pinned(p, answers.epsilon, answers.thresholds), answers.sets.shape)
        return Examples(
            model=answers.model,
            sources=answers.sources,
            times=answers.times,
            labels=np.array(spelt, object)[numbers],
            missed=missed(answers.sets, column),
            usable=evidence.usable,
            scores=np.where((column >= 0) & issued, evidence.scores[rows, column], np.float32(np.nan)),
            pinned=pinned[rows, column],
            spot_checks=np.full(len(rows), spot_checks, np.bool_),
            doubted=doubted,
            levels=np.where(is_tick & issued, evidence.levels, np.int8(-1)),
            leads=evidence.leads,
            kept=kept,
            leaves=evidence.leaves[kept[evidence.candidates]],
            signatures=evidence.signatures[kept[evidence.candidates]],
        )

    def apply(self, examples: Examples) -> None:
        """Monitors that apply the same examples in the same order give the same answers."""
        self._learned.apply(examples)

    def retract(self, examples: Examples) -> None:
        """Take back examples that were applied."""
        self._learned.retract(examples)

    def dump_calibration(self) -> bytes:
        """All that labels have taught. Equal states give equal bytes."""
        return self._learned.dump()

    def load_calibration(self, data: bytes) -> None:
        learned = LearnedState(self.model, self.epsilon, self.guarantee)
        learned.load(data)
        self._learned = learned

    def _score_chunk(
        self,
        sources: NDArray[np.object_],
        times: NDArray[np.int64],
        values: NDArray[np.float64],
        states: SourceStates,
        events: list[IncidentEvent],
    ) -> tuple[_Scores, Evidence]:
        """Features, leaves, shares, p-values and incidents, whose events are added to `events`."""
        model, learned, slots = self.model, self._learned, states.slots(sources)
        p, computed = model.parameters, states.advance(slots, times, values)
        features, admitted, marks = computed
        by_source = slots.argsort(kind="stable")
        leaves = model.forest.leaves(self._method.inputs(features, values), by_source)
        signatures, recent = model.features.signatures(features), model.features.recent_columns.size
        profiles = learned.neighbours.profiles()
        usual = profiles[0][0], profiles[1][0]
        confirmed = learned.confirmed.likeness(sources, leaves, signatures, usual, recent)
        closeness = learned.neighbours.closeness(leaves, by_source)
        scored = weigh(p, closeness, profiles, signatures, recent, confirmed, len(model.classes))
        scores = nonconformity(p.record, scored.shares, self.guarantee == "per-class")
        keys, taus = sample_keys(model.seed, name_codes(sources), states.ages(slots, times))
        p_values = learned.calibration.p_values(scores, leaves, taus)
        prediction = self._method.best_guess(scored.shares, p_values)
        level, parts = learned.budget.level(self.false_incidents), roles(admitted.steps, admitted.lies, marks)
        signs = read_signs(p, LEVELS[level], scored, learned.codes, parts)
        signs["broken"] = admitted.broken
        mark_sensors(features, *model.features.watched, signs)
        changes, unknown = states.watch(slots, times, signs)
        usable, leads = (
            _rule_on_unscored(admitted.steps, p_values, prediction),
            np.zeros(len(times), np.int32),
        )
        for change in changes:
            row = change["row"]
            events.append(
                self._explain(
                    describe(sources[row], int(times[row]), change), row, computed, leaves, scored, states
                )
            )
            states.record(events[-1])
            if change["event"] == OPENING and not change["of_sensor"]:
                leads[row] = min(change["lead"], np.iinfo(np.int32).max)
        picked, levels = keys % p.thinning == 0, np.full(len(times), level, np.int8)
        # A class that labels bring has few samples, so it also takes all of those that are like no other.
        is_telling = (picked | signs["unfamiliar"]) & (signs["role"] <= QUIET)
        candidates = usable & self._method.needs_leaves(is_telling)
        evidence = Evidence(
            scores,
            candidates,
            usable,
            picked,
            signs,
            levels,
            leads,
            leaves[candidates],
            signatures[candidates],
        )
        return _Scores(p_values, prediction, admitted.steps, unknown), evidence

    def _explain(
        self,
        event: IncidentEvent,
        row: int,
        computed: Computed,
        leaves: Leaves,
        scored: Scored,
        states: SourceStates,
    ) -> IncidentEvent:
        if event.event == "closed":
            why = states.incident_of(event.source, event.kind) or event
            return replace(event, faults=why.faults, sensors=why.sensors, similar=why.similar)
        if event.kind == "sensor":
            return with_defects(event, self.model, computed.admitted.defects[row])
        return explained(
            event, self.model, self._learned, computed.features[row], leaves[row], scored.shares[row]
        )


def _joined(parts: tuple[Any, ...]) -> Any:
    """Named tuples of columns, one after another."""
    return parts[0] if len(parts) == 1 else type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


@kernel
def _rule_on_unscored(
    steps: clock.Steps, p_values: NDArray[np.float64], prediction: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """A stopped source has no fault, and a starting or unreadable one may have any. Returns the others."""
    usable = np.ones(len(steps), np.bool_)
    for row, step in enumerate(steps):
        if step in (clock.STARTING, clock.SKIP, clock.OFF):
            p_values[row] = step != clock.OFF
            p_values[row, 0], prediction[row], usable[row] = 1, 0, False
    return usable


@kernel
def _conclude(
    p_values: NDArray[np.float64],
    thresholds: NDArray[np.float64],
    steps: clock.Steps,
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
        if steps[row] == clock.OFF:
            status[row] = OFF
        elif steps[row] in (clock.SKIP, clock.STARTING):
            status[row] = UNCERTAIN
        elif sets[row, 0]:
            status[row] = NORMAL if size == 1 else UNCERTAIN
        else:
            status[row] = UNKNOWN if size == 0 or unknown[row] else FAULT
    return sets, status, confidence, credibility
