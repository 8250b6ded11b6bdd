"""Drawing a spot check: a stretch that starts at a sample which is as likely as any other."""

import random
import uuid
from collections import Counter
from itertools import chain, islice

from hccp_bus.codecs import codec
from hccp_bus.desk.history import History, without_strays
from hccp_bus.desk.messages import SpotCheck
from hccp_bus.messages import Alarm
from hccp_bus.settings import Format
from hccp_bus.topics import ALARMS
from hccp_engine.evaluation.spot_checks import STRETCH

_TRIES = 20
_FURTHEST = 300_000


def draw(history: History, format: Format, since: int, now: int, chance: random.Random) -> SpotCheck | None:
    """From the alarms written since a moment. None if there are none, or the plant was off."""
    extents = {each: offsets for each, offsets in history.written_since(ALARMS, since).items() if offsets}
    sizes = [len(offsets) for offsets in extents.values()]
    for _ in range(_TRIES if extents else 0):
        (partition,) = chance.choices(list(extents), sizes)
        offset, end = chance.choice(extents[partition]), extents[partition].stop
        records = history.records(partition, offset, min(offset + _FURTHEST, end))
        near = list(islice(records, 1_000))
        # A transaction's marker has an offset too. To take the next record would favour a batch's first.
        if not near or near[0].offset != offset:
            continue
        own = (record for record in chain(near, records) if record.key == near[0].key)
        alarms = list(islice(codec.readable(own, Alarm, format), STRETCH))
        times = set(without_strays([alarm.time for alarm in alarms]))
        alarms = [alarm for alarm in alarms if alarm.time in times]
        if not alarms or any(alarm.status == "off" for alarm in alarms):
            continue
        return SpotCheck(
            id=uuid.uuid4().hex[:12],
            source=alarms[0].source,
            start=min(times),
            end=max(times),
            drawn=now,
            weight=round(sum(sizes) * len(near) / (near[-1].offset + 1 - offset), 1),
            samples=len(alarms),
            held=dict(Counter(name for alarm in alarms for name in alarm.set)),
        )
    return None
