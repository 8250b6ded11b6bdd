"""Single times and durations to and from text. A time is milliseconds since the Unix epoch."""

import functools
import re
import time
from datetime import UTC, datetime, timedelta, tzinfo
from datetime import timezone as FixedOffset
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from hccp_engine.errors import InputError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
UNIT_MS = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1_000, "min": 60_000, "h": 3_600_000}
LEAST_SECONDS, LEAST_MILLISECONDS = 10**8, 10**11
"""March 1973. A number from the first to the second is a time in seconds."""

_MILLISECOND = timedelta(milliseconds=1)
_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([-+])(1[0-4]|0?\d):?([0-5]\d)?", re.IGNORECASE)
_UNITS = {
    "year": 31_557_600_000,
    "month": 2_629_800_000,
    "week": 604_800_000,
    "day": 86_400_000,
    "hour": 3_600_000,
    "minute": 60_000,
    "second": 1_000,
}
_SHORT = {"y": "year", "w": "week", "d": "day", "h": "hour", "m": "minute", "min": "minute", "s": "second"}
_SPELLINGS = (
    {"ms": 1}
    | {name + plural: size for name, size in _UNITS.items() for plural in ("", "s")}
    | {short: _UNITS[name] for short, name in _SHORT.items()}
)


def iso_time(milliseconds: int) -> str:
    moment = EPOCH + timedelta(milliseconds=milliseconds)
    return moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds").replace(
        "+00:00", "Z"
    )


def parse_time(text: str, timezone: str) -> int:
    """Milliseconds since the Unix epoch."""
    text = text.strip()
    if text.lower() == "now":
        return time.time_ns() // 1_000_000
    try:
        if text.removeprefix("-").isdecimal():
            moment = EPOCH + timedelta(milliseconds=int(text))
        else:
            moment = datetime.fromisoformat(text)
        return _of_moment(moment.astimezone(UTC) if moment.tzinfo else moment, timezone)
    except InputError:
        raise
    except ValueError, OverflowError:
        raise InputError(
            f"can't read the time {text!r}; write 2026-01-31T06:00Z, milliseconds since 1970, or 'now'"
        ) from None


def utc_offset(text: str) -> int | None:
    """Milliseconds ahead of UTC in `Z`, `UTC`, `-03:00` or `GMT+1`; None for any other text."""
    if text.upper() in ("Z", "UTC", "GMT"):
        return 0
    found = _OFFSET.fullmatch(text)
    return None if found is None else int(found[1] + "1") * (int(found[2]) * 60 + int(found[3] or 0)) * 60_000


@functools.lru_cache(maxsize=64)
def zone(name: str) -> tzinfo:
    """A `ZoneInfo` for a name, or a fixed offset."""
    if (offset := utc_offset(name)) is not None:
        return FixedOffset(timedelta(milliseconds=offset))
    try:
        return ZoneInfo(name)
    except ValueError, OSError, ZoneInfoNotFoundError:
        raise InputError(f"--timezone {name!r} is not a zone; write it as Europe/Oslo or -03:00") from None


def epoch_unit(number: float) -> str | None:
    """The one unit in which a time since 1970 lies between 1973 and 5138, if there is one."""
    for unit, least in (("ns", 1e17), ("us", 1e14), ("ms", LEAST_MILLISECONDS), ("s", LEAST_SECONDS)):
        if number >= least:
            return unit
    return None


def any_time(value: object, timezone: str = "UTC") -> int:
    """The time in a message: ISO 8601, a datetime, or a number in the unit that its size shows.

    A whole number too small to show a unit is in milliseconds.

    Raises:
        InputError: if it is none of those.
    """
    if type(value) is int and LEAST_MILLISECONDS <= value < 10**14:
        return value
    if isinstance(value, datetime):
        return _of_moment(value, timezone)
    if isinstance(value, str):
        if value[4:5] == "-" or not re.fullmatch(r"-?\d{1,20}(\.\d{1,20})?", value):
            try:
                moment = datetime.fromisoformat(value.strip())
            except ValueError:
                raise InputError(
                    f"can't read the time {value[:60]!r}; write 2026-01-31T06:00Z, or a number"
                ) from None
            return _of_moment(moment, timezone)
        value = float(value) if "." in value else int(value)
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not abs(value) < 1e20:
        raise InputError(f"can't read the time {repr(value)[:60]}; write 2026-01-31T06:00Z, or a number")
    if (unit := epoch_unit(value)) is None and value % 1:
        raise InputError(f"the time {value!r} has no clear unit; count it from 1970")
    return round(value * UNIT_MS[unit or "ms"])


def _of_moment(moment: datetime, timezone: str) -> int:
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone(timezone))
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise InputError(
                f"the clocks of {timezone} change at {moment:%Y-%m-%d %H:%M}; add the offset, as in "
                "02:30+01:00"
            )
    return (moment - EPOCH) // _MILLISECOND


def parse_duration(text: str) -> int:
    """Milliseconds in `90s`, `1.5h`, `2 days` or `week`."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)?\s*([a-z]+)", text.strip().lower())
    if not match or match[2] not in _SPELLINGS:
        raise InputError(f"can't read the duration {text!r}; write it as 500ms, 10s, 5min, 8h, 2d or 1w")
    return round(float(match[1] or 1) * _SPELLINGS[match[2]])


def duration_text(milliseconds: float) -> str:
    """In the largest unit, up to days, of which there are at least two."""
    for short in ("d", "h", "min", "s"):
        if milliseconds >= 2 * _SPELLINGS[short] or short == "s":
            break
    return f"{round(milliseconds / _SPELLINGS[short], 1 if milliseconds >= 1_000 else 3):g} {short}"
