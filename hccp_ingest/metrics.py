"""Every metric that `hccp ingest` exposes.

Counters move only after their transaction has committed, and only in the instance that made it, so they add
up over instances. No source's or tag's name appears; the log has those.
"""

from collections import Counter as Tally
from collections.abc import Iterable

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, disable_created_metrics

from hccp_ingest.mapping import Plan
from hccp_ingest.share import Share

OUTCOMES = ("matched", "unmatched", "no_birth", "over_limit")
_REJECTIONS = ("oversized", "malformed", "invalid", "sensors")


class Metrics:
    def __init__(self, plan: Plan) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        def counter(name: str, meaning: str, label: str = "", values: Iterable[str] = ()) -> Counter:
            made = Counter(f"hccp_ingest_{name}", meaning, [label] if label else [], registry=self.registry)
            for value in values:
                made.labels(value)
            return made

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"hccp_ingest_{name}", meaning, labels, registry=self.registry)

        self._plan, prefixes = plan, [route.prefix for route in plan.routes]
        self.records = counter("records", "Records read from the plant's topics.")
        self.rejected = counter(
            "rejected", "Records of which all or a part could not be used.", "reason", _REJECTIONS
        )
        self.skipped = counter("skipped_records", "Records that retention deleted before they were read.")
        self._readings = counter("readings", "Readings, by whether they found a sensor.", "outcome", OUTCOMES)
        self._late = counter("late_readings", "Matched readings that came after their sample was made.")
        self._conflicts = counter("conflicting_readings", "Readings unlike another of their sensor and time.")
        self.samples = counter("samples", "Samples written.", "prefix", prefixes)
        self.silences = counter("silences", "Times that a source went silent.", "prefix", prefixes)
        self.restarts = counter("restarts", "Times that the instance started afresh after a failure.")
        self.unmatched_tags = gauge(
            "unmatched_tags", "Different tags seen since the start that are no sensor."
        )
        self.ready = gauge("ready", "1 while /readyz says so.")
        self.lag = gauge("lag_records", "Records of this instance's partitions that it has yet to read.")
        self._behind = gauge("behind_seconds", "How long ago the latest records that are in samples arrived.")
        self._sources = gauge("sources", "This instance's sources.", "prefix", "state")
        self._lacking = gauge(
            "missing_sensors", "Sources whose samples lack a sensor.", "prefix", "sensor", "reason"
        )

    def count(self, readings: Tally[str]) -> None:
        self._late.inc(readings["late"])
        self._conflicts.inc(readings["conflict"])
        for outcome in OUTCOMES:
            self._readings.labels(outcome).inc(readings[outcome])

    def survey(self, shares: list[Share], now: float) -> None:
        marks = [share.watermark.value for share in shares if share.watermark.value > 0]
        self._behind.set(max(now - min(marks) / 1000, 0) if marks else 0)
        self._lacking.clear()
        for index, route in enumerate(self._plan.routes):
            states, lacking = Tally[str](), Tally[tuple[int, str]]()
            for share in shares:
                silent = share.windows[index].silent(share.watermark.value)
                states.update(silent=int(silent.sum()), heard=int((~silent).sum()))
                for reason, counts in share.windows[index].lacking(share.watermark.value).items():
                    lacking.update({(j, reason): int(counts[j]) for j in np.flatnonzero(counts).tolist()})
            for state in ("heard", "silent"):
                self._sources.labels(route.prefix, state).set(states[state])
            for (j, reason), count in lacking.items():
                self._lacking.labels(route.prefix, route.sensors[j], reason).set(count)
