"""Columns as the engine takes them, from lists, arrays, and the frames and series of pandas and polars.

Rows go by position and never by a frame's index, as in scikit-learn. Sensors go by name.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_engine.errors import InputError
from hccp_engine.io.tags import SensorNames
from hccp_engine.times import any_time


def as_names(names: Any, what: str) -> NDArray[np.object_]:
    """Text, and None for whatever stands for a missing value. The number 3 or 3.0 is the name `3`."""
    array = names if isinstance(names, np.ndarray) and names.dtype == object else np.array(names, object)
    if array.ndim != 1:
        raise InputError(f"{what} must be one column, with a name for each sample")
    try:
        different = set(array.tolist())
    except TypeError:
        raise InputError(f"{what} must be names or numbers") from None
    if all(name is None or type(name) is str for name in different):
        return array
    return np.array([_name(name) for name in array.tolist()], object)


def _name(value: Any) -> str | None:
    if value is None or type(value).__name__ in ("NAType", "NaTType") or value != value:
        return None
    return str(int(value) if isinstance(value, (float, np.floating)) and value % 1 == 0 else value)


def as_sources(sources: Any, samples: int) -> NDArray[np.object_]:
    """One name stands for all the samples."""
    names = np.full(samples, sources, object) if isinstance(sources, str) else as_names(sources, "sources")
    if None in set(names.tolist()):
        raise InputError("a source is missing; each sample needs one")
    return names


def as_times(times: Any) -> NDArray[np.int64]:
    """Milliseconds since the Unix epoch, from those, datetimes or ISO 8601. No zone means UTC."""
    has_zone = getattr(getattr(times, "dtype", None), "tz", None) is not None
    moments = np.asarray(times, "datetime64[ms]" if has_zone else None)
    if moments.dtype.kind == "M":
        if np.isnat(moments).any():
            raise InputError("a time is missing; each sample needs one")
        return moments.astype("datetime64[ms]").astype(np.int64)
    if moments.dtype.kind in "OU" and moments.ndim == 1:
        return np.array([t if type(t) is int else any_time(t) for t in moments.tolist()], np.int64)
    if moments.dtype.kind not in "iu" and moments.size:
        raise InputError("times must be datetimes, or whole milliseconds since the Unix epoch")
    return moments.astype(np.int64, copy=False)


def as_values(values: Any, sensors: Sequence[str]) -> NDArray[np.float64]:
    """(samples, sensors), with NaN for a missing reading. A frame may have other columns too."""
    names = [name for name in getattr(values, "columns", ()) if isinstance(name, str)]
    try:
        if not names:
            readings = np.asarray(values, np.float64)
        else:
            readings = np.column_stack([_numbers(values[name], name) for name in _columns(names, sensors)])
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"values must be numbers, in rows of one length: {error}") from None
    if readings.ndim != 2 or readings.shape[1] != len(sensors):
        raise InputError(f"values must have the shape (samples, {len(sensors)}), not {readings.shape}")
    return readings


def _columns(names: Sequence[str], sensors: Sequence[str]) -> list[str]:
    chosen = SensorNames(sensors).assign(names)
    if absent := [sensor for index, sensor in enumerate(sensors) if index not in chosen]:
        raise InputError(
            f"the frame has no column for {len(absent)} of {len(sensors)} sensors, such as {absent[0]!r}; "
            "name its columns as the sensors, or pass an array in their order"
        )
    return [chosen[index] for index in range(len(sensors))]


def _numbers(column: Any, name: str) -> NDArray[np.float64]:
    try:
        # pandas's own missing value is no float, and its nullable columns must be told what to put instead.
        array = column.to_numpy(np.float64, na_value=np.nan) if hasattr(column, "iloc") else column.to_numpy()
        if array.ndim == 1 and array.dtype.kind not in "Mm":
            return np.asarray(array, np.float64)
    except TypeError, ValueError:
        pass
    raise InputError(f"column {name!r} must be one column of numbers")


def holds_numbers(column: Any) -> bool:
    kind = column.dtype
    return bool(
        kind.kind in "fiub" if hasattr(kind, "kind") else kind.is_numeric() or kind.to_python() is bool
    )
