"""Preparing for later calls on a thread of its own, so that no short call waits for a search or a kernel."""

import sys
import threading
from collections.abc import Callable

from tensorsdp.forking import BACKGROUND

# A short call gives up the interpreter's lock hundreds of times, and must get it back soon.
_SWITCH_SECONDS = 1e-4

_thread = threading.local()


def start(work: Callable[[], None]) -> bool:
    """Begin some work, unless other such work is going on. The process waits for it before it exits."""
    if not BACKGROUND.acquire(blocking=False):
        return False

    def rehearse() -> None:
        usual = sys.getswitchinterval()
        _thread.rehearses = True
        sys.setswitchinterval(min(usual, _SWITCH_SECONDS))
        try:
            work()
        finally:
            sys.setswitchinterval(usual)
            BACKGROUND.release()

    try:
        threading.Thread(target=rehearse, name="tensorsdp rehearsal").start()
    except RuntimeError:  # The process is ending, or may start no more threads.
        BACKGROUND.release()
        return False
    return True


def is_going_on_elsewhere() -> bool:
    """If so, a kernel may be half compiled, and whoever asked for it would have to wait."""
    return BACKGROUND.locked() and not hasattr(_thread, "rehearses")
