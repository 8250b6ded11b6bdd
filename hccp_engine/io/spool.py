"""Bytes that a job only passes over, which need not stay in memory."""

from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any

from hccp_engine.errors import InputError

MOST_IN_MEMORY = 2**26


class Spool(SpooledTemporaryFile[bytes]):
    """A file in memory while it is small, and then in the temporary folder, where it has no name."""

    def __init__(self) -> None:
        super().__init__(MOST_IN_MEMORY)

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            raise InputError(
                f"can't write a temporary file in {gettempdir()}: {error.strerror}; set TMPDIR to a folder "
                "with room"
            ) from error
