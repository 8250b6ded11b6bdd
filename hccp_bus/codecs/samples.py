"""Records of samples into arrays, a batch at a time."""

import functools
import operator
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hccp_bus.codecs import codec
from hccp_bus.codecs.plain_samples import Plain, read_plain
from hccp_bus.columns import KEY, KEY_END, Packed, Records
from hccp_bus.errors import Unreadable
from hccp_bus.messages import AnySample
from hccp_bus.settings import Format
from hccp_engine.errors import InputError
from hccp_engine.io.tags import SensorNames
from hccp_engine.io.values import as_reading
from hccp_engine.limits import MAX_NAME_LENGTH


@dataclass(frozen=True)
class Samples:
    """A batch of records, decoded.

    Attributes:
        rows: (n,) where each readable record stands in the batch, in order.
        sources: (n,) names.
        times: (n,) milliseconds since the Unix epoch.
        values: (n, sensors) finite readings, NaN where missing.
        rejected: where each other record stands in the batch and why it can't be read, in order.
    """

    rows: NDArray[np.intp]
    sources: NDArray[np.object_]
    times: NDArray[np.int64]
    values: NDArray[np.float64]
    rejected: list[tuple[int, Unreadable]]

    def __len__(self) -> int:
        return len(self.rows)


class SampleDecoder:
    """Reads samples for a model with these sensors. No record makes it raise."""

    def __init__(self, sensors: Sequence[str], format: Format) -> None:
        self._sensors, self._format = tuple(sensors), format
        self._encoded_sensors = Packed.of([name.encode() for name in sensors])
        self._names = SensorNames(sensors)
        self._assigned = functools.lru_cache(maxsize=256)(self._assign)
        self._decode = codec.decoder(AnySample, format)
        self._pack = struct.Struct(f"{len(sensors)}d").pack
        self._pick = operator.itemgetter(*sensors) if len(sensors) > 1 else lambda by: (by[sensors[0]],)

    def decode(self, records: Records) -> Samples:
        count = len(records)
        keys, times, values = plain = Plain(
            np.full(count, -1), np.empty(count, np.int64), np.empty((count, len(self._sensors)))
        )
        if self._format == "msgpack":
            read_plain(np.frombuffer(records.data, np.uint8), records.table, self._encoded_sensors, plain)
        sources = _sources(records, keys)
        rejected = self._read_others(records, np.flatnonzero(keys < 0), sources, times, values)
        if (infinite := np.isinf(values)).any():
            for row in np.flatnonzero(infinite.any(axis=1)).tolist():
                sensor = self._sensors[infinite[row].argmax()]
                why = Unreadable("infinite", f"{sensor!r} is infinite; send null for a missing reading")
                rejected.setdefault(row, why)
        if not rejected:
            return Samples(np.arange(count), sources, times, values, [])
        rows = np.delete(np.arange(count), list(rejected))
        return Samples(rows, sources[rows], times[rows], values[rows], sorted(rejected.items()))

    def _read_others(
        self,
        records: Records,
        rows: NDArray[np.int64],
        sources: NDArray[np.object_],
        times: NDArray[np.int64],
        values: NDArray[np.float64],
    ) -> dict[int, Unreadable]:
        """Fill these rows of the columns, one record at a time. Returns those that can't be read."""
        read, names, moments, packed, rejected = [], [], [], bytearray(), {}
        for row, record in zip(rows.tolist(), records[rows], strict=True):
            try:
                sample = self._decode(record.value)
                codec.check_key(record.key, sample.source)
                time = codec.milliseconds(sample.time)
                packed += self._readings(sample.values)
            except Unreadable as reason:
                rejected[row] = reason
            else:
                read.append(row)
                names.append(sample.source)
                moments.append(time)
        if read:
            rows = np.array(read)
            sources[rows], times[rows] = np.array(names, object), moments
            values[rows] = np.frombuffer(packed, np.float64).reshape(len(read), -1)
        return rejected

    def _readings(self, values: list[Any] | dict[str, Any]) -> bytes:
        try:
            return self._pack(*(values if isinstance(values, list) else self._pick(values)))
        except struct.error, KeyError, TypeError, OverflowError:
            pass  # Only a complete sample of numbers packs as it is.
        if isinstance(values, dict):
            values = list(map(values.get, self._assigned(tuple(values))))
        if len(values) != len(self._sensors):
            raise Unreadable(
                "sensors", f"`values` has {len(values)} readings; the model has {len(self._sensors)} sensors"
            )
        return self._pack(
            *[
                value if type(value) is float else nan if value is None else _reading(sensor, value)
                for sensor, value in zip(self._sensors, values, strict=True)
            ]
        )

    def _assign(self, names: tuple[str, ...]) -> list[Any]:
        """Each sensor's name in a map, or None. Other names are ignored, unless there are only others."""
        try:
            chosen = self._names.assign(names)
        except InputError as error:
            raise Unreadable("sensors", str(error)) from None
        if names and not chosen:
            raise Unreadable(
                "sensors",
                f"no name in `values`, such as {names[0][:200]!r}, is one of the model's sensors, such as "
                f"{self._sensors[0]!r}",
            )
        return [chosen.get(index) for index in range(len(self._sensors))]


def _sources(records: Records, keys: NDArray[np.int64]) -> NDArray[np.object_]:
    """The plain samples' sources. Where the key is no valid name, the sample stops counting as plain."""
    names, firsts = np.empty(len(keys), object), np.flatnonzero(keys == np.arange(len(keys)))
    for row, (start, end) in zip(
        firsts.tolist(), records.table[firsts, KEY : KEY_END + 1].tolist(), strict=True
    ):
        names[row] = name = records.data[start:end].decode(errors="replace")
        if "\N{REPLACEMENT CHARACTER}" in name or len(name) > MAX_NAME_LENGTH:
            keys[keys == row] = -1
    return names[keys]


def _reading(sensor: str, value: object) -> float:
    try:
        return as_reading(value)
    except ValueError as error:
        raise Unreadable("invalid", f"the reading of {sensor!r} {error}") from None
