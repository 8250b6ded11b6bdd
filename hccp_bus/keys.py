"""Which partition a record's key sends it to."""

import functools

from kafka.partitioner import murmur2


def partition_of(key: bytes | str, partitions: int) -> int:
    """The partition that Java's client would choose."""
    return _hash(key) % partitions


@functools.lru_cache(maxsize=65_536)
def _hash(key: bytes | str) -> int:
    return int(murmur2(key.encode() if isinstance(key, str) else key)) & 0x7FFFFFFF
