"""From a partition's waiting records to alarms, incidents and rejections."""

import time
from typing import Any

import numpy as np

from consumers.ops.metrics import Metrics
from consumers.state.partition import Shard
from consumers.state.replicated import MAX_SOURCES, Shared
from consumers.state.source_index import Track, new_serial
from consumers.storage.outbox import StateOutbox
from consumers.storage.records import Claimed, Horizon
from consumers.transport.group import Feed
from hccp_bus.codecs import codec
from hccp_bus.codecs.batches import SampleDecoder, Samples, encode_alarms
from hccp_bus.errors import Unreadable
from hccp_bus.settings import Format
from hccp_bus.topics import ALARMS, INCIDENTS, SENSORS


class Scorer:
    def __init__(self, shared: Shared, format: Format, metrics: Metrics) -> None:
        self._shared, self._format, self._metrics = shared, format, metrics
        self._decoder = SampleDecoder(shared.sensors, format)

    def score(
        self, outbox: StateOutbox, shard: Shard, feed: Feed, most: int, position: int, settled: bool
    ) -> None:
        """Take waiting records up to the first whose source isn't at home in this partition yet.

        `settled` says that the ledger shows all that this member has written.
        """
        records = feed.waiting[:most]
        samples = self._decoder.decode(records)
        sources, rows = samples.sources.tolist(), samples.rows.tolist()
        count = len(records)
        if not shard.tracks.keys() >= set(sources):
            count = self._meet(
                outbox, shard, records, dict(zip(sources[::-1], rows[::-1], strict=True)), settled
            )
        feed.take(count)
        for row, why in samples.rejected:
            if row < count:
                outbox.reject(SENSORS, records[row], why)
        if admitted := self._admit(outbox, shard, records[:count], samples):
            self._answer(
                outbox, shard, [records[rows[index]] for index in admitted], samples, admitted, position
            )

    def _meet(
        self, outbox: StateOutbox, shard: Shard, records: list[Any], first_rows: dict[str, int], settled: bool
    ) -> int:
        """Start the sources that the ledger gives to this partition, and claim the other new ones."""
        ledger = self._shared.ledger
        count = len(records)
        claims: dict[str, int] = {}
        for source, row in sorted(first_rows.items(), key=lambda item: item[1]):
            if source in shard.tracks:
                continue
            if not settled:
                return row
            home = ledger.homes.get(source)
            if home == shard.number:
                shard.tracks[source] = Track(new_serial())
            elif home is not None or len(ledger.homes) + len(claims) < MAX_SOURCES:
                count = min(count, row)
                if shard.number not in ledger.claims.get(source, ()):
                    claims[source] = records[row].timestamp
        if claims:
            outbox.share(Claimed(shard.number, claims))
        return count

    def _admit(self, outbox: StateOutbox, shard: Shard, records: list[Any], samples: Samples) -> list[int]:
        """The indices of the samples to score. The others are rejected."""
        admitted, oldest, tracks = [], {}, shard.tracks
        rows = samples.rows[samples.rows < len(records)].tolist()
        columns = zip(rows, samples.sources.tolist(), samples.times.tolist(), strict=False)
        for index, (row, source, moment) in enumerate(columns):
            track = tracks.get(source)
            if track is None:
                why = Unreadable("limit", f"the group already has {MAX_SOURCES} sources, which is the limit")
                outbox.reject(SENSORS, records[row], why)
            elif refusal := track.admit(moment):
                outbox.reject(SENSORS, records[row], refusal)
            else:
                admitted.append(index)
                if moment == track.oldest:
                    oldest[source] = moment
        # A first sample from the future must not make labels for the present look too old.
        now = time.time() * 1000
        known = self._shared.ledger.oldest
        if oldest := {name: moment for name, moment in oldest.items() if moment <= now or name in known}:
            outbox.share(Horizon(oldest), awaited=False)
        return admitted

    def _answer(
        self,
        outbox: StateOutbox,
        shard: Shard,
        records: list[Any],
        samples: Samples,
        admitted: list[int],
        position: int,
    ) -> None:
        chosen = slice(None) if len(admitted) == len(samples) else admitted
        sources = samples.sources[chosen].tolist()
        answers = self._shared.monitor.score(
            sources, samples.times[chosen], samples.values[chosen], states=shard.states
        )
        alarms = encode_alarms(answers, self._shared.sensors, position, self._format)
        outbox.send_many(ALARMS, zip(sources, alarms, strict=True))
        for event in answers.incidents:
            outbox.send(
                INCIDENTS, key=event.source.encode(), value=codec.encode_incident(event, self._format)
            )
        shard.write_answers(outbox, answers, [record.offset for record in records], position)
        sent = np.array([record.timestamp for record in records]) / 1000

        def count() -> None:
            self._metrics.count_answers(answers)
            self._metrics.latency.observe(np.maximum(time.time() - sent, 0))

        outbox.afterwards.append(count)
