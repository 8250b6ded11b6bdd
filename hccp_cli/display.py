"""Putting other people's text on a terminal."""

import sys


def printable(text: str) -> str:
    """The text on one line, with control characters spelled out so that no terminal obeys them."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def note(text: str) -> None:
    """Tell the user something on standard error, which leaves standard output to the result."""
    print(printable(text), file=sys.stderr, flush=True)
