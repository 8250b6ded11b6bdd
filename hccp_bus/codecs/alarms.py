"""The engine's answers as alarms, a batch at a time.

P-values keep about six digits, but never so few that one would change sides of its threshold.
"""

import functools
from collections.abc import Callable, Sequence
from itertools import compress, repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from hccp_bus.codecs import codec
from hccp_bus.columns import Bytes, Ints, Packed
from hccp_bus.messages import Alarm
from hccp_bus.settings import Format
from hccp_engine._native.jit import kernel
from hccp_engine._native.simd import copy
from hccp_engine.answers import STATUSES, Answers
from hccp_engine.io.numbered import numbered

_JSON_DECIMALS = 6
_pack = codec.encoder("msgpack")


def encode_alarms(answers: Answers, sensors: Sequence[str], position: int, format: Format) -> Packed:
    """One alarm a row of `answers`. `position` is how far into the calibration log the member had read."""
    shared = {
        "thresholds": dict(zip(answers.classes, answers.thresholds.tolist(), strict=True)),
        "epsilon": float(answers.epsilon),
        "model": answers.model,
        "position": int(position),
    }
    return (_as_json if format == "json" else _as_msgpack)(answers, tuple(sensors), shared)


def _as_json(answers: Answers, sensors: tuple[str, ...], shared: dict[str, Any]) -> Packed:
    encode, classes = codec.encoder("json"), answers.classes
    p_values, confidence = (_rounded(each) for each in (answers.p_values, answers.confidence))
    crossed = (p_values > answers.thresholds) != answers.sets
    p_values[crossed] = answers.p_values[crossed]
    once = {name: repeat(msgspec.Raw(encode(value))) for name, value in shared.items()}
    columns: dict[str, Any] = once | {
        "source": answers.sources.tolist(),
        "time": answers.times.tolist(),
        "set": _chosen(classes, answers.sets),
        "p_values": map(_map_maker(classes), *p_values.T.tolist(), strict=True),
        "prediction": map(classes.__getitem__, answers.prediction.tolist()),
        "confidence": confidence.tolist(),
        "credibility": p_values.max(axis=1).tolist(),
        "status": map(STATUSES.__getitem__, answers.status.tolist()),
        "missing": _chosen(sensors, np.isnan(answers.values)),
    }
    return Packed.of(
        list(map(encode, map(Alarm, *map(columns.__getitem__, Alarm.__struct_fields__), strict=False)))
    )


def _rounded(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(numbers < 10.0**-_JSON_DECIMALS, numbers, numbers.round(_JSON_DECIMALS))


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


class _Form(NamedTuple):
    """What all of a model's alarms are made of, in MessagePack.

    Attributes:
        start: the fields that are numbers of a fixed length, with blanks for those, up to the source's name.
        blanks: where the time goes in `start`, then each p-value, the confidence and the credibility.
        verdicts: for each status, from the end of the source's name to the start of the prediction.
    """

    start: Bytes
    blanks: Ints
    verdicts: Packed
    classes: Packed
    sensors: Packed
    list_names: Packed


@functools.lru_cache(maxsize=8)
def _form(classes: tuple[str, ...], sensors: tuple[str, ...]) -> _Form:
    int64, float32, fixmap, map16 = b"\xd3", b"\xca", 0x80, b"\xde"
    start = bytearray([fixmap + len(Alarm.__struct_fields__)]) + _pack("time") + int64
    blanks = [len(start)]
    start += bytes(8) + _pack("p_values") + map16 + len(classes).to_bytes(2)
    for name in (*classes, "confidence", "credibility"):
        start += _pack(name) + float32
        blanks.append(len(start))
        start += bytes(4)
    return _Form(
        np.frombuffer(start + _pack("source"), np.uint8),
        np.array(blanks),
        Packed.of([_pack("status") + _pack(status) + _pack("prediction") for status in STATUSES]),
        *(Packed.of(list(map(_pack, names))) for names in (classes, sensors, ("set", "missing"))),
    )


def _as_msgpack(answers: Answers, sensors: tuple[str, ...], shared: dict[str, Any]) -> Packed:
    form, (names, sources) = _form(answers.classes, sensors), numbered(answers.sources)
    # The shared fields come last, without the byte that starts a map of their own.
    words = Packed.of([*map(_pack, names), _pack(shared)[1:]])
    numbers = _singles(answers.p_values, answers.thresholds, answers.confidence).view(np.uint32)
    columns = answers.times, answers.status, answers.prediction, answers.sets, np.isnan(answers.values)
    return Packed(*_write(form, words, sources, numbers, *columns))


@kernel
def _singles(
    p_values: NDArray[np.float64], thresholds: NDArray[np.float64], confidence: NDArray[np.float64]
) -> NDArray[np.float32]:
    """Each row's p-values, confidence and credibility."""
    n, width = p_values.shape
    result = np.empty((n, width + 2), np.float32)
    for row in range(n):
        highest = np.float32(0)
        for j in range(width):
            is_inside, single = p_values[row, j] > thresholds[j], np.float32(p_values[row, j])
            if (single > thresholds[j]) != is_inside:
                single = np.nextafter(single, np.float32(2 if is_inside else -1))
            result[row, j], highest = single, max(highest, single)
        result[row, width], result[row, width + 1] = confidence[row], highest
    return result


@kernel
def _write(
    form: _Form,
    words: Packed,
    sources: Ints,
    numbers: NDArray[np.uint32],
    times: Ints,
    status: NDArray[np.int8],
    prediction: NDArray[np.intp],
    sets: NDArray[np.bool_],
    missing: NDArray[np.bool_],
) -> tuple[Bytes, Ints]:
    most = len(form.start) + len(form.verdicts.data) + len(form.list_names.data) + 2 * 3
    most += 2 * len(form.classes.data) + (len(form.sensors.data) if missing.any() else 0)
    most += 2 * np.diff(words.bounds).max()
    out, bounds, at = np.empty(len(times) * most, np.uint8), np.zeros(len(times) + 1, np.int64), 0
    for row in range(len(times)):
        end = copy(out, at, form.start, 0, len(form.start))
        _put_number(out, at + form.blanks[0], times[row], 8)
        for j in range(numbers.shape[1]):
            _put_number(out, at + form.blanks[j + 1], numbers[row, j], 4)
        at = _put(out, end, words, sources[row])
        at = _put(out, _put(out, at, form.verdicts, status[row]), form.classes, prediction[row])
        at = _put_list(out, _put(out, at, form.list_names, 0), form.classes, sets[row])
        at = _put_list(out, _put(out, at, form.list_names, 1), form.sensors, missing[row])
        at = bounds[row + 1] = _put(out, at, words, len(words.bounds) - 2)
    return out[:at], bounds


@kernel
def _put(out: Bytes, at: int, strings: Packed, index: int) -> Any:
    return copy(out, at, strings.data, strings.bounds[index], strings.bounds[index + 1])


@kernel
def _put_number(out: Bytes, at: int, number: Any, size: int) -> None:
    for i in range(size):
        out[uint64(at + i)] = number >> 8 * (size - 1 - i)


@kernel
def _put_list(out: Bytes, at: int, names: Packed, chosen: NDArray[np.bool_]) -> int:
    fixarray, array16, count = 0x90, 0xDC, 0
    for j in range(len(chosen)):
        count += chosen[j]
    if count < 16:
        out[at], at = fixarray + count, at + 1
    else:
        _put_number(out, at, array16 << 16 | count, 3)
        at += 3
    for j in range(len(chosen) if count else 0):
        if chosen[j]:
            at = _put(out, at, names, j)
    return at
