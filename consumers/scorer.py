"""From a partition's waiting records to alarms, incidents and rejections."""

import numpy as np

from consumers.clock import Clock
from consumers.ops.metrics import Metrics
from consumers.ownership import Owned
from consumers.state.ledger import MAX_SOURCES
from consumers.state.replica import Replica
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import Claimed, Horizon
from hccp_bus.codecs import codec
from hccp_bus.codecs.alarms import encode_alarms
from hccp_bus.codecs.samples import SampleDecoder, Samples
from hccp_bus.columns import Records
from hccp_bus.errors import Unreadable
from hccp_bus.settings import Format
from hccp_bus.topics import ALARMS, INCIDENTS, SENSORS
from hccp_engine.answers import Answers

_TOO_MANY = f"the group already has {MAX_SOURCES} sources, which is the limit"


class Scorer:
    """Decodes, admits, scores and writes."""

    def __init__(self, replica: Replica, format: Format, metrics: Metrics, clock: Clock) -> None:
        self._replica, self._format, self._metrics, self._clock = replica, format, metrics, clock
        self._decoder = SampleDecoder(replica.sensors, format)

    def score(self, outbox: StateOutbox, owned: Owned, most: int, position: int) -> int:
        """Take waiting records up to the first whose source isn't at home here yet. Returns how many."""
        records = owned.feed.waiting[:most]
        samples = self._decoder.decode(records)
        count = self._meet(outbox, owned, records, samples)
        owned.feed.take(count)
        for row, why in samples.rejected:
            if row < count:
                outbox.reject(SENSORS, records[row], why)
        refused = self._admit(outbox, owned, records[:count], samples)
        is_whole = count == len(records) and not refused
        chosen = slice(None) if is_whole else np.delete(np.flatnonzero(samples.rows < count), refused)
        if len(rows := samples.rows[chosen]):
            answers = owned.shard.score(
                samples.sources[chosen], samples.times[chosen], samples.values[chosen]
            )
            self._write(outbox, owned, records[rows], answers, position)
        return count

    def _meet(self, outbox: StateOutbox, owned: Owned, records: Records, samples: Samples) -> int:
        """Start the sources that the ledger gives to this partition, and claim the other new ones.

        Returns the place of the first record that must wait.
        """
        shard, ledger, sources = owned.shard, self._replica.ledger, samples.sources.tolist()
        count, owned.feed.waits_for = len(records), ""
        if shard.tracks.keys() >= set(sources):
            return count
        first_rows = dict(zip(sources[::-1], samples.rows[::-1].tolist(), strict=True))
        claims: dict[str, int] = {}
        for source, row in sorted(first_rows.items(), key=lambda item: item[1]):
            if source in shard.tracks:
                continue
            if not owned.knows_homes:
                return int(row)
            home = ledger.homes.get(source)
            if home == shard.number:
                shard.start(source)
            elif home is not None or len(ledger.homes) + len(claims) < MAX_SOURCES:
                if row < count and home is not None:
                    owned.feed.waits_for = f"partition {home} has yet to hand over the source {source!r}"
                count = min(count, row)
                if shard.number not in ledger.claims.get(source, ()):
                    claims[source] = records[row].timestamp
        outbox.share_all(claims.items(), lambda items: Claimed(shard.number, dict(items)))
        return count

    def _admit(self, outbox: StateOutbox, owned: Owned, records: Records, samples: Samples) -> list[int]:
        """The indices of the samples that are rejected."""
        count = int(np.searchsorted(samples.rows, len(records)))
        admission = owned.shard.admit(samples.sources[:count].tolist(), samples.times[:count].tolist())
        for index, why in admission.refused:
            outbox.reject(SENSORS, records[int(samples.rows[index])], why or Unreadable("limit", _TOO_MANY))
        owned.joiner.tidier.unbridge(outbox, admission.out_of_order)
        # A first sample from the future must not make labels for the present look too old.
        now, known = self._clock.now() * 1000, self._replica.ledger.oldest
        oldest = [(name, time) for name, time in admission.oldest.items() if time <= now or name in known]
        outbox.share_all(oldest, lambda items: Horizon(dict(items)), awaited=False)
        return [index for index, _ in admission.refused]

    def _write(
        self, outbox: StateOutbox, owned: Owned, records: Records, answers: Answers, position: int
    ) -> None:
        alarms = encode_alarms(answers, self._replica.sensors, position, self._format)
        outbox.send_many(ALARMS, answers.sources.tolist(), alarms)
        for event in answers.incidents:
            outbox.send(
                INCIDENTS, key=event.source.encode(), value=codec.encode_incident(event, self._format)
            )
        owned.shard.write_answers(outbox, answers.issued(), records.offsets, position)
        sent = records.timestamps / 1000

        def count() -> None:
            self._metrics.count_answers(answers)
            self._metrics.latency.observe(np.maximum(self._clock.now() - sent, 0))

        outbox.afterwards.append(count)
