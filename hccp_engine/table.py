"""Samples in memory, whatever file they came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine.errors import InputError
from hccp_engine.io.frames import as_names, as_sources, as_times, as_values, holds_numbers
from hccp_engine.io.tags import DEFAULT_SOURCE


@dataclass(frozen=True)
class Table:
    """Samples in the order of their file. No two have the same source and time.

    It takes lists, arrays, and the series and frames of pandas and polars, and keeps numpy arrays.

    Attributes:
        sensors: the names of the columns of `values`.
        sources: (rows,) names.
        times: (rows,) milliseconds since the Unix epoch.
        values: (rows, sensors) readings, NaN where missing.
        labels: (rows,) class names, None where unlabelled.
        descriptions: plain words for the sensors and classes that have them, by name.
        notes: what the reader has to tell the user about the file, a line each.
    """

    sensors: tuple[str, ...]
    sources: NDArray[np.object_]
    times: NDArray[np.int64]
    values: NDArray[np.float64]
    labels: NDArray[np.object_]
    descriptions: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        times = as_times(self.times)
        columns = {
            "sources": as_sources(self.sources, times.size),
            "times": times,
            "values": as_values(self.values, tuple(self.sensors)),
            "labels": np.full(times.size, None) if self.labels is None else as_names(self.labels, "labels"),
        }
        if times.ndim != 1 or any(len(column) != len(times) for column in columns.values()):
            raise InputError("each sample needs one source, one time, one row of values and one label")
        vars(self).update(columns, sensors=tuple(self.sensors))

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        sensors: Sequence[str] | None = None,
        *,
        source: str = "source",
        time: str = "time",
        label: str = "label",
    ) -> Table:
        """From a pandas or polars frame.

        Args:
            sensors: by default, every other column of numbers.
            source, time, label: the names of those columns. A pandas frame may have its times as its index.
                With no column of sources there is one source, and with none of labels no row is labelled.
        """
        columns = list(frame.columns)
        for name, usual in ((source, "source"), (label, "label")):
            if name != usual and name not in columns:
                raise InputError(f"the frame has no column {name!r}")
        if (
            time not in columns
            and getattr(getattr(frame, "index", None), "inferred_type", "") != "datetime64"
        ):
            raise InputError(f"the frame has no column {time!r}; name its times with `time=`")
        if sensors is None:
            others = (name for name in columns if name not in (source, time, label))
            sensors = [name for name in others if isinstance(name, str) and holds_numbers(frame[name])]
        given: list[Any] = [
            frame[source] if source in columns else DEFAULT_SOURCE,
            frame[time] if time in columns else frame.index,
            frame,
            frame[label] if label in columns else None,
        ]
        return cls(tuple(sensors), *given)

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: NDArray[Any]) -> Table:
        """The given rows, by index or by mask."""
        return replace(
            self,
            sources=self.sources[rows],
            times=self.times[rows],
            values=self.values[rows],
            labels=self.labels[rows],
        )

    def runs(self) -> list[NDArray[np.intp]]:
        """The rows of each source in time order, with the sources in order of name."""
        source = ranks(self.sources)
        order = np.lexsort((self.times, source))
        return np.split(order, np.flatnonzero(np.diff(source[order])) + 1)


def ranks(names: NDArray[np.object_]) -> NDArray[np.intp]:
    """Each name's place among the different ones, in order of their text. No row's text is copied."""
    places = {name: place for place, name in enumerate(sorted(set(names.tolist()), key=str))}
    return np.fromiter(map(places.__getitem__, names), np.intp, len(names))


def as_table(samples: Any, sensors: Sequence[str] | None = None) -> Table:
    """A table as it is, or one from a frame whose columns have the usual names."""
    if not isinstance(samples, Table) and not hasattr(samples, "columns"):
        raise InputError(f"samples must be a Table or a frame, not a {type(samples).__name__}")
    return samples if isinstance(samples, Table) else Table.from_frame(samples, sensors)
