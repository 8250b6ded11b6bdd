"""The hot path: records of samples into arrays, and the engine's answers into alarms."""

import functools
import operator
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress, repeat
from math import nan
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from hccp_bus.codecs import codec
from hccp_bus.errors import Unreadable
from hccp_bus.messages import Alarm, AnySample
from hccp_bus.settings import Format
from hccp_engine.answers import STATUSES
from hccp_engine.errors import InputError
from hccp_engine.io.tags import SensorNames
from hccp_engine.io.values import as_reading

if TYPE_CHECKING:
    from hccp_engine.answers import Answers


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
        self._sensors = tuple(sensors)
        self._names = SensorNames(sensors)
        self._assigned = functools.lru_cache(maxsize=256)(self._assign)
        self._decode = codec.decoder(AnySample, format)
        self._pack = struct.Struct(f"{len(sensors)}d").pack
        self._pick = operator.itemgetter(*sensors) if len(sensors) > 1 else lambda by: (by[sensors[0]],)

    def decode(self, records: Sequence[codec.Record]) -> Samples:
        rows, sources, times, rejected = [], [], [], []
        packed = bytearray()
        for row, record in enumerate(records):
            try:
                sample = self._decode(record.value)
                codec.check_key(record.key, sample.source)
                time = codec.milliseconds(sample.time)
                packed += self._readings(sample.values)
            except Unreadable as reason:
                rejected.append((row, reason))
            else:
                rows.append(row)
                sources.append(sample.source)
                times.append(time)
        values = np.frombuffer(packed, np.float64).reshape(len(rows), len(self._sensors))
        return self._without_infinities(
            Samples(
                np.array(rows, np.intp),
                np.array(sources, object),
                np.array(times, np.int64),
                values,
                rejected,
            )
        )

    def _readings(self, values: list[Any] | dict[str, Any]) -> bytes:
        try:
            return self._pack(*(values if isinstance(values, list) else self._pick(values)))
        except (struct.error, KeyError, TypeError, OverflowError):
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

    def _without_infinities(self, samples: Samples) -> Samples:
        infinite = np.isinf(samples.values)
        if not infinite.any():
            return samples
        keep = ~infinite.any(axis=1)
        rejected = samples.rejected + [
            (
                int(row),
                Unreadable(
                    "infinite", f"{self._sensors[column]!r} is infinite; send null for a missing reading"
                ),
            )
            for row, column in zip(samples.rows[~keep], infinite[~keep].argmax(axis=1), strict=True)
        ]
        rejected.sort(key=operator.itemgetter(0))
        return Samples(
            samples.rows[keep], samples.sources[keep], samples.times[keep], samples.values[keep], rejected
        )


def _reading(sensor: str, value: object) -> float:
    try:
        return as_reading(value)
    except ValueError as error:
        raise Unreadable("invalid", f"the reading of {sensor!r} {error}") from None


def encode_alarms(answers: "Answers", sensors: Sequence[str], position: int, format: Format) -> list[bytes]:
    """One alarm a row of `answers`. `position` is how far into the calibration log the member had read."""
    encode = codec.encoder(format)
    classes = answers.classes
    by_class = _map_maker(classes)
    alarms = map(
        Alarm,
        answers.sources.tolist(),
        answers.times.tolist(),
        _chosen(classes, answers.sets),
        map(by_class, *answers.p_values.T.tolist()),
        repeat(_encoded(by_class(*answers.thresholds.tolist()), encode)),
        repeat(_encoded(float(answers.epsilon), encode)),
        map(classes.__getitem__, answers.prediction.tolist()),
        answers.confidence.tolist(),
        answers.credibility.tolist(),
        map(STATUSES.__getitem__, answers.status.tolist()),
        _chosen(sensors, np.isnan(answers.values)),
        repeat(answers.model),
        repeat(int(position)),
    )
    return list(map(encode, alarms))


def _encoded(value: Any, encode: Callable[[Any], bytes]) -> Any:
    """A value that every alarm of a batch shares, encoded once."""
    return msgspec.Raw(encode(value))


def _chosen(names: Sequence[str], mask: NDArray[np.bool_]) -> list[list[str]]:
    """The names that each row of the mask picks. Rows repeat, so each pattern is worked out once."""
    rows: list[bytes] = np.ascontiguousarray(mask).view(f"V{len(names)}").ravel().tolist()
    picked = {row: list(compress(names, row)) for row in set(rows)}
    return list(map(picked.__getitem__, rows))


@functools.lru_cache(maxsize=8)
def _map_maker(names: tuple[str, ...]) -> Callable[..., Any]:
    """A function from one number a name to something that encodes as a map by name."""
    fields = {f"field_{index}": name for index, name in enumerate(names)}
    try:
        # A struct is built several times faster than a dict.
        return msgspec.defstruct("ByName", list(fields), rename=fields, gc=False)
    except ValueError:  # Its field names can't hold quotes or backslashes.
        return lambda *values: dict(zip(names, values, strict=True))
