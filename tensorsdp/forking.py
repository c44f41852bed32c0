"""What makes it safe to fork while another thread is in a call.

A child process has only the thread that forked. A lock that another thread held at that moment stays locked in
the child for ever. Our own locks end with their call or are made anew, which leaves three: Python's lock on a module
that is being imported, Numba's lock on its compiler, and the lock of `functools.cached_property`.
"""

import _imp
import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

Value = TypeVar("Value")

_LONGEST_WAIT = 60  # Seconds. An import that takes longer may itself be waiting for the thread that forks.
_held: list[contextlib.ExitStack] = []


class cached_property(functools.cached_property[Value]):  # noqa: TID251
    """Without the lock that Python 3.11 shares among all instances. Two threads may both compute the value."""

    def __init__(self, method: Callable[[Any], Value]) -> None:
        super().__init__(method)
        self.lock = contextlib.nullcontext()


def make_forks_wait() -> None:
    """From now on, a fork waits until no call of ours is importing a module or compiling a kernel."""
    # These two have hooks of their own. Imported during our wait, they would release locks that they never took.
    import concurrent.futures.thread  # noqa: F401
    import logging  # noqa: F401

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_hold_locks, after_in_parent=_release_locks, after_in_child=_release_locks)


def _hold_locks() -> None:
    deadline = time.monotonic() + _LONGEST_WAIT
    while True:
        with contextlib.ExitStack() as locks:
            if compiler := getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None):
                locks.enter_context(compiler)
            _imp.acquire_lock()  # No new import can start while this is held.
            locks.callback(_imp.release_lock)
            others = sys._current_frames()
            del others[threading.get_ident()]
            if not any(map(_imports_for_us, others.values())) or time.monotonic() > deadline:
                _held.append(locks.pop_all())
                return
        time.sleep(0.005)


def _release_locks() -> None:
    if _held:  # Ctrl-C may have ended the wait.
        _held.pop().close()


def _imports_for_us(frame: FrameType | None) -> bool:
    """Whether a thread's stack holds both an import and some of our code, or that which imports our public names."""
    importing = ours = False
    while frame is not None:
        importing |= "importlib._bootstrap" in frame.f_code.co_filename
        ours |= str(frame.f_globals.get("__name__")).partition(".")[0] in ("tensorsdp", "lazy_loader")
        frame = frame.f_back
    return importing and ours
