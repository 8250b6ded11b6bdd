"""Gateways' records, and what `hccp ingest` makes of them without Kafka."""

import json
import struct
from collections import namedtuple

import msgspec
import numpy as np

from hccp_ingest.dry_run import assemble_all, sort_all
from hccp_ingest.mapping import Mapping, Plan, Route
from hccp_ingest.sorter import Sorter

SENSORS = ("flow", "speed", "running")
START, EVERY = 1_773_640_800_000, 10_000
NOW = START + 10**9

Record = namedtuple(
    "Record", "value key timestamp topic partition offset", defaults=(None, START, "raw", 0, 0)
)


def plan(source=None, wait=5_000, routes=(), **mapping):
    main = Route(("*",), "hccp", SENSORS, EVERY)
    return Plan((*routes, main), msgspec.convert(mapping, Mapping), wait, source).checked()


def record(content, key=None, **more):
    value = content.encode() if isinstance(content, str) else content
    return Record(
        value if isinstance(value, bytes) else json.dumps(content).encode(), key and key.encode(), **more
    )


def as_dict(made):
    """Samples by source and seconds after `START`, with None for a missing reading. None may come twice."""
    rows = [
        ((source, (time - START) // 1000), [None if np.isnan(value) else value for value in row])
        for each in made
        for source, time, row in zip(each.sources, each.times.tolist(), each.values.tolist(), strict=True)
    ]
    assert len(dict(rows)) == len(rows)
    return dict(rows)


def ingested(records, plan_=None, registry=None):
    """The samples, and the reasons for rejections."""
    plan_ = plan_ or plan()
    batch, parcels = sort_all(Sorter(plan_, registry), [records], NOW)
    return as_dict(assemble_all(plan_, parcels)[0]), [str(why) for _, why in batch.rejected]


def proto(*fields):
    """Protocol Buffers' wire format from (number, value): an int, a float, ("float", x), text or bytes."""

    def varint(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    def one(number, value):
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        if isinstance(value, float):
            return varint(number << 3 | 1) + struct.pack("<d", value)
        if isinstance(value, tuple):
            return varint(number << 3 | 5) + struct.pack("<f", value[1])
        data = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(data)) + data

    return b"".join(one(*field) for field in fields)
