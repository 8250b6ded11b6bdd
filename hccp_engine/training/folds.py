"""Which rows of a history to hold out together, so that held-out rows are as new as live ones."""

import numpy as np
from numpy.typing import NDArray

from hccp_engine._native.jit import kernel

FOLDS = 3
# Where a class's blocks of time end, as shares of its rows. A fault changes fast at first, and a stage that
# is held out whole would look far stranger than it will the next time. Later blocks are long, since short
# ones would share their slow drifts with the blocks beside them.
_BLOCKS = (1 / 6, 2 / 6, 3 / 6, 4 / 6, 5 / 6)
_FAULT_BLOCKS = (0.03, 0.07, 0.12, 0.2, *_BLOCKS[1:])
_GAP = 16
_MANY_SOURCES = 8


def episodes(sources: NDArray[np.int64], labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """Number the stretches of one source and one class. Rows are in order of source, then time."""
    changes = (np.diff(sources, prepend=-1) != 0) | (np.diff(labels, prepend=-2) != 0)
    return np.cumsum(changes, dtype=np.int64) - 1


def stretches(numbers: NDArray[np.int64]) -> list[slice]:
    """The runs of equal numbers."""
    starts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(numbers)], strict=True)]


def assign_folds(
    sources: NDArray[np.int64], episode: NDArray[np.int64], labels: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Each row's fold, or -1 where it has no label.

    Among many sources, each is held out whole. Among a few, which service will meet again, a fault is held
    out by episodes, and normal running by blocks of each source's time. A class that can't be split so is
    split into blocks of time.
    """
    folds, many = np.full(len(labels), -1), int(sources[-1]) + 1 >= _MANY_SOURCES
    by_source = _source_folds(sources, labels)
    for label in np.unique(labels[labels >= 0]):
        rows = np.flatnonzero(labels == label)
        by_episode = np.unique(episode[rows], return_inverse=True)[1] % FOLDS
        for whole in [by_source[rows]] * many + [by_episode] * bool(label):
            sizes = np.sort(np.bincount(whole, minlength=FOLDS))
            if sizes[1 if label else 0] * 3 * FOLDS >= len(rows):
                folds[rows] = whole
                break
        else:
            parts = [slice(None)] if label or many else stretches(sources[rows])
            for number, own in enumerate(rows[part] for part in parts):
                place = np.arange(len(own)) / len(own)
                folds[own] = (
                    number + np.searchsorted(_FAULT_BLOCKS if label else _BLOCKS, place, "right")
                ) % FOLDS
    return folds


def _source_folds(sources: NDArray[np.int64], labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """Sources take turns, in order of their commonest fault."""
    faults = [
        np.bincount(labels[rows][labels[rows] > 0], minlength=1).argmax() for rows in stretches(sources)
    ]
    return np.asarray(np.argsort(np.argsort(faults, kind="stable"))[sources] % FOLDS)


@kernel
def apart(episode: NDArray[np.int64], held: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The rows that are neither held out nor a held-out row's near twin in time."""
    result = ~held
    first = 0
    for row in range(len(held)):
        if episode[row] != episode[first]:
            first = row
        if held[row]:
            gap = min(_GAP, (row - first) // 16)
            for near in range(row - gap, min(row + gap + 1, len(held))):
                result[near] &= episode[near] != episode[row]
    return result


def spread(rows: NDArray[np.int64], most: int) -> NDArray[np.int64]:
    """At most so many of the rows, evenly spaced."""
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]


def spread_by_class(
    labels: NDArray[np.int64], among: NDArray[np.bool_], most: int, most_normal: int
) -> NDArray[np.int64]:
    """`spread` within each class. Class 0 is normal."""
    parts = [
        spread(np.flatnonzero(among & (labels == label)), most if label else most_normal)
        for label in range(labels.max() + 1)
    ]
    return np.concatenate(parts)
