"""Which columns or tags are sensors: those of a model, or else all that hold readings."""

import re
from collections import Counter
from collections.abc import Sequence

from hccp_engine.errors import InputError
from hccp_engine.io.reading.numbers import holds_readings
from hccp_engine.io.reading.options import ReadOptions
from hccp_engine.io.reading.sheet import Sheet, counted, listing, matches
from hccp_engine.io.tags import SPELLINGS, key, unit_in, units_differ
from hccp_engine.limits import MAX_NAME_LENGTH, MAX_SENSORS

REMARKS = re.compile(r"(comment|note|remark|description)s?|unnamed\d+")


def not_ignored(names: Sequence[str], options: ReadOptions, notes: list[str]) -> list[int]:
    for pattern in options.ignore or ():
        if not any(matches(name, [pattern]) for name in names):
            notes.append(f"--ignore {pattern!r} matches no column")
    return [i for i, name in enumerate(names) if not matches(name, options.ignore)]


def discover(sheet: Sheet, free: Sequence[int]) -> list[int]:
    """The named columns that hold readings, or are blank as a dead sensor's is."""
    named = [i for i in free if sheet.names[i] and not REMARKS.fullmatch(key(sheet.names[i]))]
    columns = [i for i in named if holds_readings(sheet, i)]
    # Loggers end each row with a column for each kind of event, which is blank if none happened.
    last = next((i for i in reversed(columns) if sheet.filled(i).any()), -1)
    events = [i for i in named if i > last and i not in columns and sheet.is_plain(i)]
    if any(10 * sheet.text(i).count() < len(sheet.columns[i]) for i in events):
        return [i for i in columns if i <= last]
    return columns


def by_name(sheet: Sheet, columns: Sequence[int]) -> dict[str, int]:
    """The columns by their names, which must be fit for sensors."""
    names = [sheet.names[i] for i in columns]
    if not names:
        raise InputError("no column holds readings; each sensor needs a named column of numbers")
    check_count(len(names))
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two columns are named {listing(twice)}; rename or remove one")
    if unfit := [name for name in names if len(name) > MAX_NAME_LENGTH or not name.isprintable()]:
        raise InputError(
            f"the column name {listing(unfit, 1)} has control characters or is over {MAX_NAME_LENGTH} "
            "characters long; rename it"
        )
    return dict(zip(names, columns, strict=True))


def check_count(sensors: int) -> None:
    if sensors > MAX_SENSORS:
        raise InputError(
            f"{sensors:,} sensors are over the limit of {MAX_SENSORS:,}; drop some with --ignore or, if the "
            "tags name their sources, say how with --tags"
        )


def match(names: Sequence[str], free: Sequence[int], sensors: Sequence[str]) -> dict[str, int]:
    """The column of each sensor that has one, in the sensors' order."""
    chosen: dict[str, int] = {}
    for spelling in SPELLINGS:
        used = set(chosen.values())
        columns: dict[str, list[int]] = {}
        for i in free:
            if i not in used and names[i]:
                columns.setdefault(spelling(names[i]), []).append(i)
        for sensor in sensors:
            found = [] if sensor in chosen else columns.pop(spelling(sensor), [])
            if len(found) > 1:
                raise InputError(f"two columns are named {sensor!r}; rename or remove one")
            if found:
                chosen[sensor] = found[0]
    return {sensor: chosen[sensor] for sensor in sensors if sensor in chosen}


def check_present(chosen: dict[str, int], sensors: Sequence[str]) -> None:
    if absent := [sensor for sensor in sensors if sensor not in chosen]:
        raise InputError(
            f"no column for {counted(len(absent), 'sensor')} of {len(sensors)}: {listing(absent)}; check the "
            "header, or add an empty column for a sensor that has no readings"
        )


def checked_units(columns: dict[str, int], units: Sequence[str | None]) -> dict[str, str]:
    """The unit of each sensor that has one, which must be the one in its name."""
    stated = {sensor: unit for sensor, column in columns.items() if (unit := units[column])}
    for sensor, unit in stated.items():
        if units_differ(unit, unit_in(sensor)):
            raise InputError(
                f"the sensor {sensor!r} is in {unit!r} here; export it in {unit_in(sensor)!r}, since units "
                "are never converted"
            )
    return stated


def note_left_out(names: Sequence[str], options: ReadOptions, notes: list[str]) -> None:
    why = "not sensors; --source-column or --label-column can name their part"
    if names:
        notes.append(
            f"left out as {why if options.sensors is None else 'not among the sensors'}: {listing(names)}"
        )
