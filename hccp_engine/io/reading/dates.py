"""Calendar days from their many spellings. A file has few different days, so this is plain Python."""

import re
from collections.abc import Sequence
from datetime import date

from hccp_engine.io.reading.sheet import CellError, listing

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_FILLER = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\b(at|of)\b|[年月日]")
_ORDERS = ("dmy", "mdy", "ymd")


def read_days(texts: Sequence[str], order: str | None) -> list[date]:
    """The day of each text. One order of day, month and year must fit all that don't show their own.

    Raises:
        CellError: with the position in `texts`.
    """
    readings = [_readings(text) for text in texts]
    orders = {order} if order else set(_ORDERS)
    for position, days in enumerate(readings):
        shown = listing([texts[position]])
        if not days:
            raise CellError(position, f"{shown} is not a date; write times as 2026-04-01 13:45:00")
        orders &= days.keys()
        if not orders:
            rule = f"--date-order {order}" if order else "the order of the dates above it; use one order"
            raise CellError(position, f"the date {shown} does not fit {rule}")
    if not order and "dmy" in orders and all("." in text for text in texts):
        orders = {"dmy"}  # dates with points are written day first wherever they are in use
    for position, days in enumerate(readings):
        if len({days[each] for each in orders}) > 1:
            choices = " or ".join(f"--date-order {each} ({days[each]})" for each in sorted(orders))
            raise CellError(position, f"the date {texts[position]!r} is ambiguous; settle it with {choices}")
    settled = min(orders)
    return [days[settled] for days in readings]


def _readings(text: str) -> dict[str, date]:
    """The day that the text means under each order that it allows."""
    text = _FILLER.sub(" ", text[:100].lower())
    if compact := re.fullmatch(r"\s*(\d{4})(\d\d)(\d\d)\s*", text):
        text = "-".join(compact.groups())
    parts = re.findall(r"[0-9]+|[^\W0-9]+", text)
    numbers = [part for part in parts if part.isascii() and part.isdecimal()]
    months = [str(_MONTHS[part]) for part in parts if part in _MONTHS]
    if len(parts) != 3 or len(numbers) + len(months) != 3 or len(months) > 1:
        return {}
    if months:
        day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
        fields = dict.fromkeys(_ORDERS, (year, months[0], day))
    elif len(parts[0]) == 4:
        fields = dict.fromkeys(_ORDERS, (parts[0], parts[1], parts[2]))
    else:
        a, b, c = parts
        fields = {"dmy": (c, b, a), "mdy": (c, a, b), "ymd": (a, b, c)}
    days = {order: _day(*each) for order, each in fields.items()}
    return {order: day for order, day in days.items() if day}


def _day(year: str, month: str, day: str) -> date | None:
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    try:
        return date(century + int(year), int(month), int(day))
    except ValueError:
        return None
