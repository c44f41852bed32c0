"""Adding lines to a file that may have some already, as `>>` does."""

import os
import stat
from contextlib import suppress
from typing import IO, Any


def is_regular(file: IO[bytes]) -> bool:
    with suppress(OSError, AttributeError):
        return stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    return False


class Appender:
    """Takes whole lines. It writes no second header, starts on a new line, and leaves no half line on a full disk."""

    def __init__(self, file: IO[bytes], has_header: bool) -> None:
        file.flush()
        self._descriptor = file.fileno()
        self._has_header = has_header
        self._is_first = True
        # Standard output has no name, and was not opened for reading.
        self._path = (
            file.name
            if isinstance(file.name, str) and file.name != "<stdout>"
            else f"/dev/fd/{file.fileno()}"
        )

    def write(self, data: Any) -> None:
        data = memoryview(data).cast("B")
        size = os.fstat(self._descriptor).st_size
        if self._is_first and size:
            start, last = self._ends(len(data) * self._has_header)
            data = memoryview(
                (b"" if last == b"\n" else b"\n") + (b"" if self._has_header and start == data else data)
            )
        self._is_first = False
        try:
            while len(data):
                data = data[os.write(self._descriptor, data) :]
        except OSError:
            with suppress(OSError):
                os.ftruncate(self._descriptor, size)
            raise

    def flush(self) -> None:
        """Nothing is held back."""

    def _ends(self, count: int) -> tuple[bytes, bytes]:
        """So many of the file's first bytes, and its last one. Both are empty where it cannot be read."""
        with suppress(OSError), open(self._path, "rb") as file:
            start = file.read(count)
            file.seek(-1, os.SEEK_END)
            return start, file.read(1)
        return b"", b""
