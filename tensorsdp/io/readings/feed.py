"""A pipe whose rows may come slowly."""

import os
import select
import sys
import time
from contextlib import suppress
from typing import NamedTuple

_WAITING = 0.02  # Seconds, beyond a lull.
_PATIENCE = 10  # After so many lulls, a read takes only what is waiting.


class BrokenLine(NamedTuple):
    """A line of a feed that could not be read. The feed cannot be mended and run again, so it may go on past it."""

    error: str


class Feed:
    """Reads what is there, and does not wait for a whole block. A fast writer still fills one."""

    paused = False
    """Whether the last read ended because the writer had no more for now. Otherwise it was full, or the last."""
    has_waited = False
    """Whether it has had to wait for its writer, as it does not for a file that is only passed through."""

    def __init__(self, descriptor: int, lull: float) -> None:
        """A read ends once nothing has come for `lull` seconds."""
        self._descriptor = descriptor
        self._lull = lull
        self._patience = _PATIENCE * lull
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):  # A larger pipe lets its writer go on while a batch is answered.
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 2**20)

    def read(self, size: int) -> bytes:
        start = time.monotonic()
        parts = [os.read(self._descriptor, size)]
        self.has_waited |= self.paused and time.monotonic() - start > _WAITING
        left = size - len(parts[0])
        deadline = time.monotonic() + self._patience
        self.paused = False
        while left and parts[-1]:
            lull = self._lull if time.monotonic() < deadline else 0
            # Windows cannot ask whether a pipe has more.
            if os.name == "nt" or not select.select([self._descriptor], [], [], lull)[0]:
                self.paused = True
                break
            parts.append(os.read(self._descriptor, left))
            left -= len(parts[-1])
        return b"".join(parts)
