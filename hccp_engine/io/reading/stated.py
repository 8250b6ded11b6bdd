"""What a file states once for all its rows, in or above its header: the zone, the start and the units."""

import re
from collections.abc import Sequence
from functools import cache
from zoneinfo import available_timezones

from hccp_engine.errors import InputError
from hccp_engine.io.reading.options import ReadOptions
from hccp_engine.io.reading.sheet import WITH_A_DAY, Sheet, listing
from hccp_engine.io.tags import as_unit, key, unit_in
from hccp_engine.times import utc_offset

_ZONE = re.compile(
    r"(?<![A-Za-z])(?:(?:UTC|GMT)(?: ?[-+] ?\d\d?(?::?\d\d)?)?(?![A-Za-z])|[A-Z][a-z]+(?:/[A-Z][\w-]+){1,2})"
    r"|(?<![\w:])[-+]\d\d:\d\d\b"
)
_ZONE_LINE = re.compile(
    r"(?i)\W*(?:time ?_?zone|tz|zeitzone|utc ?_?offset|(?:all )?times(?:tamps)? are in)\b\W*?[:=, ]+(.+)"
)
_ABBREVIATION = re.compile(r"[(\[, ](?!DST)([A-Z]{1,2}[SD]T|[CEW]ET|MES?Z)\b")
_TIME_UNITS = {"ms": "ms", "s": "s", "sec": "s", "min": "min", "h": "h", "hr": "h"}


def stated_zone(sheet: Sheet, timing: Sequence[int], options: ReadOptions) -> str | None:
    """The zone in the name of the column of times, or on a line about it above the header."""
    lines = (" ".join(row).strip()[:200] for row in sheet.above)
    said = [found[1] for line in lines if (found := _ZONE_LINE.fullmatch(line))]
    names = [sheet.names[column][:200] for column in timing]
    for text in names + said:
        for found in _ZONE.finditer(text):
            name = found[0].replace(" ", "")
            # Windows writes "(UTC+01:00) Amsterdam, Berlin" for a zone that has summer time too.
            is_of_winter = re.match(r"\) (?!Coordinated)[A-Z]", text[found.end() :])
            if name in _zones() - {"UTC", "GMT"} or (utc_offset(name) is not None and not is_of_winter):
                return name
    unclear = said + [found[1] for name in names if (found := _ABBREVIATION.search(name))]
    if unclear and not options.timezone and sheet.mostly(timing[0], r"^[^Z+]*[-/. ][^Z+]*$"):
        raise InputError(
            f"it gives its time zone as {listing(unclear, 1)}, which is ambiguous or unknown; name it with "
            "--timezone, as in --timezone Europe/Oslo"
        )
    return None


def stated_time_unit(sheet: Sheet, column: int) -> str | None:
    return _TIME_UNITS.get(unit_in(sheet.names[column]) or "")


def stated_start(sheet: Sheet) -> str | None:
    """When the recording began, from lines such as `Date 2026/03/16` and `Time 06:00:00` above the header."""
    said = {key(row[0]): row[1].strip() for row in sheet.above if len(row) > 1}
    day = next(
        (
            said[name]
            for name in ("starttime", "start", "startdate", "date")
            if re.search(WITH_A_DAY, said.get(name, ""))
        ),
        None,
    )
    if day is None or ":" in day:
        return day
    clock = said.get("starttime") or said.get("time")
    return f"{day} {clock}" if clock and ":" in clock else None


def stated_units(sheet: Sheet) -> list[str | None]:
    """Each column's unit, from its name or from a row of units under it."""
    units = [unit_in(name) for name in sheet.names]
    for i, column in enumerate(sheet.columns):
        for cell in column.head(3):
            if isinstance(cell, str) and not cell.strip().isdecimal():
                units[i] = units[i] or as_unit(cell)
    return units


@cache
def _zones() -> set[str]:
    return available_timezones()
