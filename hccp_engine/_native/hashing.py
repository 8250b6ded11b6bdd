"""Chance that every member draws alike: numbers that depend only on what a sample is."""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel

Keys = NDArray[np.uint64]


@lru_cache(maxsize=1 << 16)
def name_code(name: str) -> int:
    """A positive 63-bit number for a name."""
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest()) >> 1 | 1


def name_codes(names: Iterable[str]) -> NDArray[np.int64]:
    return np.fromiter(map(name_code, names), np.int64)


@kernel
def mix(value: np.uint64) -> np.uint64:
    """One step of SplitMix64."""
    value += np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ value >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ value >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return value ^ value >> np.uint64(31)


@kernel
def sample_keys(
    seed: int, sources: NDArray[np.int64], times: NDArray[np.int64]
) -> tuple[Keys, NDArray[np.float64]]:
    """Each sample's identity, and its τ, which is strictly between 0 and 1."""
    keys, taus = np.empty(len(times), np.uint64), np.empty(len(times))
    for row in range(len(times)):
        keys[row] = mix(mix(mix(np.uint64(seed)) ^ np.uint64(sources[row])) ^ np.uint64(times[row]))
        taus[row] = (float(keys[row] >> np.uint64(12)) + 0.5) / 2.0**52
    return keys, taus
