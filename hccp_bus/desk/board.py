"""The board and the fleet in memory: the latest record of each key of a compacted topic."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from hccp_bus.codecs import codec
from hccp_bus.desk.messages import (
    Band,
    BoardRecord,
    FleetRecord,
    IncidentState,
    ModelCard,
    SourceState,
)
from hccp_bus.errors import BusError, Unreadable
from hccp_bus.settings import Format


def name_of(item: BoardRecord | FleetRecord) -> str:
    """What tells an item from the others of its type."""
    match item:
        case IncidentState():
            return item.incident
        case Band() | SourceState():
            return item.source or ""
        case ModelCard():
            return ""
    return item.id


def key_of(item: BoardRecord | FleetRecord) -> bytes:
    return f"{_tag(type(item))}/{name_of(item)}".encode()


def _tag(kind: Any) -> str:
    return str(kind.__struct_config__.tag)


class Board:
    """Items by type and name. They are replaced, never changed, so other threads may hold on to them.

    Attributes:
        open: the incidents that are not closed, by id.
        version: rises with each change.
    """

    def __init__(self, format: Format) -> None:
        self._encode = codec.encoder(format)
        self._decode = codec.decoder(cast(Any, BoardRecord | FleetRecord), format)
        self._items: dict[str, dict[str, Any]] = {}
        self._unwritten: dict[bytes, Any] = {}
        self.open: dict[str, IncidentState] = {}
        self.version = 0
        self._misread: str | None = None

    @property
    def model(self) -> ModelCard | None:
        return self.get(ModelCard, "")

    def get[Item: BoardRecord | FleetRecord](self, kind: type[Item], name: str) -> Item | None:
        return self._items.get(_tag(kind), {}).get(name)

    def all[Item: BoardRecord | FleetRecord](self, kind: type[Item]) -> list[Item]:
        return list(self._items.get(_tag(kind), {}).values())

    def count[Item: BoardRecord | FleetRecord](self, kind: type[Item]) -> int:
        return len(self._items.get(_tag(kind), ()))

    def load(self, records: Iterable[codec.Record]) -> None:
        """Take in records of the topic. Those of a later release's types are passed over."""
        for record in records:
            if record.value is None:
                tag, _, name = (record.key or b"").decode(errors="replace").partition("/")
                self._set(tag, name, None)
            else:
                with self.reading():
                    item = self._decode(record.value)
                    self._set(_tag(type(item)), name_of(item), item)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Pass over a record that can't be read."""
        try:
            yield
        except Unreadable as why:
            self._misread = str(why) if why.kind == "malformed" else self._misread

    def check_format(self) -> None:
        """With the wrong `--format` nothing is read, which must not pass for a plant with no incident."""
        if self._misread and not any(self._items.values()):
            raise BusError(self._misread)

    def put(self, item: BoardRecord) -> None:
        if self.get(type(item), name_of(item)) != item:
            self._set(_tag(type(item)), name_of(item), item)
            self._unwritten[key_of(item)] = item

    def remove(self, item: BoardRecord) -> None:
        self._set(_tag(type(item)), name_of(item), None)
        self._unwritten[key_of(item)] = None

    def changes(self) -> Iterator[tuple[bytes, bytes | None]]:
        """The keys and values that bring the topic in line with `put` and `remove`."""
        unwritten, self._unwritten = self._unwritten, {}
        for key, item in unwritten.items():
            yield key, None if item is None else self._encode(item)

    def _set(self, tag: str, name: str, item: Any) -> None:
        items = self._items.setdefault(tag, {})
        if item is None:
            items.pop(name, None)
        else:
            items[name] = item
        if isinstance(item, IncidentState) and item.state != "closed":
            self.open[name] = item
        elif tag == _tag(IncidentState):
            self.open.pop(name, None)
        self.version += 1
