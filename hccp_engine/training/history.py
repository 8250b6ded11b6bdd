"""A table made ready for training."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hccp_engine.errors import InputError
from hccp_engine.features.context import SKIP
from hccp_engine.features.pipeline import plan_steps
from hccp_engine.limits import MAX_CLASSES, MAX_SENSORS
from hccp_engine.table import Table
from hccp_engine.training.folds import assign_folds, episodes

LEAST_NORMAL = 30


@dataclass(frozen=True)
class History:
    """Rows in order of source, then time.

    Attributes:
        classes: names, with normal running first.
        sources: each row's source, numbered from 0.
        labels: each row's index in `classes`, or -1 if it has no label or too few readings.
    """

    table: Table
    classes: tuple[str, ...]
    sources: NDArray[np.int64]
    steps: NDArray[np.int8]
    labels: NDArray[np.int64]
    episodes: NDArray[np.int64]
    folds: NDArray[np.int64]

    @classmethod
    def of(cls, table: Table, normal_label: str) -> "History":
        if not 0 < len(table.sensors) <= MAX_SENSORS:
            raise InputError(
                f"A model takes 1 to {MAX_SENSORS:,} sensors, and this has {len(table.sensors):,}."
            )
        if np.isinf(table.values).any():
            raise InputError("The history has an infinite reading. NaN marks a missing one.")
        classes = _class_names(table, normal_label)
        runs = table.runs()
        table = table.take(np.concatenate(runs))
        sources = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
        index = {name.casefold(): i for i, name in enumerate(classes)}
        labels = np.array([index[name.casefold()] if name else -1 for name in table.labels])
        in_use = ~np.isnan(table.values[labels == 0]).all(axis=0)
        clocks = np.tile([np.nan, 0.0], (len(runs), 1))
        steps = plan_steps(in_use, table.values, table.times, sources, clocks)
        labels[steps == SKIP] = -1
        if (count := int((labels == 0).sum()) * int(in_use.any())) < LEAST_NORMAL:
            raise InputError(
                f"Training needs at least {LEAST_NORMAL} samples of normal running that have half of their "
                f"readings or more, and the history has {count}. Some hundreds are better."
            )
        episode = episodes(sources, labels)
        return cls(table, classes, sources, steps, labels, episode, assign_folds(episode, labels))

    def episode_counts(self) -> tuple[int, ...]:
        """How many episodes each class has."""
        return tuple(
            len(np.unique(self.episodes[self.labels == label])) for label in range(len(self.classes))
        )

    def spans(self) -> dict[str, NDArray[np.int64]]:
        """For each source, the (first, last) times of its labelled episodes."""
        first = np.flatnonzero(np.diff(self.episodes, prepend=-1))
        last = np.append(first[1:], len(self.episodes)) - 1
        found: dict[str, list[tuple[int, int]]] = {}
        for start, end in zip(first, last, strict=True):
            if self.labels[start] >= 0:
                found.setdefault(self.table.sources[start], []).append(
                    (self.table.times[start], self.table.times[end])
                )
        return {source: np.array(spans, np.int64) for source, spans in found.items()}


def _class_names(table: Table, normal_label: str) -> tuple[str, ...]:
    spellings = {name.casefold(): name for name in sorted(filter(None, set(table.labels)), reverse=True)}
    if not spellings:
        raise InputError(
            "The history has no labels. Add a label column, give a list of intervals with --labels, "
            "or, if it is all normal running, say so with --assume-normal."
        )
    if len(spellings) > MAX_CLASSES:
        raise InputError(f"The history has {len(spellings):,} classes, and the limit is {MAX_CLASSES}.")
    if normal_label.casefold() not in spellings:
        some = ", ".join(map(repr, sorted(spellings.values())[:10]))
        raise InputError(
            f"No sample is labelled {normal_label!r}. Name the class of normal running with --normal-label "
            f"(the labels include {some}), or count unlabelled samples as normal with --assume-normal."
        )
    normal = spellings.pop(normal_label.casefold())
    return (normal, *sorted(spellings.values()))
