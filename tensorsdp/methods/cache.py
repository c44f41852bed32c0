"""The only state that a query has: what it has planned, and how much it has been asked."""

import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

Kept = TypeVar("Kept")

_ENTRY_BYTES = 2000  # For a key, and for a value that does not state its `nbytes`.


@dataclass(slots=True)
class _Entry:
    value: Any
    nbytes: int
    used: int


class PlanCache:
    """Remembers the values of pure functions, and forgets the least recently used past a number of bytes.

    It takes no lock, so that it survives a fork. Two threads may make the same value at once, which is harmless.
    """

    def __init__(self, most_bytes: float) -> None:
        self._most_bytes = most_bytes
        self.nbytes = 0
        self._entries: dict[Hashable, _Entry] = {}
        self._clock = itertools.count()

    def get(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        entry = self._entries.get(key)
        if entry is not None:
            entry.used = next(self._clock)
            return entry.value
        value = make()
        nbytes = _ENTRY_BYTES + getattr(value, "nbytes", 0)
        if self.nbytes + nbytes > self._most_bytes:
            # A quarter is left free, so that this is seldom needed.
            self._shrink_to(0.75 * self._most_bytes - nbytes)
        self._entries[key] = _Entry(value, nbytes, next(self._clock))
        self.nbytes += nbytes
        return value

    def _shrink_to(self, nbytes: float) -> None:
        kept = {}
        total = 0
        for key, entry in sorted(self._entries.copy().items(), key=lambda item: -item[1].used):
            if total + entry.nbytes <= nbytes:
                kept[key] = entry
                total = total + entry.nbytes
        self._entries = kept
        self.nbytes = total
