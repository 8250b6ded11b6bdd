"""Which labels and changes of class are accepted."""

from consumers.state.ledger import MAX_SOURCES
from consumers.state.replica import Replica
from consumers.storage.records import ClassChanged, LabelRange
from hccp_bus.class_changes import ClassChange
from hccp_bus.errors import Unreadable
from hccp_bus.messages import Label
from hccp_engine.limits import MAX_CLASSES
from hccp_engine.names import ClassNames, class_name_fault

MAX_UNSEEN_RANGES = 1_000_000
MAX_LABEL_RANGES = 4_000_000
FAIR_SHARE = 64


class ClassRules:
    """The classes in use: the model's, and those that labels brought and that have not been removed."""

    def __init__(self, trained: tuple[str, ...], labelled: list[str]) -> None:
        self._trained, self._labelled = trained, labelled
        self._renew()

    def resolve(self, name: str, *, may_be_new: bool) -> str:
        """The known spelling of a label's class, which from now on counts as labelled."""
        if (known := self._resolved.get(name)) is None:
            known = self._names.find(name) or self._add(name, may_be_new)
            if known not in self._labelled:
                self._labelled.append(known)
                self._renew()
            self._resolved[name] = known
        return known

    def change(self, change: ClassChange) -> tuple[str, str | None]:
        """The class as it is spelt, and what it becomes."""
        old = ClassNames(self._labelled).find(change.name)
        if old is None:
            names = ", ".join(sorted(self._labelled)) or "none"
            raise Unreadable("unknown_class", f"no label has the class {change.name!r}. They have: {names}")
        if self._trained and old.casefold() == self._trained[0].casefold():
            raise Unreadable("invalid", f"{old!r} is the model's normal running, which can't be changed")
        others = [name for name in self._labelled if name.casefold() != old.casefold()]
        new = change.becomes and (
            ClassNames([*self._trained, *others]).find(change.becomes) or self._checked(change.becomes)
        )
        if new == old:
            raise Unreadable("invalid", f"the class is {old!r} already")
        self._labelled = others if new is None or new in others else [*others, new]
        self._renew()
        return old, new

    def _renew(self) -> None:
        self._resolved: dict[str, str] = {}
        self._names = ClassNames(
            {name.casefold(): name for name in (*self._labelled, *self._trained)}.values()
        )

    def _add(self, name: str, allowed: bool) -> str:
        if not allowed:
            names = ", ".join(sorted(self._names.names))
            raise Unreadable(
                "unknown_class", f"unknown class {name!r}; set new_class to add it. Known classes: {names}"
            )
        if len(self._names) >= MAX_CLASSES:
            raise Unreadable("limit", f"there are {MAX_CLASSES} classes already, which is the limit")
        return self._checked(name)

    @staticmethod
    def _checked(name: str) -> str:
        if fault := class_name_fault(name):
            raise Unreadable("invalid", fault)
        return " ".join(name.split())


class Rules:
    """Judges records in order, so that a class that one introduces is known to the next.

    No limit stops a retraction, and none lets one source's labels crowd out another's.
    """

    def __init__(self, replica: Replica) -> None:
        self._ledger = ledger = replica.ledger
        self._classes = ClassRules(replica.model.classes, list(ledger.live_classes().values()))
        self._full = ledger.label_ranges() >= MAX_LABEL_RANGES
        self._unseen: set[str] | None = None
        self._unseen_ranges = 0

    def accept(self, label: Label) -> LabelRange:
        ledger, source = self._ledger, label.source
        if label.end < ledger.oldest.get(source, label.end):
            raise Unreadable(
                "past_retention", "the samples are past retention: none this old is kept for this source"
            )
        if source not in ledger.homes:
            self._expect(source, is_retraction=label.label is None)
        if label.label is None:
            return LabelRange(source, label.start, label.end, None)
        if self._full and len(ledger.wanted.get(source, ())) >= FAIR_SHARE:
            raise Unreadable(
                "limit", f"{MAX_LABEL_RANGES} labels wait for their samples, and this source has its share"
            )
        name = self._classes.resolve(label.label, may_be_new=label.new_class)
        return LabelRange(source, label.start, label.end, name)

    def change(self, change: ClassChange, now: float) -> ClassChanged:
        return ClassChanged(*self._classes.change(change), now)

    def _expect(self, source: str, *, is_retraction: bool) -> None:
        """Count a label of a source that has sent nothing, which may be misspelt."""
        if self._unseen is None:
            self._unseen = self._ledger.unseen()
            self._unseen_ranges = sum(len(self._ledger.wanted[name]) for name in self._unseen)
        if is_retraction and source in self._unseen:
            return
        if source not in self._unseen and len(self._unseen) >= MAX_SOURCES:
            raise Unreadable("limit", f"labels already wait for {MAX_SOURCES} sources that have sent nothing")
        if self._unseen_ranges >= MAX_UNSEEN_RANGES and source in self._unseen:
            raise Unreadable(
                "limit", f"{MAX_UNSEEN_RANGES} labels already wait for sources that have sent nothing"
            )
        self._unseen.add(source)
        self._unseen_ranges += 1
