"""Every metric that a member exposes.

Counters and histograms move only after the transaction that they describe has committed, and only in the
member that made it, so they add up over members. Label values come from fixed lists or are class names,
whose number is limited. No source's name appears.
"""

from collections import Counter as Tally
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, disable_created_metrics
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from hccp_bus.messages import REASONS
from hccp_engine.answers import OFF, STATUSES, Answers
from hccp_engine.incidents.events import IncidentEvent

ROLLING_WINDOW = 2_000
INPUTS = ("sensors", "labels")
_REPLACEABLE = (*INPUTS, "journal", "calibration")

_MINUTE, _HOUR, _DAY = 60, 3_600, 86_400
_SET_SIZES = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128)
_LATENCIES = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, _MINUTE, 5 * _MINUTE, _HOUR)
_DELAYS = (0.25, 1, 5, 15, _MINUTE, 5 * _MINUTE, 15 * _MINUTE, _HOUR, 4 * _HOUR, _DAY, 7 * _DAY, 30 * _DAY)


class ArrayHistogram(Collector):
    """A histogram that observes a whole array at once."""

    def __init__(self, name: str, meaning: str, bounds: Sequence[float], registry: CollectorRegistry) -> None:
        self._name, self._meaning = name, meaning
        self._bounds = np.array([*bounds, np.inf])
        self._seen = np.zeros(len(self._bounds), np.int64), 0.0
        registry.register(self)

    def observe(self, values: ArrayLike) -> None:
        counts, total = self._seen
        added = np.bincount(np.searchsorted(self._bounds, values), minlength=len(counts))
        self._seen = (
            counts + added,
            total + float(np.asarray(values).sum()),
        )  # one assignment: a scrape sees both

    def collect(self) -> Iterator[HistogramMetricFamily]:
        counts, total = self._seen
        bounds = [*map(str, self._bounds[:-1].tolist()), "+Inf"]
        buckets = list(zip(bounds, counts.cumsum().tolist(), strict=True))
        yield HistogramMetricFamily(self._name, self._meaning, buckets=buckets, sum_value=total)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"hccp_{name}_total", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"hccp_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, bounds: Sequence[float]) -> ArrayHistogram:
            return ArrayHistogram(f"hccp_{name}", meaning, bounds, registry)

        # The promise. A correction counts as a retraction and a new label.
        self.epsilon = gauge("epsilon", "The error rate promised.")
        self.labelled = counter("labelled", "Samples that got a label, by that label.", "class")
        self.errors = counter("errors", "Labelled samples whose set, as issued, lacked the label.", "class")
        self.retracted = counter("retracted", "Labelled samples whose label was taken back.", "class")
        self.retracted_errors = counter("retracted_errors", "Errors whose label was taken back.", "class")
        self.rolling_labelled = gauge(
            "rolling_labelled", f"Size of this member's window of labelled samples, up to {ROLLING_WINDOW}."
        )
        self.rolling_errors = gauge("rolling_errors", "Errors in that window.")
        self.rolling_error_rate = gauge("rolling_error_rate", "Share of errors in that window; NaN if empty.")
        self.labelled_share = gauge("labelled_share", "Samples labelled over samples scored, by this member.")
        self.label_delay = histogram("label_delay_seconds", "From a sample's alarm to its label.", _DELAYS)
        self.calibration_size = gauge("calibration_size", "|V|. The same in members with the same model.")
        self.calibration_position = gauge("calibration_position", "Next offset in the calibration log.")

        # The plant.
        self.samples = counter("samples", "Samples scored, by the alarm's status.", "status")
        self.sets = counter("sets", "Sets with one class, several or none.", "kind")
        self.set_size = histogram("set_size", "Classes in a set, of sources that are not off.", _SET_SIZES)
        self.predictions = counter("predictions", "Samples by their best single class.", "class")
        self.missing_readings = counter("missing_readings", "Readings absent from scored samples.")
        self.incident_events = counter("incident_events", "Incidents opened, updated and closed.", "event")
        self.open_incidents = gauge("open_incidents", "Incidents open on this member's sources.")
        self.unknown_incidents = gauge("unknown_incidents", "Open incidents that match no known fault.")
        self.likely_faults = gauge("likely_faults", "Other open incidents, by likeliest fault.", "class")
        self.sources = gauge("sources", "Sources that this member scores.")
        self.staleness = gauge("staleness", "How far the most drifted source is from the model; 1 is stale.")
        self.stale_sources = gauge("stale_sources", "Sources that have long been like no known class.")

        # The service.
        self.info = gauge("member_info", "Always 1.", "model", "method", "guarantee")
        self.ready = gauge("ready", "1 while the member is in its group, restored, and not stalled.")
        self.mismatch = gauge("mismatch", "1 while another member has a different model or settings.")
        self.partitions = gauge("partitions", "Partitions of the sensors topic that this member owns.")
        self.lag = gauge("lag", "Records waiting in this member's partitions.", "topic")
        self.latency = histogram("latency_seconds", "From a sample's Kafka timestamp to commit.", _LATENCIES)
        self.labels = counter("labels", "Label messages accepted.")
        self.label_backlog = gauge("label_backlog", "Sources whose labels are still being joined to samples.")
        self.rejected = counter("rejected", "Records sent to the rejected topic.", "topic", "reason")
        self.skipped = counter("skipped", "Offsets that retention deleted before they were read.", "topic")
        self.replaced = counter("replaced", "Times that a topic was found to have been made anew.", "topic")
        self.stalled = gauge("stalled_seconds", "The longest that records have waited with no progress.")
        self.batch_limit = gauge("batch_limit", "The most samples that the next transaction may hold.")
        self.label_ranges = gauge("label_ranges", "Separate label ranges in the ledger.")
        self.expired_labels = counter("expired_labels", "Label ranges dropped: their source never sent.")
        self.keeps_episodes = gauge("keeps_episodes", "1 if this member can write to the episodes topic.")
        self.rebalances = counter("rebalances", "Assignments that this member has received.")
        self.reconnects = counter("reconnects", "Times that a Kafka failure made this member start afresh.")

        self._window: deque[bool] = deque(maxlen=ROLLING_WINDOW)
        self._scored = self._labelled = 0
        self._classes: set[str] = set()
        self.watchers: list[Callable[[Answers], None]] = []  # told of answers once they are committed
        self._start_at_zero()

    def _start_at_zero(self) -> None:
        """Prometheus can't see the first increase of a series that appears with it."""
        self.rolling_error_rate.set(np.nan)
        for status in STATUSES:
            self.samples.labels(status)
        for kind in ("empty", "single", "multiple"):
            self.sets.labels(kind)
        for event in ("opened", "updated", "closed"):
            self.incident_events.labels(event)
        for topic in INPUTS:
            self.lag.labels(topic)
            for reason in REASONS:
                self.rejected.labels(topic, reason)
        for topic in (*INPUTS, "journal"):
            self.skipped.labels(topic)
        for topic in _REPLACEABLE:
            self.replaced.labels(topic)

    def add_classes(self, names: Iterable[str]) -> None:
        counters = self.labelled, self.errors, self.retracted, self.retracted_errors, self.predictions
        for name in set(names) - self._classes:
            self._classes.add(name)
            for metric in (*counters, self.likely_faults):
                metric.labels(name)

    def count_answers(self, answers: Answers) -> None:
        running = answers.status != OFF
        sizes = answers.sets[running].sum(axis=1)
        self.set_size.observe(sizes)
        _count(self.sets, ("empty", "single", "multiple"), np.minimum(sizes, 2))
        _count(self.samples, STATUSES, answers.status)
        _count(self.predictions, answers.classes, answers.prediction[running])
        self.missing_readings.inc(int(np.isnan(answers.values).sum()))
        for incident in answers.incidents:
            self.incident_events.labels(incident.event).inc()
        self._scored += len(answers)
        self.labelled_share.set(self._labelled / self._scored)
        for watcher in self.watchers:
            watcher(answers)

    def count_labelled(self, labels: Sequence[str], missed: Sequence[bool], delay: float) -> None:
        self._count_errors(self.labelled, self.errors, labels, missed)
        self.label_delay.observe(np.full(len(labels), delay))
        self._window.extend(missed)
        errors = self._window.count(True)
        self.rolling_labelled.set(len(self._window))
        self.rolling_errors.set(errors)
        self.rolling_error_rate.set(errors / len(self._window))
        self._labelled += len(labels)
        self.labelled_share.set(self._labelled / max(self._scored, self._labelled))

    def count_retracted(self, labels: Sequence[str], missed: Sequence[bool]) -> None:
        self._count_errors(self.retracted, self.retracted_errors, labels, missed)

    def show_incidents(self, incidents: Sequence[IncidentEvent]) -> None:
        self.open_incidents.set(len(incidents))
        incidents = [incident for incident in incidents if incident.kind == "process"]
        self.unknown_incidents.set(sum(incident.unknown for incident in incidents))
        likely = Tally(each.faults[0].name for each in incidents if each.faults and not each.unknown)
        self.add_classes(likely)
        for name in self._classes:
            self.likely_faults.labels(name).set(likely[name])

    def release(self) -> None:
        """The member owns nothing now, so another's gauges must not be added to stale ones. Its lag stays."""
        self.show_incidents([])
        for gauge in (self.partitions, self.sources, self.label_backlog, self.staleness, self.stale_sources):
            gauge.set(0)

    def _count_errors(
        self, samples: Counter, errors: Counter, labels: Sequence[str], missed: Sequence[bool]
    ) -> None:
        self.add_classes(labels)
        for (name, miss), count in Tally(zip(labels, missed, strict=True)).items():
            samples.labels(name).inc(count)
            errors.labels(name).inc(count * miss)


def _count(counter: Counter, names: Sequence[str], indices: NDArray[np.integer]) -> None:
    for name, count in zip(names, np.bincount(indices).tolist(), strict=False):
        if count:
            counter.labels(name).inc(count)
