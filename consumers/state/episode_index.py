"""Which samples the episodes topic holds, and which labelled ones have yet to be considered for it."""

from collections.abc import Mapping

from msgspec import Struct

from consumers.storage.intervals import NO_CODE, Intervals
from consumers.storage.records import Archived

CELL_SAMPLES = 256
CELLS_A_CLASS = 1_024


def record_key(source: str, number: int) -> str:
    """The name of a cell in the index, or of a record in the topic, by its number or first serial."""
    return f"{number}/{source}"


def read_key(key: str) -> tuple[str, int]:
    number, _, source = key.partition("/")
    return source, int(number)


class EpisodeIndex(Struct, array_like=True):
    """Part of the ledger.

    Attributes:
        topic_id: of the episodes topic that it describes; None until a member can write to one.
        changed: each source's serials whose labels have changed since they were last considered.
        ranks: by class's code, the cells that it keeps, each with its rank.
        firsts: by cell, the first serial of each of its records.
        unwanted: cells that no class keeps, and whose records have yet to be deleted.
    """

    topic_id: str | None = None
    changed: dict[str, Intervals] = {}
    ranks: dict[int, dict[str, float]] = {}
    firsts: dict[str, list[int]] = {}
    unwanted: dict[str, None] = {}

    def apply(self, record: Archived, counted: Mapping[str, Intervals]) -> None:
        if record.episodes_id != self.topic_id:
            self.topic_id, self.ranks, self.firsts, self.unwanted = record.episodes_id, {}, {}, {}
            self.changed = {source: serials.copy() for source, serials in counted.items()}
        for run in record.considered:
            if (serials := self.changed.get(run.source)) is not None:
                serials.erase(run.first, run.last)
                if not serials:
                    del self.changed[run.source]
        for key in record.deleted:
            self.firsts.pop(key, None)
            self.unwanted.pop(key, None)
        for cell in record.cells:
            key = record_key(cell.source, cell.number)
            self.firsts[key] = cell.firsts
            self.unwanted.pop(key, None)
            for ranks in self.ranks.values():
                ranks.pop(key, None)
            for code, rank in cell.ranks.items():
                self.ranks.setdefault(code, {})[key] = rank
        if record.cells:
            self._thin([record_key(cell.source, cell.number) for cell in record.cells])

    def recode(self, old: int, new: int) -> None:
        moved = self.ranks.pop(old, {})
        if new != NO_CODE:
            self.ranks[new] = moved | self.ranks.get(new, {})
        self._thin(list(moved))

    def bars(self) -> dict[int, float]:
        """For each class that is full, the rank that a cell must be under to get in."""
        return {
            code: max(ranks.values()) for code, ranks in self.ranks.items() if len(ranks) >= CELLS_A_CLASS
        }

    def _thin(self, doubtful: list[str]) -> None:
        for ranks in self.ranks.values():
            if len(ranks) > CELLS_A_CLASS:
                for key in sorted(ranks, key=lambda key: (ranks[key], key))[CELLS_A_CLASS:]:
                    del ranks[key]
                    doubtful.append(key)
        for key in doubtful:
            if not any(key in ranks for ranks in self.ranks.values()):
                self.unwanted[key] = None
