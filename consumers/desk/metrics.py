"""The desk's metrics. Only the member that keeps the board has any but `hccp_desk_active`."""

import heapq
from collections import Counter
from collections.abc import Iterator
from urllib.parse import quote

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from consumers.clock import Clock
from consumers.desk.figures import OPEN_STATES, spot_check_error, urgency
from consumers.desk.incidents import diagnosis
from hccp_bus.desk.board import Board
from hccp_bus.desk.messages import IncidentState, Maintenance, SpotCheck

MOST_NAMED = 100
# An incident stays in the metric for this long from its start, so that one shorter than a scrape is seen.
_BRIEF_MS = 60_000


class DeskMetrics(Collector):
    """Worked out at each scrape from `board`, which is None while another member keeps it."""

    def __init__(self, console_url: str, prefix: str, clock: Clock) -> None:
        self.board: Board | None = None
        self._link, self._clock = f"{console_url.rstrip('/')}/{prefix}/incidents/", clock

    def collect(self) -> Iterator[GaugeMetricFamily]:
        board = self.board
        yield GaugeMetricFamily(
            "hccp_desk_active", "1 in the member that keeps the board.", board is not None
        )
        if board is not None:
            yield from self._incidents(board)
            yield from _spot_checks(board)

    def _incidents(self, board: Board) -> Iterator[GaugeMetricFamily]:
        incidents = list(board.open.values())
        tally = Counter[tuple[str, str]]((each.kind, each.state) for each in incidents)
        counts = GaugeMetricFamily("hccp_desk_incidents", "Open incidents.", labels=["kind", "state"])
        for kind in ("process", "sensor"):
            for state in OPEN_STATES:
                counts.add_metric([kind, state], tally[kind, state])
        yield counts
        meaning = "Open incidents of the plant, by likeliest fault or `unknown`."
        faults = GaugeMetricFamily("hccp_desk_faults", meaning, labels=["fault"])
        likely = Counter(diagnosis(each) for each in incidents if each.kind == "process")
        for name in {"unknown", *likely}:
            faults.add_metric([name], likely[name])
        yield faults
        lately = self._clock.now() * 1000 - _BRIEF_MS
        plans = board.all(Maintenance)
        incidents += [
            each for each in board.all(IncidentState) if each.raised > lately and _unseen(each, plans)
        ]
        named = GaugeMetricFamily(
            "hccp_incident_raised_seconds",
            f"When each of the {MOST_NAMED} most urgent open incidents was raised, since 1970.",
            labels=["incident", "source", "kind", "fault", "state", "link"],
        )
        for each in heapq.nsmallest(MOST_NAMED, incidents, urgency):
            link = self._link + quote(each.incident, safe="")
            labels = [each.incident, each.source, each.kind, diagnosis(each), each.state, link]
            named.add_metric(labels, each.raised / 1000)
        yield named


def _unseen(incident: IncidentState, plans: list[Maintenance]) -> bool:
    """Whether it came and went, and would have paged."""
    if incident.ending != "recovered" or incident.acknowledged_by or incident.shelved_until:
        return False
    return not any(plan.holds(incident.source, incident.raised) for plan in plans)


def _spot_checks(board: Board) -> Iterator[GaugeMetricFamily]:
    tally = Counter[str](check.state for check in board.all(SpotCheck))
    counts = GaugeMetricFamily("hccp_spot_checks", "Spot checks on the board.", labels=["state"])
    for state in ("asked", "answered", "skipped"):
        counts.add_metric([state], tally[state])
    yield counts
    rates = GaugeMetricFamily(
        "hccp_spot_check_error_rate",
        "The error rate by spot checks, with its 95% interval.",
        labels=["bound"],
    )
    if found := spot_check_error(board):
        for bound, rate in (("estimate", found.rate), ("low", found.low), ("high", found.high)):
            rates.add_metric([bound], rate)
    yield rates
