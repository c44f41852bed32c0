"""Preparing for later calls in the background, so that no short call waits for a search or a kernel.

Nobody asked for this work, so it must hold nobody up. Its thread gives way to the others, and is given up at exit. And
since a compiler can be neither stopped nor forked, a kernel that is not on disk yet is compiled by another process.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

_TURN = 2e-4  # Seconds. A short call gives up the interpreter's lock hundreds of times, and must get it back soon.
_LAST_WAIT = 0.05  # Seconds that an exit waits for the thread to stop.

_COMPILER = """
import json, sys
sys.path[:] = json.loads(sys.argv[1])
from tensorsdp.backends.numba.jit import compile_for_the_cache
compile_for_the_cache(sys.argv[2])
"""


class NotCompiled(Exception):
    """A rehearsal has met a kernel that it would have to compile. The argument is for `compile_for_the_cache`."""


class _Rehearsal(threading.Thread):
    def __init__(self, work: Callable[[threading.Event], None]) -> None:
        super().__init__(name="tensorsdp rehearsal", daemon=True)
        self._work = work
        self._given_up = threading.Event()
        self._compiler: subprocess.Popen[bytes] | None = None
        self._turn_ends = 0.0

    def run(self) -> None:
        tried = set()
        try:
            while (kernel := self._attempt()) is not None and kernel not in tried and self._compile(kernel):
                tried.add(kernel)
        finally:
            _turn.release()

    def give_up(self) -> None:
        self._given_up.set()
        if self._compiler is not None:
            self._compiler.kill()
        self.join(_LAST_WAIT)

    def _attempt(self) -> str | None:
        """Do the work, or else name the kernel that it lacks."""
        sys.setprofile(self._give_way)  # For this thread alone, unlike a shorter switch interval.
        try:
            self._work(self._given_up)
        except NotCompiled as lack:
            return lack.args[0]
        except Exception:
            if not self._given_up.is_set():
                raise
        finally:
            sys.setprofile(None)
        return None

    def _give_way(self, *_: object) -> None:
        if time.perf_counter() > self._turn_ends:
            time.sleep(1e-5)
            self._turn_ends = time.perf_counter() + _TURN

    def _compile(self, kernel: str) -> bool:
        # In a program that embeds Python, the executable is that program.
        if self._given_up.is_set() or not Path(sys.executable or "").name.lower().startswith("python"):
            return False
        paths = json.dumps([str(each) for each in sys.path])
        nowhere = subprocess.DEVNULL
        try:
            command = [sys.executable, "-P", "-c", _COMPILER, paths, kernel]
            self._compiler = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
        except OSError:
            return False
        return self._compiler.wait() == 0


_turn = threading.Lock()
"""Held during the only rehearsal."""
_latest: _Rehearsal | None = None


def start(work: Callable[[threading.Event], None]) -> bool:
    """Begin some work, unless other such work is going on. It may be run several times, and is told when to stop."""
    global _latest
    if not _turn.acquire(blocking=False):
        return False
    try:
        (rehearsal := _Rehearsal(work)).start()
    except RuntimeError:  # The process is ending, or may start no more threads.
        _turn.release()
        return False
    _latest = rehearsal
    return True


def wait() -> None:
    """Until no rehearsal is going on."""
    with _turn:
        pass


def is_this_thread() -> bool:
    return isinstance(threading.current_thread(), _Rehearsal)


def is_going_on_elsewhere() -> bool:
    """If so, Numba may be half loaded, and whoever asked for a kernel would have to wait."""
    return _turn.locked() and not is_this_thread()


@atexit.register
def _give_up() -> None:
    if _latest is not None:
        _latest.give_up()


def _forget() -> None:
    """The child of a fork has no such thread."""
    global _latest, _turn
    _latest = None
    _turn = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
