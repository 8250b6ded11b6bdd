"""Refusing a job that memory can't hold, before the system or a library ends the process without a word."""

import re
from contextlib import suppress
from pathlib import Path

from hccp_engine.errors import InputError

_TRIFLE = 2**26


def check_memory(needed: int, what: str, remedy: str) -> None:
    """`needed` is a lower bound in bytes, so that nothing that fits is refused."""
    if needed > _TRIFLE and needed > (free := free_memory()):
        raise InputError(
            f"{what} needs at least {needed / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} GiB is free; "
            f"{remedy}"
        )


def free_memory() -> float:
    """Bytes left under the machine's, the container's and the process's limit. Only Linux tells."""
    machine = 1024 * (_figure("/proc/meminfo", r"MemAvailable:") + _figure("/proc/meminfo", r"SwapFree:"))
    # A container's cached files count towards its limit, but make way when memory is needed.
    container = _figure("/sys/fs/cgroup/memory.max", "^") - _figure("/sys/fs/cgroup/memory.stat", "^anon", 0)
    process = _figure("/proc/self/limits", "Max address space") - 1024 * _figure(
        "/proc/self/status", "VmSize:", 0
    )
    return max(min(machine, container, process), 0)


def _figure(path: str, before: str, otherwise: float = float("inf")) -> float:
    with suppress(OSError):
        if found := re.search(before + r"\s*(\d+)", Path(path).read_text()):
            return int(found[1])
    return otherwise
