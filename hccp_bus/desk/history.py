"""Finding one source's past in the sensors and alarms topics, which Kafka indexes by offset alone."""

import statistics
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

from kafka import TopicPartition
from kafka.partitioner import murmur2

from hccp_bus.codecs import codec
from hccp_bus.errors import Unreadable
from hccp_bus.messages import Alarm, Identity, Incident
from hccp_bus.reader import Cursor
from hccp_bus.settings import Settings
from hccp_bus.topics import ALARMS, TopicSpec

# All in offsets of one partition.
_READ_WHOLE = 100_000
_MOST_READ = 600_000
_MARGIN = 5_000

_SAMPLED_PLACES = 100
_ENOUGH_ABNORMAL, _ENOUGH_ALARMS = 16, 500
_STRAY_GAP = 1_000  # times the usual one
_SKEW_MS = 60_000


def is_abnormal(alarm: Alarm) -> bool:
    """Whether normal running, the first class, is ruled out or at least not the best guess."""
    if alarm.status == "uncertain":
        return alarm.prediction != next(iter(alarm.p_values), None)
    return alarm.status in ("fault", "unknown")


def without_strays(times: Sequence[int]) -> list[int]:
    """The distinct times in order, less any that a huge gap parts from the middle one, as 1970 and 2100."""
    ordered = sorted(set(times))
    if len(ordered) < 3:
        return ordered
    gaps = [later - earlier for earlier, later in pairwise(ordered)]
    middle, limit = len(ordered) // 2, _STRAY_GAP * statistics.median_low(gaps)
    breaks = [place + 1 for place, gap in enumerate(gaps) if gap > limit]
    first = max((place for place in breaks if place <= middle), default=0)
    return ordered[first : min((place for place in breaks if place > middle), default=None)]


class History(Cursor):
    """A cursor that reads fast, without headers, and looks things up."""

    def __init__(self, bus: Settings) -> None:
        super().__init__(bus, bulk=True)
        self._bus = bus

    def extents(self, spec: TopicSpec) -> dict[TopicPartition, range]:
        """The offsets that can be read now, in the order of the partitions."""
        topic = self._bus.topic(spec.name)
        partitions = [TopicPartition(topic, n) for n in sorted(self._consumer.partitions_for_topic(topic))]
        starts, ends = self._consumer.beginning_offsets(partitions), self._consumer.end_offsets(partitions)
        return {partition: range(starts[partition], ends[partition]) for partition in partitions}

    def written_since(self, spec: TopicSpec, clock: int) -> dict[TopicPartition, range]:
        extents = self.extents(spec)
        firsts = self._consumer.offsets_for_times(dict.fromkeys(extents, max(clock, 0)))
        return {each: range(first.offset, extents[each].stop) for each, first in firsts.items() if first}

    def between(self, spec: TopicSpec, source: str, start: int, end: int) -> tuple[list[Any], bool]:
        """A source's records with times in a range, and whether they are all or an even sample."""
        for partition, offsets in self._likeliest_first(spec, source):
            near = offsets
            if len(offsets) > _READ_WHOLE:
                first = self._bisect(partition, offsets, source, start).start - _MARGIN
                last = self._bisect(partition, offsets, source, end + 1).stop + _MARGIN
                near = range(max(first, offsets.start), min(last, offsets.stop))
            found = self._pick(partition, near, source, start, end)
            if not found and near != offsets:
                # Times don't rise with offsets where old files are played after newer ones.
                near = offsets[-_READ_WHOLE:]
                found = self._pick(partition, near, source, start, end)
            if found:
                return found, len(near) <= _MOST_READ
        return [], True

    def latest_abnormal(self, incident: Incident, reported: int) -> int:
        """The time of an open incident's last abnormal sample. Its last event was written at `reported`.

        An open incident sends an event only when its diagnosis changes, so the alarms know more.
        """
        if incident.kind == "sensor":
            return incident.end
        times, abnormal = [incident.start, incident.opened, incident.end], []
        for alarm in self._alarms_backwards(incident.source, reported - _SKEW_MS):
            times.append(alarm.time)
            abnormal += [alarm.time] * is_abnormal(alarm)
            if len(abnormal) >= _ENOUGH_ABNORMAL or (abnormal and len(times) >= _ENOUGH_ALARMS):
                break
        return max([incident.end, *set(without_strays(times)).intersection(abnormal)])

    def _alarms_backwards(self, source: str, clock: int) -> Iterator[Alarm]:
        key, extents = source.encode(), self.written_since(ALARMS, clock)
        for partition, _ in self._likeliest_first(ALARMS, source):
            offsets, step, found = extents.get(partition, range(0)), _MARGIN, False
            while offsets:
                part, offsets, step = offsets[-step:], offsets[:-step], min(2 * step, _READ_WHOLE)
                own = [each for each in self.records(partition, part.start, part.stop) if each.key == key]
                found = found or bool(own)
                yield from codec.readable(reversed(own), Alarm, self._bus.format)
            if found:
                return

    def _likeliest_first(self, spec: TopicSpec, source: str) -> list[tuple[TopicPartition, range]]:
        """Java's clients choose a partition by one hash of the key, and librdkafka's by another."""
        extents, key = list(self.extents(spec).items()), source.encode()
        usual = [code % len(extents) for code in (murmur2(key) & 0x7FFFFFFF, zlib.crc32(key))]
        return [extents[number] for number in dict.fromkeys([*usual, *range(len(extents))])]

    def _pick(
        self, partition: TopicPartition, offsets: range, source: str, start: int, end: int
    ) -> list[Any]:
        records = self.records(partition, offsets.start, offsets.stop)
        if len(offsets) > _MOST_READ:
            places = offsets[:: len(offsets) // _SAMPLED_PLACES]
            records = chain.from_iterable(
                self._fetch(partition, range(place, min(place + places.step, offsets.stop)))
                for place in places
            )
        key = source.encode()
        timed = ((record, self._time(record)) for record in records if record.key == key)
        return [record for record, time in timed if time is not None and start <= time <= end]

    def _bisect(self, partition: TopicPartition, offsets: range, source: str, time: int) -> range:
        """A few offsets among which the source reaches a time. Where it is absent, the others stand in."""
        key = source.encode()
        while len(offsets) > _MARGIN:
            half = len(offsets) // 2
            records = self._fetch(partition, offsets[half : half + _MARGIN // 2])
            judged = [record for record in records if record.key == key] or records
            times = [each for each in map(self._time, judged[:31]) if each is not None]
            offsets = offsets[half:] if times and statistics.median(times) < time else offsets[:half]
        return offsets

    def _fetch(self, partition: TopicPartition, offsets: range) -> list[Any]:
        """The first of these offsets' records, as many as come at once."""
        return next(filter(None, self.batches(partition, offsets.start, offsets.stop)), [])

    def _time(self, record: Any) -> int | None:
        try:
            if record.topic == self._bus.topic(ALARMS.name):
                return codec.decode(record.value, Identity, self._bus.format).time
            return codec.identify_sample(record.value, self._bus.format).time
        except Unreadable:
            return None
