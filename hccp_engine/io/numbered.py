"""A column of names as its distinct names, and a number for each row."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def numbered(names: Sequence[str] | NDArray[np.object_]) -> tuple[list[str], NDArray[np.int64]]:
    """The distinct names in order of appearance, and where each row's stands among them."""
    listed = names.tolist() if isinstance(names, np.ndarray) else names
    numbers = {name: number for number, name in enumerate(dict.fromkeys(listed))}
    return list(numbers), np.fromiter(map(numbers.__getitem__, listed), np.int64, len(listed))


def rows_by_name(names: Sequence[str] | NDArray[np.object_]) -> dict[str, NDArray[np.int64]]:
    distinct, numbers = numbered(names)
    rows, ends = numbers.argsort(kind="stable"), np.bincount(numbers).cumsum().tolist()
    return {name: rows[start:end] for name, start, end in zip(distinct, [0, *ends], ends, strict=False)}
