"""Sharing rows among threads. Kernels release the GIL, so threads use separate cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

_FEWEST_ROWS = 64  # fewer cost less than starting a thread
_MOST_ROWS = 2048  # bounds the memory that a part needs


def in_parts[T](work: Callable[[slice], T], n_rows: int, threads: int) -> list[T]:
    """The results of `work` on consecutive slices of the rows. There is always at least one."""
    size = min(max(-(-n_rows // threads), _FEWEST_ROWS), _MOST_ROWS)
    parts = [slice(start, start + size) for start in range(0, max(n_rows, 1), size)]
    if threads == 1 or len(parts) == 1:
        return [work(part) for part in parts]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, parts))
