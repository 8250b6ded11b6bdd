"""A Quix Streams application that makes a sample of each source's readings in a window, exactly once."""

import sys
import tempfile
from typing import Any

import msgpack
from quixstreams import Application

servers, prefix, every, wait = sys.argv[1:3] + [int(each) for each in sys.argv[3:]]


def keep(latest: dict[str, float], reading: dict[str, Any]) -> dict[str, float]:
    return latest | {reading["tag"].rpartition("/")[2]: reading["value"]}


def sample(window: dict[str, Any], source: str, *_: object) -> bytes:
    return msgpack.packb({"source": source, "time": window["start"], "values": window["value"]})


with tempfile.TemporaryDirectory() as state:
    app = Application(
        servers,
        consumer_group=f"{prefix}.quix",
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1,
        producer_extra_config={"retry.backoff.ms": 2},
        state_dir=state,
        loglevel="WARNING",
    )
    readings = app.dataframe(
        app.topic(f"{prefix}.plant", timestamp_extractor=lambda value, *_: value["time"])
    )
    # Its records have no key, so they must go through another topic to meet the rest of their source.
    by_source = readings.group_by(lambda reading: reading["tag"].split("/")[1], name="source")
    windows = by_source.tumbling_window(every, grace_ms=wait).reduce(keep, lambda reading: keep({}, reading))
    samples = app.topic(f"{prefix}.sensors", value_serializer="bytes", key_serializer="str")
    windows.final().apply(sample, metadata=True).to_topic(samples)
    app.run()
