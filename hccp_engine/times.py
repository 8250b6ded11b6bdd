"""Single times and durations to and from text. A time is milliseconds since the Unix epoch."""

import re
import time
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from hccp_engine.errors import InputError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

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
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=zone(timezone))
            if moment.utcoffset() != moment.replace(fold=1).utcoffset():
                raise InputError(
                    f"the clocks of {timezone} change at {text}; add the offset, as in 02:30+01:00"
                )
        return (moment.astimezone(UTC) - EPOCH) // timedelta(milliseconds=1)
    except InputError:
        raise
    except (ValueError, OverflowError):
        raise InputError(
            f"can't read the time {text!r}; write 2026-01-31T06:00Z, milliseconds since 1970, or 'now'"
        ) from None


def zone(name: str) -> tzinfo | None:
    if name.upper() == "UTC":
        return UTC
    try:
        return datetime.strptime(name, "%z").tzinfo if name.startswith(("+", "-")) else ZoneInfo(name)
    except (ValueError, OSError, ZoneInfoNotFoundError):
        raise InputError(
            f"--timezone takes a name like Europe/Oslo or an offset like -03:00, not {name!r}"
        ) from None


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
