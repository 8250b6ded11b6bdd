"""The names of tags and sensors, which match in the same way in files, in messages and in `hccp ingest`."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from hccp_engine.errors import InputError

DEFAULT_SOURCE = "plant"

# What a column or a field is called, as `key` spells it. An earlier name is preferred to a later one.
TAG_NAMES = (
    *("tag", "tagname", "tagpath", "sensor", "sensorname", "field", "variable", "variablename", "varname"),
    *("signal", "signalname", "metric", "metricname", "parameter", "point", "pointname", "datapoint"),
    *("channel", "item", "itemname", "itemid", "entityid", "statisticid", "displayname", "name", "tagid"),
    *("tagindex", "sensorid", "pointid", "nodeid", "address", "measurement", "topic", "path", "key", "id"),
)
VALUE_NAMES = ("value", "val", "v", "reading", "wert", "messwert", "valeur", "valor", "valore", "state")
QUALITY_NAMES = ("quality", "q", "qualitycode", "qc", "dataquality", "dataintegrity", "validity", "valid")
STATUS_NAMES = ("status", "statuscode", "flag", "flags")

_BRACKETED = re.compile(r"[(\[](?!\d+[)\]])([^()\[\]]*)[)\]]$")
_UNIT_PART = (
    r"(?:[munμcdhkMG]?(?:W|Wh|VA|VAr|var|V|A|Pa|bar|m|l|L|g|J|Hz|N|Nm|S|s|t)|(?i:[mk]?(?:bar|psi|pa)[ag]?"
    r"|kwh?|kva|rpm|gpm|cfm|lpm|ppm|ppb|(?:deg|°) ?[CF]?|min|hr?|sec|day|ft|in|inh2o|mmhg|lbs?|gal"
    r"|btu|hp|atm)|[CFK%1])\^?[23]?"
)
_UNIT = re.compile(rf"{_UNIT_PART}(?: ?[/*·] ?{_UNIT_PART})*")


def key(name: str) -> str:
    """A name without letter case and punctuation, so that XMEAS(1) is xmeas_1."""
    return re.sub(r"(?<=\d)\.|(?<!\d)[\W_]+|[\W_]+(?!\d)", "", name.casefold())


def without_unit(name: str) -> str:
    return key(_BRACKETED.sub("", name))


SPELLINGS: tuple[Callable[[str], str], ...] = (str, str.casefold, key, without_unit)
"""The ways in which two names may be the same, from the strictest."""


def as_unit(text: str) -> str | None:
    """The text without brackets, if it is a unit of measure."""
    text = text.strip("()[] ")
    return text if len(text) < 30 and _UNIT.fullmatch(unicodedata.normalize("NFKC", text)) else None


def unit_in(name: str) -> str | None:
    """The unit in brackets at the end of a name."""
    found = _BRACKETED.search(name)
    return as_unit(found[1]) if found else None


def units_differ(one: str | None, other: str | None) -> bool:
    """Whether both are stated and are not two spellings of one unit, as °C and degC are."""

    def plain(unit: str) -> str:
        unit = re.sub(r"(?i)deg|[° ^]", "", unicodedata.normalize("NFKC", unit))
        return re.sub(r"^M(?=[WVJHP][a-z]?$)", "mega", unit).casefold().replace("hr", "h")

    return one is not None and other is not None and plain(one) != plain(other)


class SensorNames:
    """Finds a model's sensor by any spelling of its name that could mean no other."""

    def __init__(self, sensors: Sequence[str]) -> None:
        self.sensors = tuple(sensors)
        self._by_spelling: list[dict[str, int | None]] = [{} for _ in SPELLINGS]
        for spelling, found in zip(SPELLINGS, self._by_spelling, strict=True):
            for index, name in enumerate(map(spelling, sensors)):
                found[name] = None if name in found else index

    def exactly(self, name: str) -> int | None:
        return self._by_spelling[0].get(name)

    def find(self, name: str) -> tuple[int, int] | None:
        """How loosely the name matches, from 0, and the sensor's index.

        Raises:
            InputError: if the name states another unit than the sensor's.
        """
        for looseness, (spelling, found) in enumerate(zip(SPELLINGS, self._by_spelling, strict=True)):
            if (index := found.get(spelling(name[:1_000]))) is not None:
                if units_differ(theirs := unit_in(name), ours := unit_in(self.sensors[index])):
                    raise InputError(
                        f"{name[:200]!r} is in {theirs}, but the sensor {self.sensors[index]!r} is in "
                        f"{ours}; units are never converted"
                    )
                return looseness, index
        return None

    def assign(self, names: Iterable[str]) -> dict[int, str]:
        """The name that stands for each sensor that has one, by its index. The closest spelling wins."""
        names = sorted(names)
        exact = self._by_spelling[0]
        chosen = {index: name for name in names if (index := exact.get(name)) is not None}
        taken = {without_unit(name) for name in chosen.values()}
        others = [name for name in names if name not in exact and without_unit(name[:1_000]) not in taken]
        for (_, index), name in sorted((found, name) for name in others if (found := self.find(name))):
            chosen.setdefault(index, name)
        return chosen


class TagPattern:
    """A pattern such as `site/{source}/{sensor}`, which takes a tag apart. `*` stands for any text.

    Several `{source}` or `{sensor}` in one pattern are joined by a slash.
    """

    def __init__(self, text: str) -> None:
        pieces = re.split(r"(\{source\}|\{sensor\}|\*)", text)
        self._parts = [piece for piece in pieces[1::2] if piece != "*"]
        self._literals, self._holes = pieces[::2], pieces[1::2]
        if not self._parts or not all(self._literals[1:-1]) or re.search(r"[{}]", "".join(self._literals)):
            raise InputError(
                f"can't use the pattern {text!r}; write it as site/{{source}}/{{sensor}}, with something "
                "between any two of {source}, {sensor} and *"
            )
        self.names_source = "{source}" in self._parts

    def split(self, tag: str) -> tuple[str | None, str | None] | None:
        """The source and the sensor, as far as the pattern has them, or None if the tag doesn't fit.

        Each part is the shortest that fits, but for the last. No regular expression is used, since one
        with several gaps can take minutes over a long tag.
        """
        first, *between, last = self._literals
        if not (tag.startswith(first) and tag.endswith(last)):
            return None
        rest, found = tag[len(first) : len(tag) - len(last)], []
        for literal in between:
            part, separator, rest = rest.partition(literal)
            if not separator:
                return None
            found.append(part)
        pairs = [pair for pair in zip(self._holes, [*found, rest], strict=True) if pair[0] != "*"]
        if not all(part for _, part in pairs):
            return None
        source, sensor = (
            "/".join(part for hole, part in pairs if hole == wanted) for wanted in ("{source}", "{sensor}")
        )
        return source or None, sensor or None
