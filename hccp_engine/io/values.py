"""What a single value means, which is the same in files, in messages and in `hccp ingest`."""

import re
from decimal import Decimal
from math import nan

from hccp_engine.io.tags import QUALITY_NAMES

_PAIRS = (
    "true/false on/off open/closed opened/close running/stopped run/stop started/idle yes/no "
    "active/inactive enabled/disabled auto/manual automatic/hand ein/aus auf/zu"
)
STATES = {word: float(1 - place) for pair in _PAIRS.split() for place, word in enumerate(pair.split("/"))}
"""The words of digital states, in lower case."""

_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?)(?:\s*[%°]\S*|\s+[^\W\d][\w/²³]*)?")
_PLAIN = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?").fullmatch
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_NOT_GOOD = re.compile(r"(?i)bad|uncertain|questionable|invalid|stale|error|fail|suspect|\bnot\b|^false$")
_GOOD = re.compile(r"(?i)good|\bok\b|^valid$|^true$|\(0x0+\)|^$")


def as_reading(value: object) -> float:
    """The reading in a number, a boolean or text. Null, and any word but a digital state, is missing.

    Raises:
        ValueError: for a list or a map, and for text that starts like a number but is none, or may be two.
    """
    if isinstance(value, (float, int, Decimal)):
        try:
            return float(value)
        except OverflowError:
            raise ValueError("is too large a number") from None
    if value is None:
        return nan
    if not isinstance(value, str):
        raise ValueError(f"is a {'map' if isinstance(value, dict) else type(value).__name__}, not a reading")
    if _PLAIN(value):
        return float(value)
    text = value.strip()[:100].replace("−", "-")
    if (number := _NUMBER.fullmatch(text)) and not _THOUSANDS.fullmatch(number[1]):
        return float(number[1].replace(",", "."))
    if re.match(r"[-+<>~$€£]?\s*[.,]?\d", text):
        raise ValueError(f"is {text[:40]!r}, which is not clearly a number; write it as 1234.5")
    return STATES.get(text.casefold(), nan)


def is_good(flag: object, name: str) -> bool | None:
    """Whether a quality flag lets its reading stand, or None if the flag is no word or code of quality.

    Args:
        name: the `key` of the flag's field. It settles what 0 means: as a quality it is classic OPC's Bad,
            and as a status it is OPC UA's Good.
    """
    if flag is None or isinstance(flag, bool):
        return flag is not False
    if isinstance(flag, str):
        text = flag.strip()[:200]
        if not re.fullmatch(r"-?\d{1,10}(\.0*)?|0x[0-9A-Fa-f]{1,8}", text):
            return False if _NOT_GOOD.search(text) else True if _GOOD.search(text) else None
        flag = int(text, 16) if text.startswith("0x") else float(text)
    if not isinstance(flag, (int, float)):
        return None
    # OPC UA keeps the severity in the top two of 32 bits, and its meaning in the upper half.
    if 192 <= flag < 220 or 2**16 <= flag < 2**30:
        return True
    return flag == (1 if name in QUALITY_NAMES else 0)
