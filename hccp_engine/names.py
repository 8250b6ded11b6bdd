"""The rules for class names, which are the same in files, in the service and in Python."""

import functools
import re
import unicodedata
from collections.abc import Iterable

from hccp_engine.errors import InputError
from hccp_engine.limits import MAX_CLASSES, MAX_NAME_LENGTH

SEPARATOR = "|"
"""Joins the classes of a set in a file."""

NO_LABEL = r"(?i)^(#?n/?a|nan|null|<na>|\\N|[-–—?]+|unlabell?ed)$"
"""What a file's cell says when its row has no label."""

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def class_name_fault(name: str) -> str | None:
    """Why a new class can't have this name, or None if it can."""
    tidy = " ".join(name.split())
    if not tidy or len(name) > MAX_NAME_LENGTH:
        return f"a class's name must have 1 to {MAX_NAME_LENGTH} characters"
    if _CONTROL.search(tidy):
        return f"the label {name!r} has control characters; rename it"
    if SEPARATOR in name:
        return f"the label {name!r} holds '{SEPARATOR}', which joins the classes of a set; rename it"
    if re.match(NO_LABEL, tidy):
        return f"{name!r} means 'no label' in a file, so it can't name a class; rename it"
    return None


def check_class_name(name: str) -> None:
    if fault := class_name_fault(name):
        raise InputError(fault)


@functools.lru_cache(maxsize=4 * MAX_CLASSES)
def portable(name: str) -> str:
    """A spelling that a file can hold, of the same class. Topics may hold names that the rules refuse."""
    tidy = " ".join(_CONTROL.sub(" ", name).split()).replace(SEPARATOR, "/")
    return f"class {tidy}".strip()[:MAX_NAME_LENGTH] if not tidy or re.match(NO_LABEL, tidy) else tidy


@functools.lru_cache(maxsize=4 * MAX_CLASSES)
def fold(name: str) -> str:
    """What two spellings of one class share: no letter case, letter width, spacing or closing full stop."""
    return unicodedata.normalize("NFKC", portable(name)).casefold().removesuffix(".")


class ClassNames:
    """Numbered classes, found by any spelling.

    Stored classes may differ by no more than a full stop. Each of those keeps its number, and its own
    spelling finds it.
    """

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names: tuple[str, ...] = ()
        self._exact: dict[str, int] = {}
        self._folded: dict[str, int] = {}
        for name in names:
            self.append(name)

    def __len__(self) -> int:
        return len(self.names)

    def index(self, name: str) -> int | None:
        return self._exact.get(name.casefold(), self._folded.get(fold(name)))

    def find(self, name: str) -> str | None:
        """The known spelling."""
        index = self.index(name)
        return None if index is None else self.names[index]

    def append(self, name: str) -> int:
        """Give a name the next number."""
        index = len(self.names)
        self._exact.setdefault(name.casefold(), index)
        self._folded.setdefault(fold(name), index)
        self.names += (name,)
        return index
