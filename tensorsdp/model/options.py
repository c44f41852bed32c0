"""How a question is to be answered: the method, the limits, and the hardware."""

import os
import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tensorsdp import tuning
from tensorsdp.errors import QueryError, Remedy, TooLargeError
from tensorsdp.forking import cached_property
from tensorsdp.model.arguments import check_choice, check_share, check_whole, is_number
from tensorsdp.text import quote, show_bytes, show_count

METHODS = ("auto", "exact", "dense", "enumerate", "bound", "certified", "sampled")

# The defaults of max_work. The first is some seconds' worth. Draws get more, since nothing is tried after them.
_AUTO_WORK, _AUTO_DRAW_WORK, _CHOSEN_WORK = 1e10, 5e10, 1e13
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


@dataclass(frozen=True)
class Options:
    """The keywords of `compile` that say how to answer, once they are checked."""

    method: str
    variance: bool | Literal["auto"]
    memory_limit: int
    max_work: float
    draw_work: float
    """As `max_work`, for all of a row's draws."""
    trial_work: float
    """As `max_work`, for an exact method that is tried before an estimate is made."""
    tolerance: float | None
    confidence: float
    seed: int
    threads: int | None
    device: str
    chosen_work: float | None
    """The `max_work` that the user gave."""

    def keywords(self) -> dict[str, Any]:
        names = ("method", "variance", "memory_limit", "tolerance", "confidence", "seed", "threads", "device")
        return {name: getattr(self, name) for name in names} | {"max_work": self.chosen_work}

    @property
    def allows_intervals(self) -> bool:
        return self.method not in ("exact", "dense", "enumerate")

    def cores(self) -> int:
        """The threads to use. It is asked anew each time, since a query may be unpickled on another machine."""
        if self.threads is not None:
            # On a GPU the threads only feed it, and it takes two for copies to overlap with the work.
            return max(self.threads, 2) if self.device == "cuda" else self.threads
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

    @cached_property
    def working_memory(self) -> float:
        """The bytes that chunks and slices are sized for. The rest is left for kept plans and compiled code."""
        return (1 - tuning.CACHE_SHARE) * self._usable_memory

    @property
    def cache_memory(self) -> float:
        """The bytes for the plans that a query keeps."""
        return max(tuning.CACHE_SHARE * self._usable_memory, tuning.LEAST_CACHE)

    @property
    def _usable_memory(self) -> float:
        return max(self.memory_limit - tuning.RESERVED, self.memory_limit / 4)

    def check_limits(self, what: str, *remedies: Remedy, operations: float = 0, memory: float = 0) -> None:
        """Refuse the work for one row if it is past a limit. The first remedy is always to raise that limit."""
        if memory > self.memory_limit:
            cause = f"{what} needs {show_bytes(memory)}, past the limit of {show_bytes(self.memory_limit)}"
            raise TooLargeError(cause, Remedy("raise {}", "memory_limit"), *remedies)
        if operations > self.max_work:
            needed = show_count(operations)
            most = show_count(self.max_work)
            cause = f"{what} needs {needed} operations for one row, past the limit of {most}"
            raise TooLargeError(cause, Remedy("raise {}", "max_work"), *remedies)


def check_options(
    *,
    method: str = "auto",
    variance: Any = "auto",
    memory_limit: Any = "4GiB",
    max_work: Any = None,
    tolerance: Any = None,
    confidence: Any = 0.99,
    seed: Any = 0,
    threads: Any = None,
    device: str = "cpu",
) -> Options:
    check_choice("method", method, METHODS)
    if isinstance(variance, bool | np.bool_):
        variance = bool(variance)
    elif not isinstance(variance, str) or variance != "auto":
        raise QueryError(f"variance is {quote(variance)}, but must be True, False or 'auto'")
    check_choice("device", device, ("cpu", "cuda"))
    if max_work is None:
        limits = (_AUTO_WORK, _AUTO_DRAW_WORK) if method == "auto" else (_CHOSEN_WORK, _CHOSEN_WORK)
    elif is_number(max_work) and max_work > 0:
        limits = (float(min(max_work, 1e100)),) * 2
    else:
        raise QueryError(f"max_work is {quote(max_work)}, but must be a positive number or None")
    return Options(
        method,
        variance,
        _check_bytes(memory_limit),
        *limits,
        _AUTO_WORK if max_work is None else limits[0],
        None if tolerance is None else check_share("tolerance", tolerance),
        check_share("confidence", confidence),
        check_whole("seed", seed, 0),
        None if threads is None else check_whole("threads", threads, 1),
        device,
        None if max_work is None else limits[0],
    )


def _check_bytes(limit: Any) -> int:
    """
    >>> _check_bytes("4GiB"), _check_bytes("1.5 kB"), _check_bytes(1e6)
    (4294967296, 1500, 1000000)
    """
    size = limit
    if isinstance(limit, str):
        found = re.fullmatch(r"(\d+\.?\d*(?:e\d+)?|\.\d+) *(?:([kmgt])(i?))?b?", limit.strip().lower())
        size = found and float(found[1]) * (1024 if found[3] else 1000) ** _UNITS[found[2] or ""]
    if not is_number(size) or not size >= 1:
        raise QueryError(f"memory_limit is {quote(limit)}, but must be bytes, or a size such as '4GiB'")
    return int(min(size, 2**62))
